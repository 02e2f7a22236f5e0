"""What a running ROS 2 system tells of the robot: its static TF, and its odometry."""

import logging
import time
from collections import deque
from types import SimpleNamespace
from typing import Any

from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from tf2_msgs.msg import TFMessage

from skyground.errors import SettingsError
from skyground.stream.frame import Frame
from skyground.stream.geometry.tf_tree import TfTree
from skyground.stream.geometry.trajectory import AXES, NO_OFFSET, Pose, StampedPose, pose_at
from skyground.stream.sources.bags.messages import deserialize
from skyground.stream.sources.bags.storage import Stored, Topic

log = logging.getLogger(__name__)

_TF = Topic("/tf_static", "tf2_msgs/msg/TFMessage", "cdr")
_KEPT_POSES = 1000
_PATIENCE = 30  # frames with one problem, after which it is not merely a late start


class StaticTf:
    def __init__(self, node: Node) -> None:
        self._links: dict[str, Any] = {}  # by child frame; replaced whole, since another thread reads it
        kept = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        node.create_subscription(TFMessage, _TF.name, self._take, kept, raw=True)

    def tree(self, camera: str) -> TfTree:
        tree = TfTree(camera)
        tree.add(SimpleNamespace(transforms=self._links.values()))
        return tree

    def _take(self, data: bytes) -> None:
        if message := deserialize(Stored(_TF, 0, data)):
            self._links = self._links | {link.child_frame_id.lstrip("/"): link for link in message.transforms}


class RosOdometry:
    """Gives a frame's pose from a `nav_msgs/Odometry` topic. `frame_id` is for frames that name none."""

    def __init__(self, node: Node, topic: str, frame_id: str) -> None:
        self._node, self._frame_id, self._tf = node, frame_id, StaticTf(node)
        self._poses: deque[StampedPose] = deque(maxlen=_KEPT_POSES)
        self._child = ""
        self._problem, self._frames = "", 0
        try:
            self._name = node.resolve_topic_name(topic)
        except RuntimeError as error:
            raise SettingsError(f"a live camera's odometry must be a topic's name, not {topic!r}") from error
        self._topic = Topic(self._name, "nav_msgs/msg/Odometry", "cdr")
        node.create_subscription(Odometry, topic, self._take, qos_profile_sensor_data, raw=True)

    def __call__(self, frame: Frame) -> Pose | None:
        stamp_ns, poses = frame.stamp_ns, self._poses.copy()
        if frame.clock not in ("ros", "unix"):  # as its messages are stamped
            stamp_ns = self._node.get_clock().now().nanoseconds - (time.time_ns() - frame.received_ns)
        try:
            offset = self._tf.tree(frame.frame_id or self._frame_id).offset_in(self._child)
        except SettingsError as error:
            self._note(f"is not used: {error}")
            return None
        pose = pose_at(poses, stamp_ns / 1e9, offset or NO_OFFSET)
        if pose:
            self._note("" if offset else f"is taken as the camera's own, since TF does not join that to {self._child}")
        elif poses:
            self._note("does not cover the frames' stamps" if poses[-1].upright else f"is not used: {AXES}")
        else:
            self._note("gives no nav_msgs/Odometry")
        return pose

    def _take(self, data: bytes) -> None:
        if (message := deserialize(Stored(self._topic, 0, data))) and (pose := StampedPose.of_message(message)):
            if self._poses and pose.seconds < self._poses[-1].seconds - 1:  # the clock has begun again
                self._poses.clear()
            if not self._poses or pose.seconds > self._poses[-1].seconds:
                self._child = message.child_frame_id
                self._poses.append(pose)

    def _note(self, problem: str) -> None:
        self._problem, self._frames = problem, self._frames + 1 if problem == self._problem else 1
        if problem and self._frames == _PATIENCE:
            log.warning("The odometry on %s %s", self._name, problem)
