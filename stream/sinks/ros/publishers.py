"""Results and statuses, published by a ROS 2 node."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

from skyground.errors import SettingsError
from skyground.stream.frame import Frame
from skyground.stream.geometry.tf_tree import TfTree
from skyground.stream.result import Result
from skyground.stream.sinks.ros.messages import TOPICS, Messages, Topic, stored_transform
from skyground.stream.sinks.ros.names import ros_name
from skyground.stream.sinks.ros.types import new, serialise
from skyground.stream.sinks.sink import Sink
from skyground.stream.timing import SECOND
from skyground.stream.transport.status import Status

# Both are reliable, which suits best-effort subscribers too.
_FRESH, _LATCHED = QoSProfile(depth=5), QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_LEVELS = {"ok": 0, "starting": 1, "degraded": 1, "stale": 2, "failed": 2, "ended": 3}  # OK, WARN, ERROR, STALE
_DIAGNOSTIC_SECONDS = 1.0  # between repeats of one state


class Publishers(Sink):
    """`frame_id`, if any, stands for the source's. `tf` gives a frame's tree, which must agree with the calibration."""

    def __init__(self, node: Node, cameras: Sequence[str], frame_id: str, tf: Callable[[str], TfTree]) -> None:
        if len(set(map(ros_name, cameras))) < len(cameras):
            raise SettingsError("two cameras have one name in ROS, which has only ASCII letters, digits and _")
        self._node, self._frame_id, self._tf = node, frame_id, tf
        self._messages = {camera: Messages() for camera in cameras}
        self._publishers = {
            (camera, topic): node.create_publisher(
                _message_class(topic.type), topic.under(f"~/{ros_name(camera)}"), _LATCHED if topic.latched else _FRESH
            )
            for camera in cameras
            for topic in TOPICS
        }
        diagnostics = _message_class("diagnostic_msgs/msg/DiagnosticArray")
        self._diagnostics = node.create_publisher(diagnostics, "/diagnostics", 2 * len(cameras) + 8)
        self._told: dict[str, tuple[str, float]] = {}  # each camera's last state, and when
        self._scanning: dict[str, bool] = {}

    def write(self, result: Result, frame: Frame | None) -> None:
        def is_read(topic: Topic) -> bool:
            return bool(self._publishers[result.camera, topic].get_subscription_count())

        stamp_ns = result.stamp_ns
        if result.clock not in ("ros", "unix"):  # TF could place nothing by a video's own time
            stamp_ns = max(self._now_ns() - (time.time_ns() - result.received_ns), 0)
        result = replace(result, stamp_ns=stamp_ns, frame_id=self._frame_id or result.frame_id)
        self._scanning[result.camera] = result.scan is not None
        calibration = frame.calibration if frame else None
        if result.frame_id and calibration and calibration.mounting:  # the scan's frame hangs from that one
            self._tf(result.frame_id).check_optical(calibration.mounting, stored_transform(result))
        for topic, message in self._messages[result.camera].of(result, calibration, is_read):
            self._publishers[result.camera, topic].publish(message)

    def write_status(self, status: Status) -> None:
        state, when = self._told.get(status.camera, ("", 0.0))
        if state == status.state and time.monotonic() - when < _DIAGNOSTIC_SECONDS:
            return
        self._told[status.camera] = status.state, time.monotonic()
        facts = {
            "state": status.state,
            "scan": "yes" if self._scanning.get(status.camera) else "no",
            "frames": status.frames,
            "drops": status.drops,
            "rate_hz": f"{status.rate:.1f}",
            "latency_ms": f"{status.latency_ns / 1e6:.1f}",
        }
        report = new(
            "diagnostic_msgs/DiagnosticStatus",
            level=_LEVELS[status.state],
            name=f"{self._node.get_fully_qualified_name().lstrip('/')}: {status.camera}",
            message=status.reason or status.state,
            hardware_id=status.camera,
            values=[new("diagnostic_msgs/KeyValue", key, str(value)) for key, value in facts.items()],
        )
        header = new("std_msgs/Header", new("builtin_interfaces/Time", *divmod(self._now_ns(), SECOND)), "")
        self._diagnostics.publish(serialise(new("diagnostic_msgs/DiagnosticArray", header, [report])))

    def close(self) -> None:
        self._diagnostics.wait_for_all_acked(Duration(seconds=1))  # so that the last status is heard

    def _now_ns(self) -> int:
        return int(self._node.get_clock().now().nanoseconds)


def _message_class(name: str) -> Any:
    """rclpy's class for a type such as `sensor_msgs/msg/Image`."""
    package, _, kind = name.split("/")
    return getattr(import_module(f"{package}.msg"), kind)
