"""`--odometry` with a TUM file."""

import math
from pathlib import Path

import cv2
import pytest

from skyground import Labeler, Recording
from skyground.stream.geometry.calibration import load_calibration
from skyground.stream.geometry.trajectory import pose_at, read_tum
from skyground.stream.sources.rendered import RenderedDrive
from skyground.tools.batch.drives import Drive
from skyground.tools.batch.job import Job


def tum(times=(0, 0.25, 0.5), speed=3, form="{t} {x} 0 0 0 0 0 1", path="poses.txt"):
    Path(path).write_text("# t x y z qx qy qz qw\n" + "".join(form.format(t=t, x=speed * t) + "\n" for t in times))
    return path


@pytest.fixture(autouse=True)
def drive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("drive").mkdir()
    for frame in RenderedDrive(160, 120, count=4):
        cv2.imwrite(f"drive/{frame.index}.png", frame.bgr)
    Path("drive/timestamps.txt").write_text("0\n0.04\n0.08\n0.12")
    Path("front.toml").write_text("height_m = 1.6\npitch_deg = 0\nfov_deg = 60")


def speeds(path):
    with Recording(path) as recording:
        return [result.ego and (round(result.ego.speed, 3), result.ego.visual) for result in recording]


def test_pictures_with_no_times_cannot_be_matched_to_poses(cli):
    Path("drive/timestamps.txt").unlink()
    assert "--fps" in cli("run", "drive", "--calibration", "front.toml", "--odometry", tum(), "--masks", "out").stderr


def test_a_run_and_a_cameras_table_take_their_speed_from_the_file(cli):
    cli("run", "drive", "--calibration", "front.toml", "--odometry", tum(), "--record", "a.mcap")
    Path("rig").mkdir()
    tum(speed=-2, path="rig/poses.txt")
    table = 'source = "../drive"\ncalibration = "../front.toml"\nodometry = "poses.txt"'
    Path("rig/cameras.toml").write_text(f"[cameras.front]\n{table}")
    cli("run", "rig/cameras.toml", "--record", "b.mcap")
    assert (speeds("a.mcap"), speeds("b.mcap")) == ([None] + [(3, False)] * 3, [None] + [(-2, False)] * 3)


def test_a_batch_finds_the_file_in_each_drive_and_labels_again_when_it_changes(tmp_path):
    options, drive = {"calibration": load_calibration(Path("front.toml"))}, Drive(tmp_path / "drive")
    labeler = Labeler(**options)
    job = Job(tmp_path, options, {}, False, labeler.model_hash, labeler.settings.model_dump(mode="json"), "poses.txt")
    tum(path="drive/poses.txt")
    job.label(drive, lambda count: None)
    assert speeds(job.recording_path(drive))[1:] == [(3, False)] * 3
    assert job.finished_row(drive)
    tum(speed=4, path="drive/poses.txt")
    assert not job.finished_row(drive)


def test_poses_are_joined_the_short_way_round_and_never_across_a_gap():
    yaws = {1: 3.0, 1.4: -3.1, 2: 0, 2.1: 0}
    Path("a.txt").write_text("\n".join(f"{t} {t} 0 0 0 0 {math.sin(a / 2)} {math.cos(a / 2)}" for t, a in yaws.items()))
    poses = read_tum(Path("a.txt"))
    assert pose_at(poses, 1.1) == pytest.approx((1.1, 0, 3 + (math.tau - 6.1) / 4))
    assert [pose_at(poses, seconds) for seconds in (0.9, 1.7, 2.3)] == [None] * 3


@pytest.mark.parametrize("lost", ["nan nan nan nan nan nan nan", "-nan 0 0 0 0 0 1", "0 0 0 0 0 0 0"])
def test_rows_of_lost_tracking_are_passed_over_and_only_a_short_gap_is_joined(lost, caplog):
    gaps = {3, *range(6, 14)}
    Path("a.txt").write_text("".join(f"{n / 10} {lost if n in gaps else f'{n} 0 0 0 0 0 1'}\n" for n in range(18)))
    poses = read_tum(Path("a.txt"))
    assert "passed over: 9, from line 4" in caplog.text
    assert [pose_at(poses, seconds) for seconds in (0.3, 1.5)] == [pytest.approx((x, 0, 0)) for x in (3, 15)]
    assert not any(pose_at(poses, n / 100) for n in range(51, 140))


@pytest.mark.parametrize("padding", ["", "\0" * 500])
def test_a_last_row_that_is_cut_anywhere_gives_no_wrong_pose(padding, caplog):
    rows = [f"{t} {t} 0 0 0 0 0.968912 2.47404e-01" for t in (0.1, 0.2, 0.3)]
    Path("a.txt").write_text("\n".join(rows))
    whole = read_tum(Path("a.txt"))
    assert (len(whole), caplog.text) == (3, "")
    for length in range(1, len(rows[2])):
        caplog.clear()
        Path("a.txt").write_text("\n".join([*rows[:2], rows[2][:length] + padding]))
        assert read_tum(Path("a.txt")) == whole[:2]
        assert "passed over: 1, from line 3" in caplog.text


def test_a_run_goes_on_past_a_lost_row_and_a_cut_one_but_not_a_wrong_one(cli):
    rows = "0 0 0 0 0 0 0 1\n0.1 nan nan nan nan nan nan nan\n0.2 0.6 0 0 0 0 0 1\n0.3 0.9 0"
    options = "drive", "--calibration", "front.toml", "--odometry", "poses.txt", "--record"
    Path("poses.txt").write_text(rows)
    assert cli("run", *options, "a.mcap").returncode == 0
    assert speeds("a.mcap") == [None] + [(3, False)] * 3
    Path("poses.txt").write_text(rows + "\n0.4 1.2 0 0 0 0 0 1\n")
    assert "line 4" in cli("run", *options, "b.mcap").stderr


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ({"form": "{t} {x} 0 0"}, "line 2"),
        ({"form": "{t} {x} nan 0 0 0 0 1"}, "line 2"),
        ({"form": "{t} {x} 0 0 0 0 0 0"}, "unit quaternion"),
        ({"form": "{t} 0 0 {x} 0 0 0 1"}, "optical axes"),
        ({"times": ()}, "two different times"),
        ({"times": (1.7e9, 1.7e9 + 0.1)}, "frames' clock"),
        ({"times": (0, 100, 200), "speed": 0.003}, "in seconds"),
        ({"speed": 3000}, "in metres"),
    ],
)
def test_a_wrong_file_is_refused_before_any_output_is_made(cli, file, cause):
    done = cli("run", "drive", "--calibration", "front.toml", "--odometry", tum(**file), "--record", "a.mcap")
    assert (done.returncode, Path("a.mcap").exists()) == (1, False)
    assert cause in done.stderr


def test_odometry_that_cannot_be_used_is_refused(cli):
    calibrated = "--calibration", "front.toml"
    assert "needs --calibration" in cli("run", "drive", "--odometry", tum()).stderr
    assert "no odometry file gone.txt" in cli("run", "drive", *calibrated, "--odometry", "gone.txt").stderr
    assert "skyground ros" in cli("run", "/dev/video99", *calibrated, "--odometry", "/odom").stderr
    kept = cli("run", "drive", *calibrated, "--odometry", tum(), "--record", "poses.txt", "--overwrite")
    assert "replace the source" in kept.stderr
