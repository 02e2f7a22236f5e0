"""Results as ROS 2 messages."""
