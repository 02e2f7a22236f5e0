"""The rest of a robot: a camera's driver and a listener, in rclpy's own message classes."""

import math
import os
import time
from array import array
from collections import defaultdict
from contextlib import contextmanager

import cv2
import rclpy
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Quaternion, TransformStamped
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

LATCHED = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
OPTICAL = "front_optical"


class Peer:
    def __init__(self):
        self.node = rclpy.create_node("peer")
        self.heard = defaultdict(list)  # by the last word of the topic
        self.watched = None  # a process whose end makes waiting pointless
        self._tf = None
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)

    def listen(self, topic, kind, qos=200):
        return self.node.create_subscription(kind, topic, self.heard[topic.rpartition("/")[2]].append, qos)

    def spin(self, seconds):
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self._executor.spin_once(left)

    def wait(self, condition, meanwhile=lambda: None, seconds=90):
        """`meanwhile` is called ten times a second."""
        end, due = time.monotonic() + seconds, time.monotonic() + 0.1
        while not condition():
            assert time.monotonic() < end, f"gave up; the last diagnostics were {self.heard['diagnostics'][-1:]}"
            assert not self.watched or self.watched.poll() in (None, 0), self.watched.communicate()[1]
            if time.monotonic() > due:
                meanwhile()
                due = time.monotonic() + 0.1
            self._executor.spin_once(0.02)

    def mount(self, height_m, pitch_deg, base="base_footprint", optical=True):
        """Publishes the camera's pose over `base`."""
        link = TransformStamped(header=Header(frame_id=base), child_frame_id=OPTICAL)
        tilt = math.radians(90 + pitch_deg) / 2
        s, c = math.sin(tilt) / math.sqrt(2), math.cos(tilt) / math.sqrt(2)
        link.transform.rotation, link.transform.translation.z = Quaternion(x=-s, y=s, z=-c, w=c), height_m
        if not optical:
            link.transform.rotation = Quaternion(w=1.0)
        self._tf = self._tf or self.node.create_publisher(TFMessage, "/tf_static", LATCHED)
        self._tf.publish(TFMessage(transforms=[link]))

    def describe(self, topic, lens):
        k = [lens.fx, 0.0, lens.cx, 0.0, lens.fy, lens.cy, 0.0, 0.0, 1.0]
        info = CameraInfo(width=lens.width, height=lens.height, k=k, distortion_model="plumb_bob", d=[0.0] * 5)
        self.node.create_publisher(CameraInfo, topic, LATCHED).publish(info)


@contextmanager
def ros_peer():
    assert os.environ.get("SKYGROUND_ROS_TESTS"), "DDS multicasts: run this under .ci/in_ros"
    rclpy.init(args=[])
    peer = Peer()
    try:
        yield peer
    finally:
        peer.node.destroy_node()  # or the next test would hear what it latched
        rclpy.shutdown()


def image_message(bgr, stamp_ns, compressed=False):
    sec, nanosec = divmod(stamp_ns, 10**9)
    header = Header(stamp=Time(sec=sec, nanosec=nanosec), frame_id=OPTICAL)
    if compressed:
        return CompressedImage(header=header, format="jpeg", data=array("B", cv2.imencode(".jpg", bgr)[1].tobytes()))
    height, width, _ = bgr.shape
    data = array("B", bgr.tobytes())
    return Image(header=header, height=height, width=width, encoding="bgr8", step=3 * width, data=data)


def stamp_of(message):
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec
