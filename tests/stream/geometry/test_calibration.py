from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from skyground.errors import SettingsError
from skyground.stream.geometry.calibration import Calibration, as_toml, load_calibration
from skyground.stream.geometry.camera_info import lens_from_message
from skyground.stream.geometry.lens import Lens
from skyground.stream.geometry.mounting import Mounting
from skyground.stream.sources.decoding.pixels import TURNS, Decoded, Orientation, orient

LENS = {"width": 640, "height": 480, "fx": 500, "fy": 510, "cx": 330, "cy": 230}
MOUNTING = {"height_m": 1.5, "pitch_deg": 5, "roll_deg": 2}
MATRIX = np.array([[500.0, 0, 330], [0, 510, 230], [0, 0, 1]])
PLUMB_BOB = (-0.25, 0.07, 0.004, -0.002, 0.0)
TILTED = (0.4, -0.1, 0.002, 0.001, 0.01, 0.7, -0.05, 0.02, 0.01, -0.004, -0.008, 0.003, -0.01, 0.02)
YAML = """image_width: 640
image_height: 480
camera_matrix: {rows: 3, cols: 3, data: [500, 0, 330, 0, 510, 230, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [-0.25, 0.07, 4e-3, -0.002, 0]}
projection_matrix: {rows: 3, cols: 4, data: [450, 0, 320, 0, 0, 460, 240, 0, 0, 0, 1, 0]}
"""
ECHO = """width: 640
height: 480
distortion_model: plumb_bob
d: [-0.25, 0.07, 0.004, -0.002, 0.0]
k: [500.0, 0.0, 330.0, 0.0, 510.0, 230.0, 0.0, 0.0, 1.0]
---
"""


@pytest.fixture
def load(tmp_path):
    def load(**values):
        path = tmp_path / "front.toml"
        path.write_text("".join(f"{name} = {value!r}\n" for name, value in values.items() if value is not None))
        return load_calibration(path)

    return load


def message(**changes):
    roi = SimpleNamespace(x_offset=0, y_offset=0, width=0, height=0)
    fields = {"width": 640, "height": 480, "k": MATRIX.ravel(), "d": PLUMB_BOB, "p": np.zeros(12), "roi": roi}
    return SimpleNamespace(distortion_model="plumb_bob", **fields | changes)


@pytest.mark.parametrize(
    ("model", "distortion"),
    [
        ("plumb_bob", PLUMB_BOB),
        ("rational_polynomial", (0.4, -0.1, 0.002, 0.001, 0.01, 0.7, -0.05, 0.02)),
        ("rational_polynomial", TILTED),
        ("equidistant", (-0.03, 0.01, -0.004, 0.0005)),
    ],
)
def test_a_lens_projects_as_opencv_does_and_back(model, distortion):
    lens = Lens(**LENS, distortion_model=model, distortion=distortion)
    rays = np.append(np.random.default_rng(0).uniform(-0.6, 0.6, (50, 2)), np.ones((50, 1)), axis=1)
    project = cv2.fisheye.projectPoints if lens.fisheye else cv2.projectPoints
    expected = project(rays[None], np.zeros(3), np.zeros(3), MATRIX, np.array(distortion))[0].reshape(-1, 2)
    np.testing.assert_allclose(lens.pixels(rays), expected, atol=0.01)
    np.testing.assert_allclose(lens.rays(expected), rays / np.linalg.norm(rays, axis=1, keepdims=True), atol=1e-5)


def test_distortion_never_folds_what_is_out_of_view_into_the_picture():
    lens = Lens(**LENS, distortion=(-0.2, 0, 0, 0))
    assert np.isnan(lens.pixels(np.array([[2.2, 0, 1], [0, 0, -1]]))).all()


def test_the_signs_of_pitch_and_roll(load):
    level = load(**LENS, height_m=1.5, pitch_deg=0).camera(640, 480)
    np.testing.assert_allclose(level.pixels(np.array([10.0, 2])), (330 - 100, 230 + 76.5), atol=0.01)
    left, right = load(**LENS, **MOUNTING).camera(640, 480).pixels(np.array([[1e6, 3e5], [1e6, -3e5]]))
    assert right[1] < left[1] < 230


@pytest.mark.parametrize(("distortion", "slack"), [(PLUMB_BOB, 1e-6), (TILTED, 2e-4)])
@pytest.mark.parametrize("orientation", [*TURNS.values(), Orientation(flip_x=True)])
def test_what_ros_says_of_the_stored_frame_is_turned_and_scaled_with_it(orientation, distortion, slack):
    upright, transform = orient(Decoded(np.zeros((240, 320, 3), np.uint8)), orientation)
    back = np.reshape(transform, (2, 3))
    down = Mounting(**MOUNTING).axes[2] * -1
    mounting = Mounting.from_down(np.append(back[:, :2] @ down[:2], down[2]), 1.5, "", stored=True)
    lens = lens_from_message(message(d=distortion))
    camera = Calibration().completed(lens, mounting).upright(transform).camera(*upright.shape[1::-1])
    pixels = np.array([[20.0, 200], [200, 30]])
    stored = lens.rays((pixels @ back[:, :2].T + back[:, 2] + 0.5) * 2 - 0.5) @ mounting.axes.T
    np.testing.assert_allclose(camera.rays(pixels)[:, 2], stored[:, 2], atol=slack)
    assert (camera.mounting.pitch_deg, camera.mounting.roll_deg) == pytest.approx((5, 2))


@pytest.mark.parametrize("text", [YAML, ECHO])
def test_a_file_may_name_a_camera_info(load, tmp_path, text):
    (tmp_path / "ost.yaml").write_text(text)
    assert load(camera_info="ost.yaml", **MOUNTING).lens == lens_from_message(message())


def test_rectified_and_cropped_pictures(load, tmp_path):
    (tmp_path / "ost.yaml").write_text(YAML)
    (tmp_path / "rect.toml").write_text('camera_info = "ost.yaml"\nrectified = true')
    lens = load_calibration(tmp_path / "rect.toml").lens
    assert (lens.fx, lens.cy, lens.distortion) == (450, 240, ())
    lens = lens_from_message(message(roi=SimpleNamespace(x_offset=10, y_offset=100, width=600, height=300)))
    assert (lens.width, lens.height, lens.cx, lens.cy) == (600, 300, 320, 130)


def test_halves_are_completed_and_the_files_own_stand(load):
    other = Mounting(height_m=1, pitch_deg=0)
    with pytest.raises(SettingsError, match="no lens"):
        load(**MOUNTING).camera(640, 480)
    with pytest.raises(SettingsError, match="no height_m"):
        load(fov_deg=90).camera(640, 480)
    assert load(**MOUNTING).completed(Lens(**LENS), other) == load(**LENS, **MOUNTING)
    assert load(fov_deg=90).completed(Lens(**LENS), other).camera(800, 200).lens.fx == pytest.approx(400)
    with pytest.raises(SettingsError, match="calibrate the camera"):
        lens_from_message(message(k=np.zeros(9)))


def test_a_written_file_reads_back(load, tmp_path):
    calibration = load(**LENS, **MOUNTING, distortion_model="fisheye", distortion=[0.01, 1e-5, 0, 0])
    (tmp_path / "again.toml").write_text(as_toml(calibration.camera(640, 480)))
    assert load_calibration(tmp_path / "again.toml") == calibration


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"height_m": 150}, "centimetres"),
        ({"height_m": "1,5"}, "height_m"),
        ({"pitch_deg": None}, "pitch_deg"),
        ({"pitch_deg": -30}, "no ground is in view"),
        ({"roll_deg": 90}, "`rotate`"),
        ({"fx": 4.2, "fy": 4.2}, "millimetres"),
        ({"cx": 0.5}, "pixels"),
        ({"width": 1920, "height": 1440}, "far from the middle"),
        ({"distortion": [0.1, 0.2]}, "4 or 5 or 8"),
        ({"distortion": [-9, 0, 0, 0]}, "folds"),
        ({"pitch": 3}, "'pitch' is no setting; is it pitch_deg"),
        (dict.fromkeys(LENS) | {"height_m": None, "height": 1.2, "fov_deg": 90}, "in metres, is height_m"),
        (dict.fromkeys(LENS) | {"height_m": None, "height": 2}, "in metres, is height_m"),
        ({"fov_deg": 60}, "not both"),
        (dict.fromkeys(LENS) | {"fov_deg": 1.2}, "radians"),
        (dict.fromkeys(LENS) | {"camera_info": "absent.yaml"}, "cannot read"),
    ],
)
def test_what_cannot_be_right_is_refused_with_the_cause(load, changes, cause):
    with pytest.raises(SettingsError, match=cause):
        load(**LENS | MOUNTING | changes)


@pytest.mark.parametrize(("size", "cause"), [((640, 360), "mode that it streams in"), ((240, 320), "`rotate`")])
def test_another_shape_is_refused(load, size, cause):
    with pytest.raises(SettingsError, match=cause):
        load(**LENS, **MOUNTING).camera(*size)
