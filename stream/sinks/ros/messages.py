"""A result as standard ROS 2 messages, for Foxglove and Nav2's segmentation layer. It needs no ROS library."""

import re
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from skyground.arrays import U8
from skyground.models.classes import CLASS_NAMES, UNKNOWN
from skyground.stream.result import IDENTITY, Result
from skyground.stream.timing import SECOND

IMAGE = "sensor_msgs/msg/Image"
LABEL_INFO = "vision_msgs/msg/LabelInfo"
VISION_CLASS = "vision_msgs/msg/VisionClass"

TOPICS = {"label_info": LABEL_INFO, "classes": IMAGE, "confidence": IMAGE}  # each one's type, under a camera's prefix
LATCHED = {"label_info"}  # so that a layer that starts late still gets the class names


def topic_prefix(camera: str) -> str:
    """ROS allows only letters, digits and underscores in a topic, and no digit first."""
    return "/skyground/" + re.sub(r"\W|^(?=\d)", "_", camera or "camera", flags=re.ASCII)


def build_messages(result: Result, message_type: Callable[[str], Any], as_data: Callable[[U8], Any]) -> dict[str, Any]:
    """A message for each of TOPICS.

    `message_type` gives a class by its ROS name, and `as_data` makes a `uint8[]` field of an image's pixels. For
    rclpy they are `rosidl_runtime_py.utilities.get_message` and `np.ndarray.tobytes`.
    """
    sec, nanosec = divmod(result.stamp_ns, SECOND)
    stamp = message_type("builtin_interfaces/msg/Time")(sec=sec, nanosec=nanosec)
    header = message_type("std_msgs/msg/Header")(stamp=stamp, frame_id=result.frame_id)

    def image(upright: U8) -> Any:
        pixels = _as_stored(upright, result)
        height, width = pixels.shape
        return message_type(IMAGE)(
            header=header,
            height=height,
            width=width,
            encoding="mono8",
            is_bigendian=0,
            step=width,
            data=as_data(pixels),
        )

    names = [*enumerate(CLASS_NAMES), (UNKNOWN, "unknown")]
    class_map = [message_type(VISION_CLASS)(class_id=label, class_name=name) for label, name in names]
    confidence = np.where(result.segment_labels == UNKNOWN, 0, result.segment_posteriors.max(axis=1))
    return {
        "label_info": message_type(LABEL_INFO)(header=header, class_map=class_map, threshold=0.0),
        "classes": image(result.labels),
        "confidence": image(result.paint(np.rint(confidence * 255).astype(np.uint8))),
    }


def _as_stored(upright: U8, result: Result) -> U8:
    """Undoes --rotate for a bag, so that the pixels line up with the camera's own images and point cloud."""
    if result.clock != "ros" or result.transform == IDENTITY:
        return upright
    size = (result.width, result.height) if result.transform[0] else (result.height, result.width)
    matrix = np.reshape(result.transform, (2, 3))
    return np.asarray(cv2.warpAffine(upright, matrix, size, flags=cv2.INTER_NEAREST), np.uint8)
