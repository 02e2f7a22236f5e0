from dataclasses import replace

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from skyground import Labeler, calibrate
from skyground.errors import InputError, OutputError, SettingsError
from skyground.stream.geometry.calibration import load_calibration
from skyground.stream.sources.rendered import RenderedDrive
from skyground.tools.calibration.horizon import estimate_mounting
from skyground.tools.calibration.steps import track_motion
from skyground.tools.cli import build_app


def run(*arguments):
    words = ["calibrate", *map(str, arguments)]
    return CliRunner().invoke(build_app(words), words, catch_exceptions=False).output


def test_the_command_finds_the_mounting_of_a_camera_on_its_side(tmp_path):
    (tmp_path / "drive").mkdir()
    for frame in RenderedDrive(rate=20, count=30, speed=6, height_m=1.2, pitch_deg=8, roll_deg=-3):
        cv2.imwrite(str(tmp_path / "drive" / f"{frame.name}.png"), np.rot90(frame.bgr))
    lens = "width: 240\nheight: 320\nd: []\nk: [272, 0, 131.5, 0, 272, 159.5, 0, 0, 1]"
    (tmp_path / "lens.yaml").write_text(lens)
    out = tmp_path / "front.toml"
    arguments = tmp_path / "drive", "--fps", 20, "--rotate", 90, "--height", 1.2, "--out", out
    assert "front.grid.png" in run(*arguments, "--camera-info", tmp_path / "lens.yaml")
    found = load_calibration(out)
    assert (found.lens.width, found.lens.cy, found.mounting.height_m) == (320, 131.5, 1.2)
    assert found.mounting.pitch_deg == pytest.approx(8, abs=0.3)
    assert found.mounting.roll_deg == pytest.approx(-3, abs=0.6)
    x, y = np.rint(found.camera(1108, 832).pixels(np.array([5, 0.5]))).astype(int)
    grid = cv2.imread(str(tmp_path / "front.grid.png"))
    assert (grid[y - 3 : y + 4, x].astype(int) @ (-1, 0, 1)).max() > 100  # the yellow line at 5 m
    with pytest.raises(OutputError, match="exists already"):
        run(*arguments, "--fov", 60)
    with pytest.raises(SettingsError, match="`fov`"):
        run(*arguments, "--overwrite")
    assert load_calibration(out) == found


def test_a_verge_is_not_taken_for_a_rolled_road(shared_data, tmp_path):
    found = calibrate(shared_data / "clips/test/highway.mp4", tmp_path / "front.toml", height=1.2, fov=90)
    assert abs(found.calibration.mounting.roll_deg) < 2


@pytest.mark.parametrize(("pan", "count", "cause"), [(0, 40, "stands still"), (0.03, 16, "turning"), (0, 3, "short")])
def test_it_says_when_the_footage_cannot_tell(pan, count, cause):
    drive = RenderedDrive()
    first, lens = drive.frame(0), np.array([[272, 0, 159.5], [0, 272, 131.5], [0, 0, 1]])

    def panned(index):
        turn = lens @ cv2.Rodrigues(np.array([0, pan * (index - count / 2), 0]))[0] @ np.linalg.inv(lens)
        return replace(first, bgr=cv2.warpPerspective(first.bgr, turn, (320, 240)), stamp_ns=index * 10**8)

    with pytest.raises(InputError, match=cause):
        estimate_mounting(track_motion(map(panned, range(count)), drive.calibration.lens), drive.calibration.lens, 1.6)


@pytest.fixture(scope="module")
def upright(tmp_path_factory):
    folder = tmp_path_factory.mktemp("upright")
    for frame in RenderedDrive(rate=20, count=30, speed=6, height_m=1.2, pitch_deg=8):
        cv2.imwrite(str(folder / f"{frame.name}.png"), frame.bgr)
    return folder


def test_python_gets_a_calibration_that_a_labeler_takes_and_may_renew_it_in_place(upright, tmp_path):
    out = tmp_path / "front.toml"
    report = calibrate(str(upright), str(out), height=1.2, fov=61, fps=20)
    assert report.estimate.mounting.pitch_deg == pytest.approx(8 - 2.5, abs=0.5)  # the true axis is 12 pixels lower
    assert Labeler("paper", calibration=report.calibration).update(cv2.imread(str(upright / "000000.png")), 0).scan
    calibrate(upright, out, height=1.5, calibration=out, overwrite=True, fps=20)
    assert load_calibration(out).mounting.height_m == 1.5


@pytest.mark.parametrize(("rotate", "fov", "cause"), [(180, 61, "upside down"), (90, 48, "side")])
def test_a_wrong_turn_is_refused(upright, tmp_path, rotate, fov, cause):
    with pytest.raises(InputError, match=f"{cause}; check `rotate`"):
        calibrate(upright, tmp_path / "front.toml", height=1.2, fov=fov, fps=20, rotate=rotate)
    assert not list(tmp_path.iterdir())


def test_a_file_that_would_not_load_is_not_written(upright, tmp_path):
    sensor = "width: 960\nheight: 240\nd: []\nk: [272, 0, 480, 0, 272, 131.5, 0, 0, 1]\n"
    (tmp_path / "lens.yaml").write_text(sensor + "roi: {x_offset: 420, width: 320, height: 240}")
    with pytest.raises(SettingsError, match=r"would be refused.*1\.20 m high"):
        calibrate(upright, tmp_path / "front.toml", height=1.2, camera_info=tmp_path / "lens.yaml", fps=20)
    assert not (tmp_path / "front.toml").exists()


def test_ground_that_is_brighter_than_the_sky_is_still_the_ground(upright, tmp_path):
    (tmp_path / "snow").mkdir()
    for path in upright.iterdir():
        cv2.imwrite(str(tmp_path / "snow" / path.name), 255 - cv2.imread(str(path)))
    assert calibrate(tmp_path / "snow", tmp_path / "a.toml", height=1.2, fov=61, fps=20).estimate.mounting.pitch_deg > 4


@pytest.mark.parametrize(
    ("lens", "out", "cause"),
    [
        ({"calibration": "front.toml"}, "ost.txt", "replace the source"),
        ({"camera_info": "ost.txt"}, "new/../ost.txt", "replace the source"),
        ({"fov": 90}, "front.yaml", "name it front.toml"),
    ],
)
def test_it_neither_replaces_a_lens_file_nor_writes_what_would_pass_for_one(tmp_path, monkeypatch, lens, out, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ost.txt").write_text("width: 320\nheight: 240\nd: []\nk: [272, 0, 160, 0, 272, 120, 0, 0, 1]")
    (tmp_path / "front.toml").write_text('camera_info = "ost.txt"')
    with pytest.raises(OutputError, match=cause):
        calibrate("drive.mp4", out, height=1.2, overwrite=True, **lens)
