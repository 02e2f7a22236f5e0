"""A camera's ROS 2 messages, written to the channels of an MCAP file."""

from mcap.writer import Writer

from skyground.stream.frame import Frame
from skyground.stream.recording import CDR_ENVELOPE, CDR_MARK
from skyground.stream.result import Result
from skyground.stream.sinks.ros.messages import Messages, Topic
from skyground.stream.sinks.ros.types import typestore

# Keep the last one, reliable, transient local.
_LATCHED_QOS = (
    "- {history: 1, depth: 1, reliability: 1, durability: 1, deadline: {sec: 0, nsec: 0}, lifespan: {sec: 0, nsec: 0}, "
    "liveliness: 1, liveliness_lease_duration: {sec: 0, nsec: 0}, avoid_ros_namespace_conventions: false}"
)


class RosChannels:
    def __init__(self, writer: Writer, prefix: str, camera: str) -> None:
        self._writer, self._prefix = writer, prefix
        self._messages = Messages()
        # ROS refuses a bag of mixed encodings, so here the result itself travels inside a ROS message.
        self._result = self._register(f"{prefix}/result", "std_msgs/msg/UInt8MultiArray", camera=camera)
        self._channels: dict[Topic, int] = {}  # of the topics that have had a message

    def serialise(self, result: Result, frame: Frame | None, payload: bytes) -> dict[int, bytes]:
        """The result's messages, by channel."""
        data = {self._result: CDR_ENVELOPE.pack(CDR_MARK, len(payload)) + payload}
        for topic, message in self._messages.of(result, frame.calibration if frame else None):
            if topic not in self._channels:
                qos = _LATCHED_QOS if topic.latched else ""
                self._channels[topic] = self._register(topic.under(self._prefix), topic.type, qos)
            data[self._channels[topic]] = message
        return data

    def _register(self, topic: str, kind: str, qos: str = "", **metadata: str) -> int:
        definition, _ = typestore().generate_msgdef(kind, ros_version=2)
        schema = self._writer.register_schema(kind, "ros2msg", definition.encode())
        return self._writer.register_channel(topic, "cdr", schema, {"offered_qos_profiles": qos, **metadata})
