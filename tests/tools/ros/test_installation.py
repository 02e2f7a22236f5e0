import os
import re
from importlib.resources import files
from pathlib import Path

import pytest

from skyground.errors import SkygroundError
from skyground.models.kinds import SHIPPED_KINDS
from skyground.tools.ros import installation


@pytest.mark.parametrize(
    ("missing", "cure"),
    [
        ("rclpy", "source /opt/ros/jazzy/setup.bash"),
        ("yaml", "--system-site-packages"),
        ("vision_msgs", "apt install ros-jazzy-vision-msgs"),
    ],
)
def test_what_is_missing_of_ros_is_named_with_its_cure(monkeypatch, missing, cure):
    def import_module(name):
        if name.startswith(missing) or missing == "yaml":
            raise ModuleNotFoundError(f"No module named {missing!r}", name=missing)

    monkeypatch.setattr(installation, "import_module", import_module)
    monkeypatch.setenv("ROS_DISTRO", "jazzy")
    with pytest.raises(SkygroundError, match=re.escape(cure)):
        installation.check_ros()


def test_nav2s_parameters_name_our_topics_and_every_shipped_kind():
    yaml = pytest.importorskip("ruamel.yaml").YAML(typ="safe")
    from skyground.stream.sinks.ros.messages import TOPICS

    text = (files("skyground.configs") / "ros" / "nav2.yaml").read_text()
    used = re.findall(r"topic: (\S+)", text)
    assert len(used) == 9
    assert set(used) <= {topic.under("/skyground/camera") for topic in TOPICS}
    layer = yaml.load(text)["local_costmap"]["local_costmap"]["ros__parameters"]["semantic_layer"]["camera"]
    named = [name for group in layer["class_types"] for name in layer[group]["classes"]]
    assert sorted(named) == sorted([*SHIPPED_KINDS, "unknown"])


def test_the_users_own_fast_dds_profile_stands(monkeypatch):
    monkeypatch.setattr(os, "environ", {"ROS_DISTRO": "humble"})
    installation.make_room_for_clouds()
    assert Path(os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"]).is_file()
    monkeypatch.setattr(os, "environ", own := {"FASTRTPS_DEFAULT_PROFILES_FILE": "mine.xml"})
    installation.make_room_for_clouds()
    assert list(own.values()) == ["mine.xml"]
