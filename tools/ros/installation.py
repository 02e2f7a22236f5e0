"""What the node needs of the user's ROS 2, and what to do when it is missing."""

import os
import platform
from importlib import import_module
from importlib.resources import files
from pathlib import Path

from skyground.errors import SkygroundError

_PACKAGES = ("diagnostic_msgs", "nav_msgs", "sensor_msgs", "tf2_msgs", "vision_msgs")
_PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")  # before Kilted, and since


def check_ros() -> None:
    distro = os.environ.get("ROS_DISTRO", "DISTRO")
    try:
        import_module("rclpy.node")
    except ImportError as error:
        if error.name == "rclpy":
            raise SkygroundError(f"ROS 2 is not set up here; run `source /opt/ros/{distro}/setup.bash` first") from None
        raise SkygroundError(
            f"rclpy does not load in Python {platform.python_version()} ({str(error).splitlines()[0]}); install "
            "Skyground with ROS's own Python, in an environment made by `python3 -m venv --system-site-packages`"
        ) from None
    for package in _PACKAGES:
        try:
            import_module(f"{package}.msg")
        except ModuleNotFoundError:
            cure = f"sudo apt install ros-{distro}-{package.replace('_', '-')}"
            raise SkygroundError(f"ROS 2 has no {package} here; run `{cure}`") from None


def make_room_for_clouds() -> None:
    """Else one cloud overwrites the scan that went before it. The user's own profile for Fast DDS stands."""
    if not (any(map(os.environ.get, _PROFILE_VARIABLES)) or any(Path().glob("DEFAULT_FAST*_PROFILES.xml"))):
        variable = _PROFILE_VARIABLES[os.environ.get("ROS_DISTRO") not in ("humble", "iron", "jazzy")]
        os.environ[variable] = str(files("skyground.configs") / "ros" / "fastdds.xml")
