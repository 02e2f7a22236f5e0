"""A bag's CameraInfo and TF calibrate it, and never keep it from being labelled."""

import math
from contextlib import ExitStack
from threading import Event

import numpy as np
import pytest

pytest.importorskip("rosbags")

from support.bags import camera_info, odometry, raw, transforms, write_bag
from typer.testing import CliRunner

from skyground.errors import InputError, SettingsError
from skyground.stream.geometry.calibration import Calibration
from skyground.stream.recording import Recording
from skyground.stream.sources.recorded import open_recorded
from skyground.stream.sources.rendered import RenderedDrive
from skyground.tools.cli import build_app
from skyground.tools.running.facts import source_facts
from skyground.tools.running.feeds import SourceOptions, name_cameras, open_feed

IMAGES = [raw(np.zeros((48, 64, 3), np.uint8))] * 3
LENS = camera_info(64, 48, 50)
LEVEL = (0, 0, 0, 1)
OPTICAL = ("camera_link", "cam_optical", (-0.5, 0.5, -0.5, 0.5), 0)


def tilted(degrees, height=1.0):
    half = math.radians(degrees) / 2
    return "base_link", "camera_link", (0, math.sin(half), 0, math.cos(half)), height


FOOT = ("base_footprint", "base_link", LEVEL, 0.2)
TREE = transforms(FOOT, tilted(10), OPTICAL)


def bag(tmp_path, topics=(), storage="sqlite3", images="/cam/image_raw"):
    usual = {images: IMAGES, "/cam/camera_info": [LENS], "/tf_static": [TREE]}
    topics = {name: each for name, each in (usual | dict(topics)).items() if each}
    return write_bag(tmp_path / ("a.bag" if storage == "ros1" else "a"), topics, storage)


def told(path, **options):
    """After every frame has been read."""
    with open_recorded(path, **options) as source:
        assert (len(list(source)), source.partial) == (3, False)
        return source.calibration, source.findings


@pytest.mark.parametrize(
    ("storage", "topics"),
    [
        ("ros1", {}),
        ("ros1", {"/tf_static": [transforms(FOOT, tilted(-2, 2.0), OPTICAL), transforms(tilted(10))]}),
        (
            "mcap",
            {
                "/tf_static": [
                    transforms(OPTICAL),
                    transforms(("/base_link", "/base_footprint", LEVEL, -0.2)),
                    transforms(tilted(10)),
                ]
            },
        ),
        (
            "sqlite3",
            {
                "/tf_static": [transforms(FOOT, OPTICAL)],
                "/tf": [transforms(tilted(10), ("odom", "base_footprint", LEVEL, z)) for z in (0, 1, 2)],
            },
        ),
        (
            "sqlite3",
            {"/rear/camera_info": [camera_info(64, 48, 90)], "/cam/camera_info": [camera_info(64, 48, 0), LENS]},
        ),
        ("sqlite3", {"/cam/camera_info": [], "/intrinsics": [LENS], "/other/tf_static": [transforms(tilted(30))]}),
    ],
)
def test_the_lens_and_the_mounting_are_found(tmp_path, storage, topics):
    found, _ = told(bag(tmp_path, topics, storage))
    assert (found.lens.fx, found.lens.distortion[0]) == (50, -0.1)
    assert (found.mounting.height_m, found.mounting.pitch_deg, found.mounting.roll_deg) == pytest.approx((1.2, 10, 0))


def test_rectified_pictures_have_no_distortion(tmp_path):
    lens = told(bag(tmp_path, images="/cam/image_rect_color"))[0].lens
    assert (lens.fx, lens.distortion) == (45, ())


@pytest.mark.parametrize(
    ("topics", "half", "cause"),
    [
        ({"/cam/camera_info": []}, "lens", "no CameraInfo"),
        ({"/cam/camera_info": [camera_info(0, 0, 0)]}, "lens", "calibrate the camera"),
        ({"/cam/camera_info": [camera_info(64, 48, math.nan)]}, "lens", "fx"),
        ({"/cam/camera_info": [camera_info(64, 36, 50)]}, "lens", "not the shape"),
        ({"/cam/image_raw": [*IMAGES[:2], raw(np.zeros((32, 64, 3), np.uint8))]}, "lens", "not the shape"),
        ({"/tf_static": []}, "mounting", "no TF"),
        ({"/tf_static": [transforms(tilted(10), OPTICAL)]}, "mounting", "1.00 m above base_link at a pitch of 10.0"),
        ({"/tf_static": [transforms(FOOT, tilted(10, 120), OPTICAL)]}, "mounting", "height"),
        ({"/tf_static": [transforms(FOOT, tilted(-45), OPTICAL)]}, "mounting", "no ground"),
        ({"/tf_static": [transforms(FOOT, tilted(10), (*OPTICAL[:2], LEVEL, 0))]}, "mounting", "optical"),
        ({"/tf_static": [transforms(FOOT, tilted(10), (*OPTICAL[:2], (0, 0, 0, 0), 0))]}, "mounting", "quaternion"),
        ({"/tf_static": [transforms(OPTICAL, ("cam_optical", "camera_link", LEVEL, 0))]}, "mounting", "base_footprint"),
        (
            {
                "/tf_static": [transforms(FOOT, OPTICAL)],
                "/tf": [transforms(tilted(10))] * 40 + [transforms(tilted(20))],
            },
            "mounting",
            "moves",
        ),
    ],
)
def test_what_cannot_be_right_is_left_out_with_its_cause(tmp_path, topics, half, cause):
    found, findings = told(bag(tmp_path, topics))
    assert getattr(found, half) is None
    assert getattr(found, {"lens": "mounting", "mounting": "lens"}[half])
    assert cause in findings[half]


def test_a_mounting_that_the_turned_picture_contradicts_is_left_out(tmp_path):
    found, findings = told(bag(tmp_path), rotate=180)
    assert (found.mounting, "`rotate`" in findings["mounting"]) == (None, True)


def test_a_bag_of_pictures_alone_says_nothing(tmp_path):
    assert told(bag(tmp_path, {"/cam/camera_info": [], "/tf_static": []})) == (Calibration(), {})


@pytest.mark.parametrize("storage", ["ros1", "mcap"])
def test_a_topics_odometry_is_moved_to_the_camera_by_tf(tmp_path, storage):
    rear = transforms(FOOT, ("base_link", "camera_link", (0, 0, 1, 0), (-0.5, 0.25, 1)), OPTICAL)
    path = bag(tmp_path, {"/tf_static": [rear], "/odom": [odometry(3, n, math.pi / 2) for n in range(3)]}, storage)
    with open_recorded(path) as source:
        with pytest.raises(InputError, match=r"no odometry file or topic /wheels.*: /odom"):
            source.use_odometry("/wheels", tmp_path, False)
        source.use_odometry("odom", tmp_path, False)
        poses = [frame.pose for frame in source]
    np.testing.assert_allclose(poses, [(2.75, n - 0.5, -math.pi / 2) for n in range(3)], atol=1e-4)


def test_odometry_that_tf_does_not_join_to_the_camera_is_told_of(tmp_path, caplog):
    with open_recorded(bag(tmp_path, {"/odom": [odometry(n, 0, 0, "hull") for n in range(3)]})) as source:
        source.use_odometry("/odom", tmp_path, False)
    assert "TF does not join that to 'hull'" in caplog.text


def test_info_says_what_was_found_and_a_file_supplies_the_rest(tmp_path):
    path, file = str(bag(tmp_path, {"/tf_static": [transforms(tilted(10), OPTICAL)]})), tmp_path / "c.toml"
    facts = dict(source_facts(path, SourceOptions(), {}))
    assert ("/cam/camera_info" in facts["lens"], "base_link" in facts["mounting"], facts["metres"][:2]) == (
        True,
        True,
        "no",
    )
    file.write_text("height_m = 1.2\npitch_deg = 10")
    assert dict(source_facts(path, SourceOptions(), {"calibration": file}))["metres"] == "yes"
    file.write_text("fov_deg = 70")
    camera = name_cameras(path, None, {"calibration": file})[0]["camera"]
    with pytest.raises(SettingsError, match=r"c\.toml: .*no height_m.*base_link"), ExitStack() as resources:
        open_feed("camera", camera, SourceOptions(), folder=tmp_path, stop=Event(), resources=resources)


def test_run_and_calibrate_need_nothing_but_the_bag(tmp_path):
    def cli(*arguments):
        words = list(map(str, arguments))
        return CliRunner().invoke(build_app(words), words, catch_exceptions=False).output

    drive = RenderedDrive(rate=10, count=16, speed=3, height_m=1.2, pitch_deg=10)
    lens = camera_info(320, 240, 272, cy=131.5, k1=0)
    path = bag(tmp_path, {"/cam/image_raw": [raw(frame.bgr) for frame in drive], "/cam/camera_info": [lens]})
    cli("run", path, "--end", 0.15, "--record", tmp_path / "a.mcap")
    with Recording(tmp_path / "a.mcap") as recording:
        nearest = 1.2 / math.tan(math.radians(10) + math.atan(108 / 272))
        corner = math.hypot(nearest, (nearest * math.cos(math.radians(10)) + 0.21) * 160 / 272)
        assert [result.scan.range_min for result in recording] == pytest.approx([corner] * 2, rel=0.1)
    pitch = cli("calibrate", path, "--height", 1.2, "--out", tmp_path / "c.toml").split()[1]
    assert float(pitch) == pytest.approx(10, abs=0.5)
