"""A camera's ROS 2 messages, written to the channels of an MCAP file."""

from functools import cache

import numpy as np
from mcap.writer import Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from skyground.stream.recording import CDR_ENVELOPE, CDR_MARK
from skyground.stream.result import Result
from skyground.stream.sinks.ros.messages import LABEL_INFO, LATCHED, TOPICS, VISION_CLASS, build_messages

# Keep the last one, reliable, transient local.
_LATCHED_QOS = (
    "- {history: 1, depth: 1, reliability: 1, durability: 1, deadline: {sec: 0, nsec: 0}, lifespan: {sec: 0, nsec: 0}, "
    "liveliness: 1, liveliness_lease_duration: {sec: 0, nsec: 0}, avoid_ros_namespace_conventions: false}"
)


@cache
def _typestore() -> Typestore:
    store = get_typestore(Stores.ROS2_HUMBLE)
    store.register(
        get_types_from_msg("uint16 class_id\nstring class_name", VISION_CLASS)
        | get_types_from_msg(
            "std_msgs/Header header\nvision_msgs/VisionClass[] class_map\nfloat32 threshold", LABEL_INFO
        )
    )
    return store


class RosChannels:
    def __init__(self, writer: Writer, prefix: str, camera: str) -> None:
        self._writer = writer
        self._store = _typestore()
        # ROS refuses a bag of mixed encodings, so here the result itself travels inside a ROS message.
        self._result = self._register(f"{prefix}/result", "std_msgs/msg/UInt8MultiArray", camera=camera)
        self._channels = {
            topic: self._register(f"{prefix}/{topic}", kind, _LATCHED_QOS if topic in LATCHED else "")
            for topic, kind in TOPICS.items()
        }

    def serialise(self, result: Result, payload: bytes) -> dict[int, bytes]:
        """The result's messages, by channel."""
        data = {self._result: CDR_ENVELOPE.pack(CDR_MARK, len(payload)) + payload}
        for topic, message in build_messages(result, self._store.types.__getitem__, np.ravel).items():
            data[self._channels[topic]] = bytes(self._store.serialize_cdr(message, TOPICS[topic]))
        return data

    def _register(self, topic: str, kind: str, qos: str = "", **metadata: str) -> int:
        definition, _ = self._store.generate_msgdef(kind, ros_version=2)
        schema = self._writer.register_schema(kind, "ros2msg", definition.encode())
        return self._writer.register_channel(topic, "cdr", schema, {"offered_qos_profiles": qos, **metadata})
