from dataclasses import replace

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from skyground.errors import InputError, OutputError, SettingsError
from skyground.stream.geometry.calibration import Calibration, load_calibration
from skyground.stream.sources.rendered import RenderedDrive
from skyground.tools.calibration.calibrating import calibrate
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
    with pytest.raises(SettingsError, match="--fov"):
        run(*arguments, "--overwrite")
    assert load_calibration(out) == found


@pytest.mark.parametrize(("pan", "count", "cause"), [(0, 40, "stands still"), (0.03, 16, "turning"), (0, 3, "short")])
def test_it_says_when_the_footage_cannot_tell(pan, count, cause):
    drive = RenderedDrive()
    first, lens = drive.frame(0), np.array([[272, 0, 159.5], [0, 272, 131.5], [0, 0, 1]])

    def panned(index):
        turn = lens @ cv2.Rodrigues(np.array([0, pan * (index - count / 2), 0]))[0] @ np.linalg.inv(lens)
        return replace(first, bgr=cv2.warpPerspective(first.bgr, turn, (320, 240)), stamp_ns=index * 10**8)

    with pytest.raises(InputError, match=cause):
        calibrate(map(panned, range(count)), Calibration(drive.calibration.lens), 1.6)
