"""One lens, as each tool writes it."""

import re

import cv2
import numpy as np
import pytest

from skyground.errors import SettingsError
from skyground.stream.geometry.calibration import load_calibration
from skyground.stream.geometry.lens import Lens
from skyground.stream.geometry.lens_files import load_lens

MATRIX = np.array([[500.0, 0, 330], [0, 510, 230], [0, 0, 1]])
D = (-0.25, 0.07, 0.004, -0.002, 0.0)
LENS = Lens(width=640, height=480, fx=500, fy=510, cx=330, cy=230, distortion=D, stored=True)
ECHO = "width: 640\nheight: 480\nd: [-0.25, 0.07, 0.004, -0.002, 0]\nk: [500, 0, 330, 0, 510, 230, 0, 0, 1]\n"
KALIBR = """cam0:
  camera_model: pinhole
  intrinsics: [500, 510, 330, 230]
  distortion_model: radtan
  distortion_coeffs: [-0.25, 0.07, 0.004, -0.002]
  resolution: [640, 480]
"""
ORB = "# caméra avant\n\n%YAML:1.0\n" + "".join(
    f"Camera.{name}: {value}\n"
    for name, value in zip(
        ("width", "height", "fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2"),
        (640, 480, 500, 510, 330, 230, *D[:4]),
        strict=True,
    )
)
INI = """# oST version 5.0 parameters

[image]

width
640

height
480

[narrow_stereo/left]

camera matrix
500 0 330
0 510 230
0 0 1

distortion
-0.25 0.07 4e-3 -0.002 0

projection
450 0 320 0
0 460 240 0
0 0 1 0
"""


def opencv(suffix, d=D, **more):
    storage = cv2.FileStorage(suffix, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    values = {"image_width": 640, "image_height": 480, "camera_matrix": MATRIX, "distortion_coefficients": np.array(d)}
    for name, value in (values | more).items():
        storage.write(name, value)
    return storage.releaseAndGetString()


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8", **options):
        (tmp_path / "lens").write_bytes(text.encode(encoding))
        return load_lens(tmp_path / "lens", **options)

    return load


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
@pytest.mark.parametrize(
    "text",
    [
        ECHO,
        KALIBR,
        ORB,
        re.sub(r"Camera(?=\.[fckp])", "Camera1", ORB),
        INI,
        *map(opencv, (".yml", ".xml", ".json")),
    ],
    ids=["echo", "kalibr", "orb-slam 2", "orb-slam 3", "ini", "opencv yaml", "opencv xml", "opencv json"],
)
def test_every_format_gives_the_same_lens(load, text, encoding, line_end):
    lens = load(text.replace("\n", line_end), encoding)
    assert lens.model_copy(update={"distortion": (*lens.distortion, 0)[:5]}) == LENS


@pytest.mark.parametrize(
    "text",
    [
        KALIBR.replace("radtan", "equidistant"),
        ORB.replace("p1", "k3").replace("p2", "k4") + 'Camera.type: "KannalaBrandt8"\n',
        opencv(".yml", D[:4], fisheye_model=1),
        opencv(".xml", D[:4], distortion_model="equidistant"),
    ],
)
def test_a_fisheye_is_known_in_each(load, text):
    assert (load(text).fisheye, load(text).distortion) == (True, D[:4])


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ("roi: {x_offset: 20, y_offset: 240, width: 600, height: 240}", (600, 240, 500, 510, 310, -10)),
        ("binning_x: 2\nbinning_y: 2", (640, 480, 500, 510, 330, 230)),
        ("binning_x: 2\nbinning_y: 1", (320, 480, 250, 510, 164.75, 230)),
        ("binning_y: 2\nroi: {x_offset: 20, y_offset: 40, width: 600, height: 400}", (600, 200, 500, 255, 310, 94.75)),
    ],
)
def test_a_region_and_binning_apply_to_a_file_as_to_a_message(load, more, expected):
    lens = load(ECHO + more)
    assert (lens.width, lens.height, lens.fx, lens.fy, lens.cx, lens.cy) == expected


def test_a_driver_may_state_the_regions_size_as_the_pictures(load):
    region = "roi: {x_offset: 160, y_offset: 120, width: 320, height: 240}"
    assert load(ECHO.replace("640", "320").replace("480", "240") + region) == load(ECHO + region)


@pytest.mark.parametrize(
    ("name", "text", "camera"),
    [
        ("camchain.yaml", KALIBR + KALIBR.replace("cam0", "cam1").replace("500", "520"), "cam1"),
        ("ost.ini", INI + INI.replace("left", "right").replace("500", "520"), "narrow_stereo/right"),
    ],
)
def test_one_camera_of_several_must_be_chosen(tmp_path, name, text, camera):
    (tmp_path / name).write_text(text)
    with pytest.raises(SettingsError, match=f"has the cameras .*{camera}"):
        load_calibration(tmp_path / name)
    (tmp_path / "front.toml").write_text(f'camera_info = "{name}"\ncamera = "{camera}"')
    assert load_calibration(tmp_path / "front.toml").lens.fx == 520


def test_a_camera_that_the_file_lacks_is_not_taken_for_its_only_one(load):
    assert load(KALIBR, camera="cam0").fx == 500
    with pytest.raises(SettingsError, match="has the cameras cam0;"):
        load(KALIBR, camera="cam1")


def test_opencvs_json_may_be_the_calibration_itself(tmp_path):
    (tmp_path / "lens.json").write_text(opencv(".json"))
    assert load_calibration(tmp_path / "lens.json").lens == LENS


def test_rectified_pictures_need_the_projection(load):
    assert (load(INI, rectified=True).fx, load(INI, rectified=True).distortion) == (450, ())
    with pytest.raises(SettingsError, match="projection matrix"):
        load(KALIBR, rectified=True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (opencv(".yml", D[:4]), "may be a fisheye"),
        (INI.replace("-0.002 0", "-0.002"), "may be a fisheye"),
        (ECHO.replace("-0.002, 0", "-0.002"), "may be a fisheye"),
        (opencv(".yml").replace("image_width", "other"), "image_width"),
        (opencv(".xml")[:-40], "OpenCV says"),
        (KALIBR.replace("pinhole", "omni"), "model omni"),
        (KALIBR.replace("radtan", "fov"), "distortion_model"),
        (ORB.replace("Camera.width", "other"), "has no Camera.width"),
        (ECHO.replace("500", "five"), "valid number"),
        ("k: [1,", "not valid YAML"),
        ("", "ROS, OpenCV, Kalibr or ORB-SLAM"),
    ],
)
def test_what_cannot_be_used_is_refused_with_the_cause(load, text, cause):
    with pytest.raises(SettingsError, match=cause):
        load(text)
