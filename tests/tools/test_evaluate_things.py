"""Scoring things against true boxes, and the scan against true ranges."""

from dataclasses import replace

import numpy as np
import pytest
from support.media import write_video
from support.scenes import street, thing

from skyground.errors import InputError
from skyground.stream.geometry.calibration import Calibration, FieldOfView
from skyground.stream.geometry.mounting import Mounting
from skyground.stream.geometry.scan import Scan
from skyground.stream.sources.rendered import RenderedDrive
from skyground.tools.evaluation.ranges import range_errors, score_ranges
from skyground.tools.evaluation.things import read_mot, score_things

WALKER = "".join(f"{frame},7,1,49,32,48,1,1,1\n" for frame in range(1, 5))


@pytest.fixture
def truth(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "gt.txt").write_bytes(text.encode(encoding))
        return read_mot(tmp_path / "gt.txt")

    return read


def test_a_change_of_id_costs_idf1_and_not_recall(truth):
    results = [street(index, replace(thing("person"), id=int(index > 2))) for index in range(4)]
    assert score_things(results, truth(WALKER)) == {"recall": 100, "precision": 100, "IDF1": 75}


def test_a_false_thing_counts_unless_it_is_on_an_ignored_box_or_of_an_unlabelled_kind(truth):
    results = [
        street(index, thing("person"), thing("person", left=64), thing("vehicle", left=112)) for index in range(4)
    ]
    assert score_things(results, truth(WALKER))["precision"] == 50
    assert score_things(results, truth(WALKER + "2,8,60,40,50,60,0,8,1"))["precision"] == pytest.approx(400 / 7)


@pytest.mark.parametrize(
    "text", [WALKER.replace("\n", ",,\r\n") + ",,,\r\n", WALKER.replace("1,1,1\n", "1,-1,-1,-1\n")]
)
def test_other_forms_of_the_file_read_alike(truth, text):
    found = truth(text, "utf-16")
    assert (found.frames.tolist(), found.kinds, found.boxes[0].tolist()) == (
        [0, 1, 2, 3],
        ["person"] * 4,
        [0, 48, 32, 96],
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "only numbers"), ("1;7;1,5;49;32;48", "only numbers"), ("0,7,1,49,32,48", "from 1"), (WALKER, "has 2")],
)
def test_a_wrong_file_is_refused(truth, text, cause):
    with pytest.raises(InputError, match=cause):
        score_things([street(0), street(1)], truth(text))


def test_ranges_run_from_right_to_left_and_no_answer_is_too_far():
    scan = Scan(np.radians(np.float32([-1.5, -0.5, 0.5, 1.5])), np.float32([11, np.nan, 5, 8]), 1, 40)
    camera = Calibration(FieldOfView(fov_deg=60), Mounting(height_m=1, pitch_deg=0))
    errors, phantoms = range_errors([street(0, scan=scan)], np.array([[10.0, 10, 10, 30]]), camera)
    assert errors.tolist() == pytest.approx([0.1, np.inf, -0.5])
    expected = {"median error": 50, "too far": 100 / 3, "too near": 100 / 3, "phantom": 100}
    assert score_ranges(errors, phantoms) == pytest.approx(expected)


def test_the_command_scores_a_rendered_drive(tmp_path, cli):
    drive = RenderedDrive(320, 240, rate=10, count=4)
    write_video(tmp_path / "drive.mp4", [frame.bgr for frame in drive])
    lens, bearings = drive.calibration.lens, np.radians(np.arange(-24.5, 25))
    numbers = "".join(f"{name} = {getattr(lens, name)}\n" for name in ("width", "height", "fx", "fy", "cx", "cy"))
    (tmp_path / "front.toml").write_text(numbers + "height_m = 1.6\npitch_deg = 0")
    np.savetxt(tmp_path / "true.csv", [drive.ranges(index, bearings) for index in range(4)], delimiter=",")
    done = cli("evaluate", "drive.mp4", "--ranges", "true.csv", "--calibration", "front.toml", cwd=tmp_path)
    assert float(done.stdout.partition("median error")[2].split("|")[1]) < 15
    (tmp_path / "gt.txt").write_text(WALKER)  # in the sky
    done = cli("evaluate", "drive.mp4", "--boxes", "gt.txt", cwd=tmp_path)
    assert float(done.stdout.partition("recall")[2].split("|")[1]) == 0
    assert "--calibration" in cli("evaluate", "drive.mp4", "--ranges", "true.csv", cwd=tmp_path).stderr
