"""`skyground ros` in a process of its own, against a real rclpy and Fast DDS."""

import itertools
import signal

import cv2
import numpy as np
import pytest
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from nav_msgs.msg import OccupancyGrid, Odometry
from rcl_interfaces.srv import GetParameters
from rclpy.qos import qos_profile_sensor_data
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, LaserScan, PointCloud2
from support.ros import LATCHED, OPTICAL, image_message, ros_peer, stamp_of
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2DArray, Detection3DArray, LabelInfo

from skyground.stream.sources.rendered import RenderedDrive

DRIVE = RenderedDrive(320, 180, count=20, height_m=1.2, pitch_deg=5)
PICTURES = [frame.bgr for frame in DRIVE]
EACH_FRAME = {
    **dict.fromkeys(("classes", "confidence", "kinds", "kind_confidence"), Image),
    **dict.fromkeys(("points", "obstacles", "things_motion"), PointCloud2),
    "scan": LaserScan,
    "grid": OccupancyGrid,
    "camera_info": CameraInfo,
    "things": Detection2DArray,
    "things_3d": Detection3DArray,
}


@pytest.fixture
def peer():
    with ros_peer() as peer:
        peer.listen("/diagnostics", DiagnosticArray)
        yield peer


class Driver:
    def __init__(self, peer, topic, kind=Image, qos=5):
        self.publisher = peer.node.create_publisher(kind, topic, qos)
        self.pictures = PICTURES
        self._compressed, self._indices = kind is CompressedImage, itertools.count()

    def send(self, picture=None):
        index = next(self._indices)
        self.last = image_message(
            self.pictures[index % len(self.pictures)] if picture is None else picture,
            1_700_000_000_000_000_007 + index * 33_333_333,
            self._compressed,
        )
        self.publisher.publish(self.last)
        return stamp_of(self.last)


def says(peer, state, words=""):
    """Whether the last diagnostics do."""
    last = [status for message in peer.heard["diagnostics"][-1:] for status in message.status]
    return any(status.values[0].value == state and words in status.message for status in last)


def stop(node):
    node.send_signal(signal.SIGINT)
    output, errors = node.communicate(timeout=60)
    assert (node.returncode, "Traceback" in errors) == (0, False), errors
    return output


def test_a_hundred_frames_a_late_joiner_and_a_camera_that_stops_and_returns(peer, start_cli):
    node = peer.watched = start_cli("ros", "--ros-args", "-r", "image:=/front/image_raw", "-p", "camera:=front")
    peer.mount(1.2, 5)
    peer.describe("/front/camera_info", DRIVE.calibration.lens)
    driver, heard = Driver(peer, "/front/image_raw"), peer.heard
    for name, kind in EACH_FRAME.items():
        peer.listen(f"/skyground/front/{name}", kind)
    peer.listen("/skyground/front/odom", Odometry)
    peer.wait(lambda: all(heard[name] for name in EACH_FRAME), driver.send)

    def label_one():
        stamp = driver.send()
        peer.wait(lambda: all(stamp_of(heard[name][-1]) == stamp for name in EACH_FRAME))
        return stamp

    sent = [label_one() for _ in range(100)]
    for name in EACH_FRAME:
        assert [stamp_of(message) for message in heard[name][-100:]] == sent
    scan, kinds, points = (heard[name][-1] for name in ("scan", "kinds", "points"))
    assert (kinds.header.frame_id, kinds.width, kinds.height) == (OPTICAL, points.width, points.height)
    assert scan.header.frame_id == points.header.frame_id == f"{OPTICAL}_scan"
    # The picture's lower edge is 21.6 degrees down, from 1.2 m up: so both CameraInfo and TF were used.
    assert scan.range_min == pytest.approx(3.45, abs=0.2)  # at its corners
    assert np.nanmax(scan.ranges) > scan.range_min
    assert np.median([each.twist.twist.linear.x for each in heard["odom"]]) == pytest.approx(8, rel=0.15)

    for name in ("label_info", "kind_label_info"):
        peer.listen(f"/skyground/front/{name}", LabelInfo, LATCHED)
    peer.listen("/tf_static", TFMessage, LATCHED)
    peer.wait(lambda: heard["label_info"] and heard["kind_label_info"] and len(heard["tf_static"]) == 2)
    assert set(kinds.data) <= {entry.class_id for entry in heard["kind_label_info"][0].class_map}
    links = {(link.header.frame_id, link.child_frame_id) for each in heard["tf_static"] for link in each.transforms}
    assert links == {("base_footprint", OPTICAL), (OPTICAL, scan.header.frame_id)}

    scans = len(heard["scan"])
    peer.wait(lambda: says(peer, "stale", "same stamp"), lambda: driver.publisher.publish(driver.last))
    assert heard["diagnostics"][-1].status[0].level == DiagnosticStatus.ERROR
    last = PICTURES[(sent[-1] - 1_700_000_000_000_000_007) // 33_333_333 % 20]
    peer.wait(lambda: says(peer, "stale", "repeats one picture"), lambda: driver.send(last))
    peer.node.destroy_publisher(driver.publisher)
    peer.spin(0.5)
    assert len(heard["scan"]) == scans

    # It returns as another driver would: compressed, best effort, and with its stamps begun again.
    driver = Driver(peer, "/front/image_raw", CompressedImage, qos_profile_sensor_data)
    peer.wait(lambda: len(heard["scan"]) > scans and not says(peer, "stale"), driver.send)
    assert len(heard["label_info"]) == len(heard["kind_label_info"]) == 1
    assert stop(node).startswith("Labelled")
    peer.wait(lambda: says(peer, "ended"))


def test_frames_wait_for_the_camera_info_that_a_calibration_lacks(peer, start_cli, tmp_path):
    (calibration := tmp_path / "front.toml").write_text("height_m = 1.2\npitch_deg = 5\n")
    (parameters := tmp_path / "node.yaml").write_text(
        f"/**:\n  ros__parameters:\n    calibration: {calibration}\n    config: ''\n    threads: 1\n"
    )
    remaps = ["-r", "__ns:=/robot", "-r", "camera_info:=/lens"]
    node = peer.watched = start_cli(
        "ros", "--topic", "/eye/compressed", "--ros-args", "--params-file", parameters, *remaps
    )
    peer.listen("/robot/skyground/camera/scan", LaserScan, qos_profile_sensor_data)
    peer.wait(lambda: says(peer, "stale", "nothing publishes /eye/compressed"))
    driver = Driver(peer, "/eye/compressed", CompressedImage)
    peer.wait(lambda: says(peer, "stale", "no CameraInfo comes on /lens"), driver.send)
    peer.describe("/lens", DRIVE.calibration.lens)
    peer.wait(lambda: peer.heard["scan"], driver.send)

    client = peer.node.create_client(GetParameters, "/robot/skyground/get_parameters")
    peer.wait(client.service_is_ready)
    answer = client.call_async(GetParameters.Request(names=["threads", "topic"]))
    peer.wait(answer.done)
    threads, topic = answer.result().values
    assert (threads.integer_value, topic.string_value) == (1, "/eye/compressed")
    stop(node)


def test_a_frame_that_is_not_optical_is_refused_until_tf_is_mended_and_odometry_is_followed(peer, start_cli, tmp_path):
    (calibration := tmp_path / "front.toml").write_text("fov_deg = 61\nheight_m = 1.2\npitch_deg = 5\n")
    node = peer.watched = start_cli("ros", "--calibration", calibration, "--odometry", "/wheels")
    driver, wheels, heard = Driver(peer, "/image"), peer.node.create_publisher(Odometry, "/wheels", 10), peer.heard
    for name, kind in {"obstacles": PointCloud2, "grid": OccupancyGrid, "odom": Odometry}.items():
        peer.listen(f"/skyground/camera/{name}", kind)
    peer.mount(1.2, 5, "base_link", optical=False)
    peer.wait(lambda: says(peer, "stale", "must be an optical one"), driver.send)

    def drive():
        message = Odometry(child_frame_id="base_link")
        message.header.stamp = Time(sec=(ahead := stamp_of(driver.last) + 33_333_333) // 10**9, nanosec=ahead % 10**9)
        message.pose.pose.position.x, message.pose.pose.orientation.w = 8 * (ahead / 1e9 - 1_700_000_000), 1.0
        wheels.publish(message)
        driver.send()

    def remembers_what_is_behind():
        return heard["obstacles"] and np.frombuffer(heard["obstacles"][-1].data, "<f4")[::3].min(initial=0) < 0

    peer.mount(1.2, 5, "base_link")
    driver.pictures = [frame.bgr for frame in RenderedDrive(320, 180, count=90, height_m=1.2, pitch_deg=5)]
    peer.wait(remembers_what_is_behind, drive)
    heard["odom"].clear()
    grids = len(heard["grid"])
    peer.wait(lambda: len(heard["grid"]) > grids + 5, drive)
    assert not heard["odom"]
    peer.wait(lambda: heard["odom"], driver.send)  # the wheels fall silent, and the pictures take over

    covered = np.random.default_rng(0).integers(0, 3, (50, 180, 320, 3), np.uint8)
    driver.pictures = covered
    peer.wait(lambda: says(peer, "degraded", "shows nothing"), driver.send)
    assert heard["diagnostics"][-1].status[0].level == DiagnosticStatus.WARN
    stop(node)


def test_a_source_with_no_ros_time_is_stamped_by_the_simulated_clock(peer, start_cli, tmp_path):
    (folder := tmp_path / "drive").mkdir()
    for index in range(600):
        cv2.imwrite(str(folder / f"{index}.jpg"), PICTURES[index % 20])
    (calibration := tmp_path / "front.toml").write_text("fov_deg = 60\nheight_m = 1.2\npitch_deg = 5\n")
    node = peer.watched = start_cli(
        "ros", folder, "--fps", 5, "--calibration", calibration, "--ros-args", "-p", "use_sim_time:=true"
    )
    clock, heard = peer.node.create_publisher(Clock, "/clock", 1), peer.heard
    peer.listen("/skyground/camera/scan", LaserScan)
    peer.listen("/tf_static", TFMessage, LATCHED)
    peer.wait(
        lambda: heard["tf_static"] and heard["scan"] and 4990 < stamp_of(heard["scan"][-1]) / 1e9 <= 5000,
        lambda: clock.publish(Clock(clock=Time(sec=5000))),
    )
    (link,) = heard["tf_static"][0].transforms
    assert (link.header.frame_id, link.child_frame_id) == (heard["scan"][-1].header.frame_id, "camera_optical")
    stop(node)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--ros-args", "-p", "rotate:=45"], "rotate"),
        (["--ros-args", "-r", "image"], "remap"),
        (["--topic", "a b"], "'a b'"),
    ],
)
def test_a_bad_argument_is_named(cli_process, arguments, cause):
    done = cli_process("ros", *arguments)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stderr
    assert cause in done.stderr.splitlines()[-1]
