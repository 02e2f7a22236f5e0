"""The tests in live/ speak DDS, so they run only under `.ci/in_ros`."""

import os

collect_ignore = [] if os.environ.get("SKYGROUND_ROS_TESTS") else ["live"]
