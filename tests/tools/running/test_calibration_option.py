"""A calibration from `--calibration` or a camera's table."""

from contextlib import ExitStack
from pathlib import Path
from threading import Event

import cv2
import pytest
from support.samples import pictures
from typer.testing import CliRunner

from skyground.errors import OutputError, SettingsError
from skyground.tools.cli import build_app
from skyground.tools.running.feeds import SourceOptions, name_cameras, open_feed

MOUNTING = "height_m = 1.2\npitch_deg = 10\n"


@pytest.fixture(autouse=True)
def rig(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rig/drive").mkdir(parents=True)
    cv2.imwrite("rig/drive/0.png", pictures()[0])
    Path("rig/front.toml").write_text(MOUNTING + "fov_deg = 70")


def run(*words):
    CliRunner().invoke(build_app(["run", *words]), ["run", *words], catch_exceptions=False)


@pytest.mark.parametrize("setting", ['"front.toml"', "{ height_m = 1.2, pitch_deg = 10, fov_deg = 70 }"])
def test_a_cameras_table_names_a_file_or_holds_the_settings(setting):
    Path("rig/cameras.toml").write_text(f'[cameras.front]\nsource = "drive"\ncalibration = {setting}')
    cameras, folder = name_cameras("rig/cameras.toml", None, {})
    with ExitStack() as resources:
        feed = open_feed("front", cameras["front"], SourceOptions(), folder=folder, stop=Event(), resources=resources)
    calibration = feed.labeler_options["calibration"]
    assert (calibration.lens.fov_deg, calibration.mounting.height_m) == (70, 1.2)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [("7", "a file's name"), ("{}", "a file's name"), ('"gone.toml"', "cannot read"), ("{ fov = 7 }", "front.*'fov'")],
)
def test_a_wrong_setting_is_named(setting, cause):
    Path("rig/cameras.toml").write_text(f'[cameras.front]\nsource = "drive"\ncalibration = {setting}')
    with pytest.raises(SettingsError, match=cause):
        run("rig/cameras.toml", "--masks", "out")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MOUNTING + "fov_deg = 70\nwidth = 640\nheight = 360", "not the shape"),
        (MOUNTING, "no lens"),
        ("fov_deg = 70", "no height_m"),
        ("fov_deg = 70\nheight_m = 1\npitch_deg = -50", "no ground"),
    ],
)
def test_a_wrong_calibration_is_refused_before_any_output_is_made(text, cause):
    Path("c.toml").write_text(text)
    with pytest.raises(SettingsError, match=rf"c\.toml: .*{cause}"):
        run("rig/drive", "--calibration", "c.toml", "--masks", "out/masks", "--record", "out/a.mcap")
    assert not Path("out").exists()


@pytest.mark.parametrize("name", ["c.toml", "lens.yaml"])
def test_no_output_replaces_a_calibration(name):
    pytest.importorskip("ruamel.yaml")
    Path("c.toml").write_text(MOUNTING + 'camera_info = "lens.yaml"')
    Path("lens.yaml").write_text("width: 160\nheight: 128\nd: []\nk: [100, 0, 80, 0, 100, 64, 0, 0, 1]")
    with pytest.raises(OutputError, match="replace the source"):
        run("rig/drive", "--calibration", "c.toml", "--record", name, "--overwrite")
