"""Cameras' names in ROS."""

import re


def ros_name(camera: str) -> str:
    """ROS allows only letters, digits and underscores in a name, and no digit first."""
    return re.sub(r"\W|^(?=\d)", "_", camera or "camera", flags=re.ASCII)


def optical_frame(camera: str) -> str:
    """For a source that names no frame."""
    return f"{ros_name(camera)}_optical"


def topic_prefix(camera: str) -> str:
    return f"/skyground/{ros_name(camera)}"
