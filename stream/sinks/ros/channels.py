"""A camera's results as standard ROS 2 messages, for Foxglove and Nav2's segmentation layer."""

from functools import cache
from typing import Any

import cv2
import numpy as np
from mcap.writer import Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from skyground.arrays import U8
from skyground.models.classes import CLASS_NAMES, UNKNOWN
from skyground.stream.recording import CDR_ENVELOPE, CDR_MARK
from skyground.stream.result import IDENTITY, Result
from skyground.stream.sources.timing import SECOND

_IMAGE = "sensor_msgs/msg/Image"
_LABEL_INFO = "vision_msgs/msg/LabelInfo"
_VISION_CLASS = "vision_msgs/msg/VisionClass"

# Keep the last one, reliable, transient local: a layer that starts late still gets the class names.
_LATCHED = (
    "- {history: 1, depth: 1, reliability: 1, durability: 1, deadline: {sec: 0, nsec: 0}, lifespan: {sec: 0, nsec: 0}, "
    "liveliness: 1, liveliness_lease_duration: {sec: 0, nsec: 0}, avoid_ros_namespace_conventions: false}"
)


@cache
def _typestore() -> Typestore:
    store = get_typestore(Stores.ROS2_HUMBLE)
    store.register(
        get_types_from_msg("uint16 class_id\nstring class_name", _VISION_CLASS)
        | get_types_from_msg(
            "std_msgs/Header header\nvision_msgs/VisionClass[] class_map\nfloat32 threshold", _LABEL_INFO
        )
    )
    return store


class RosChannels:
    def __init__(self, writer: Writer, prefix: str, camera: str) -> None:
        self._writer = writer
        self._store = _typestore()
        self._types: dict[str, Any] = self._store.types
        # ROS refuses a bag of mixed encodings, so here the result itself travels inside a ROS message.
        self._result = self._register(f"{prefix}/result", "std_msgs/msg/UInt8MultiArray", camera=camera)
        self._info = self._register(f"{prefix}/label_info", _LABEL_INFO, offered_qos_profiles=_LATCHED)
        self._classes = self._register(f"{prefix}/classes", _IMAGE)
        self._confidence = self._register(f"{prefix}/confidence", _IMAGE)
        names = {**dict(enumerate(CLASS_NAMES)), UNKNOWN: "unknown"}
        self._class_map = [self._types[_VISION_CLASS](*entry) for entry in names.items()]

    def write(self, result: Result, payload: bytes, log_time: int) -> None:
        stamp = self._types["builtin_interfaces/msg/Time"](*divmod(result.stamp_ns, SECOND))
        header = self._types["std_msgs/msg/Header"](stamp, result.frame_id)
        info = self._types[_LABEL_INFO](header, self._class_map, 0.0)
        certainty = np.where(result.segment_labels == UNKNOWN, 0, result.segment_posteriors.max(axis=1))
        confidence = result.paint(np.rint(certainty * 255).astype(np.uint8))
        for channel, data in (
            (self._result, CDR_ENVELOPE.pack(CDR_MARK, len(payload)) + payload),
            (self._info, bytes(self._store.serialize_cdr(info, _LABEL_INFO))),
            (self._classes, self._image(header, _as_stored(result.labels, result))),
            (self._confidence, self._image(header, _as_stored(confidence, result))),
        ):
            self._writer.add_message(channel, log_time, data, max(result.stamp_ns, 0), result.index % 2**32)

    def _register(self, topic: str, kind: str, **metadata: str) -> int:
        definition, _ = self._store.generate_msgdef(kind, ros_version=2)
        schema = self._writer.register_schema(kind, "ros2msg", definition.encode())
        return self._writer.register_channel(topic, "cdr", schema, {"offered_qos_profiles": "", **metadata})

    def _image(self, header: object, pixels: U8) -> bytes:
        height, width = pixels.shape
        image = self._types[_IMAGE](header, height, width, "mono8", 0, width, pixels.ravel())
        return bytes(self._store.serialize_cdr(image, _IMAGE))


def _as_stored(upright: U8, result: Result) -> U8:
    """Undoes --rotate for a bag, so that the pixels line up with the camera's own images and point cloud."""
    if result.clock != "ros" or result.transform == IDENTITY:
        return upright
    size = (result.width, result.height) if result.transform[0] else (result.height, result.width)
    matrix = np.reshape(result.transform, (2, 3))
    return np.asarray(cv2.warpAffine(upright, matrix, size, flags=cv2.INTER_NEAREST), np.uint8)
