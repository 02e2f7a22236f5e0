"""ros2 launch skyground.launch.py image:=/front/image_raw calibration:=/robot/front.toml

`skyground` must be on PATH.
"""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

# Each one's default, type and description.
PARAMETERS = {
    "calibration": ("", str, "A calibration file. CameraInfo and TF give what it lacks."),
    "odometry": ("", str, "A nav_msgs/Odometry topic."),
    "camera": ("camera", str, "The topics go under /skyground/CAMERA."),
    "preset": ("default", str, "default, fast, accurate or paper."),
    "config": ("", str, "A TOML file of settings, such as what blocks the scan."),
    "threads": ("2", int, "The most threads that labelling may use."),
    "use_sim_time": ("false", bool, "Take the time from /clock."),
}


def generate_launch_description():
    image = DeclareLaunchArgument("image", description="An Image or CompressedImage topic.")
    arguments = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, _, text) in PARAMETERS.items()
    ]
    values = {
        name: ParameterValue(LaunchConfiguration(name), value_type=kind) for name, (_, kind, _) in PARAMETERS.items()
    }
    node = Node(
        executable="skyground",
        arguments=["ros"],
        parameters=[values],
        remappings=[("image", LaunchConfiguration("image"))],
        output="screen",
    )
    return LaunchDescription([image, *arguments, node])
