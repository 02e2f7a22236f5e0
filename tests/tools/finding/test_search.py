import csv
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.samples import make_map
from support.scenes import record, street, thing

import skyground
from skyground.errors import InputError, PartialError, SettingsError
from skyground.models.kinds import SHIPPED_KINDS
from skyground.stream.geometry.local_map import OBSTACLE
from skyground.stream.recording import Recording
from skyground.tools.finding.index import stored_index
from skyground.tools.finding.indexing import build_index
from skyground.tools.finding.search import Answer, Question

RELEASED = Path(__file__).parents[2] / "released"


def eventful(index):
    match index // 10:
        case 1 | 3:
            return street(index, thing("person", 9 - index / 10), nearest=9 - index / 10)
        case 7:  # near, moving and a person, but no one thing is all three
            return street(index, thing("person", 3), thing("vehicle", 4, 0.9, 40), thing("person", 20, 0.9, 80))
        case 11:
            return street(index, thing("person", 4.5, 0.9)) if index == 114 else street(index)
        case 14:
            return street(index, covered=160 if index == 145 else 40)
        case 16 | 17:
            return street(index, ground="water", weight=100)
        case 19:
            return street(index, nearest=-np.inf)
    return street(index)


@pytest.fixture(scope="module")
def drive(tmp_path_factory):
    return record(tmp_path_factory.mktemp("drives") / "a.mcap", map(eventful, range(200)))


def spans(outcome):
    return [(row["start"], row["end"]) for row in outcome.rows]


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("--kind person", [(7, 8), (1, 4), (11, 12)]),
        ("--kind Person --within 6", [(7, 8), (11, 12), (3, 4)]),
        ("--kind person --within 6 --moving", [(11, 12)]),
        ("--kind object --within 4.2 --moving", [(7, 8)]),
        ("--kind vehicle,water", [(16, 18), (7, 8)]),
        ("--kind ground --limit 1", [(0, 20)]),
        ("--moving", [(7, 8), (11, 12)]),
        ("--within 7.5", [(19, 20), (1, 4)]),
        ("--blind", [(14, 15)]),
        ("--blind --kind road", [(14, 15)]),
        ("--blind --kind person", []),
        ("--uncertain", [(16, 18)]),
        ("--kind pavement --uncertain", []),
        ("", [(0, 20)]),
    ],
)
def test_spans_are_merged_and_the_best_comes_first(find, drive, question, expected):
    outcome = find(drive, *question.split())
    assert outcome.problem is None and spans(outcome) == expected
    assert "in 1 recording (0:20)" in outcome.stderr


def test_a_find_names_its_best_frame(find, drive):
    rows = find(drive, "--kind", "person", "--within", 6).rows
    assert [(row["frame"], round(row["nearest_m"], 1)) for row in rows] == [(70, 3), (114, 4.5), (39, 5.1)]
    assert [(row["frame"], row["blind"]) for row in find(drive, "--blind").rows] == [(145, 1)]


def test_cameras_are_apart_and_seconds_count_from_the_start_of_the_source(find, tmp_path):
    results = [
        street(n, *[thing("person")] * (n // 10 == at), camera=name)
        for n in range(20)
        for at, name in enumerate(["camera", "rear"])
    ]
    note = {"path": "/drives/a.mp4", "fingerprint": "", "options": {"start": 60}}
    rows = find(record(tmp_path / "a.mcap", results, note), "--kind", "person").rows
    assert [(row["drive"], row["camera"], row["start"]) for row in rows] == [
        ("/drives/a.mp4", "camera", 60),
        (str(tmp_path / "a.mcap"), "rear", 1),
    ]


def test_a_question_that_cannot_be_answered_is_not_answered_with_nothing(find, drive, tmp_path):
    flat = record(tmp_path / "flat.mcap", [street(0, thing("person"), scan=None, segment_moving_weights=None)])
    for arguments, words in [
        ((flat, "--within", 5), "--calibration"),
        ((drive, "--kind", "person", "--within", 0.5), "nearer than 1 m"),
        ((drive, "--contact", 2), "--contact needs"),
        ((flat, "--moving"), "--moving needs motion"),
        ((drive, "--kind", "person", "--kind", "persn"), "no kind 'persn'; it has sky, road"),
        ((drive, "--kind", "water", "--within", 5), "the things are person, vehicle, other"),
        ((tmp_path / "gone",), "no such file"),
        ((Path(__file__).parent,), "holds no Skyground recording"),
    ]:
        outcome = find(*arguments)
        assert isinstance(outcome.problem, InputError) and words in str(outcome.problem) and not outcome.stdout
    assert "more than 0" in str(find(drive, "--within", "nan").problem)

    outcome = find(drive, flat, "--kind", "person", "--within", 4)
    assert (
        spans(outcome) == [(7, 8)] and isinstance(outcome.problem, PartialError) and str(flat) in str(outcome.problem)
    )


@pytest.mark.parametrize("name", ["recording-1.mcap", "format-1.mcap", "format-1-ros.mcap"])
def test_a_released_recording_answers_by_class(find, tmp_path, name):
    path = shutil.copy(RELEASED / name, tmp_path)
    best = find(tmp_path, "--kind", "ground").rows[0]
    with Recording(path) as recording:
        shares = {each.index: (each.labels == 1).mean() for each in recording if each.camera == best["camera"]}
    assert min(shares.values()) - 0.02 < best["share"] < shares[best["frame"]] + 0.02
    assert "no kind 'person'" in str(find(path, "--kind", "person").problem)


def test_an_index_lasts_through_a_copy_and_is_built_again_when_it_is_wrong(find, tmp_path):
    path = record(tmp_path / "one" / "a.mcap", [street(0)])
    assert find(path, "--kind", "person").rows == []
    shutil.copytree(path.parent, tmp_path / "two", copy_function=shutil.copy)
    assert stored_index(tmp_path / "two" / "a.mcap")
    record(path, [street(0, thing("person"))])
    assert spans(find(path, "--kind", "person")) == [(0, 1)]
    assert len(find(*path.parent.iterdir(), "--kind", "person").rows) == 1
    os.truncate(stored_index(path).path, 200)
    assert spans(find(path, "--kind", "person")) == [(0, 1)]
    with closing(sqlite3.connect(stored_index(path).path)) as database:
        assert database.execute("SELECT count(*) FROM presences WHERE kind = 'person'").fetchone() == (1,)


def test_an_index_goes_to_the_cache_if_its_place_is_read_only_or_taken(find, tmp_path, monkeypatch):
    taken, locked = (record(tmp_path / name / "a.mcap", [street(0)]) for name in ("taken", "locked"))
    (own := taken.with_suffix(".index.sqlite")).write_text("mine")
    touch = Path.touch

    def refuse(path):  # root may write anywhere, whatever the folder's mode
        if path.parent == locked.parent:
            raise OSError(30, "Read-only file system")
        touch(path)

    monkeypatch.setattr(Path, "touch", refuse)
    assert len(find(tmp_path, taken, "--kind", "road").rows) == 2
    assert own.read_text() == "mine" and list(locked.parent.iterdir()) == [locked]
    assert all(stored_index(path).path.is_relative_to(os.environ["XDG_CACHE_HOME"]) for path in (taken, locked))


def test_damage_is_told_and_the_rest_is_searched(find, drive, tmp_path):
    (tmp_path / "cut.mcap").write_bytes(drive.read_bytes()[: drive.stat().st_size // 2])
    (tmp_path / "stub.mcap").write_bytes(drive.read_bytes()[:250])
    (tmp_path / "bag.mcap").write_bytes(b"not ours")
    outcome = find(tmp_path, "--kind", "person")
    assert (1, 4) in spans(outcome) and "frames are missing from 1" in outcome.stderr
    assert isinstance(outcome.problem, PartialError) and "stub.mcap" in str(outcome.problem)


def test_names_stay_text(find, tmp_path):
    kinds = {**SHIPPED_KINDS, "o'clock cone": 4}
    results = [street(0, thing("o'clock cone"), kinds=kinds, camera="=1+1")]
    path = record(tmp_path / "a?#%41\x1b[2J\udce9.mcap", results)
    (row,) = csv.DictReader(find(path, "--kind", "o'clock cone", form="csv").stdout.splitlines())
    assert row["camera"] == "'=1+1"
    assert r"a?#%41\x1b[2J\udce9.mcap" in find(path, "--kind", "road", form="table").stdout
    assert find(path).rows[0]["recording"] == str(path)


def test_a_search_loads_no_video_library(find, drive):
    find(drive)
    program = "import sys; from skyground.tools.cli import build_app; words = sys.argv[1:];"
    program += (
        "build_app(words)(words, standalone_mode=False); sys.exit(len({'av', 'cv2', 'numba'} & set(sys.modules)))"
    )
    assert (
        subprocess.run([sys.executable, "-c", program, "find", drive, "--blind"], capture_output=True).returncode == 0
    )


def test_within_takes_a_things_own_position_and_an_obstacles_place_on_the_map(find, tmp_path):
    near, passed = replace(thing("person", 0.5), time_to_contact=np.inf), make_map((OBSTACLE, -1, 1, 2, 3))
    path = record(tmp_path / "a.mcap", [street(n, *[near] * (n == 30), nearest=-np.inf, map=passed) for n in range(40)])
    assert spans(find(path, "--kind", "person", "--within", 0.6)) == [(3, 4)]
    assert [find(path, "--within", 2).rows, find(path, "--within", 3).rows[0]["nearest_m"]] == [[], 2.0506]


def test_contact_finds_the_soonest_first_from_python_as_from_the_command(find, tmp_path):
    times = {12: ("vehicle", 2.5), 13: ("vehicle", 2.75), 40: ("person", 1.5), 70: ("person", np.inf), 90: ("other", 4)}
    things = {n: [replace(thing(kind), time_to_contact=seconds)] for n, (kind, seconds) in times.items()}
    path = record(tmp_path / "a.mcap", [street(n, *things.get(n, ()), scan=None) for n in range(100)])
    report = skyground.find(str(path), contact=3)
    assert [(row["frame"], row["contact_s"]) for row in report.finds] == [(40, 1.5), (12, 2.5)]
    assert (report.finds, report.problems) == (find(path, "--contact", 3).rows, [])
    assert [row["start"] for row in skyground.find([path], kind="vehicle", contact=3).finds] == [1]
    assert "1.5 s" in find(path, "--contact", 3, form="table").stdout
    assert skyground.find(record(tmp_path / "empty.mcap", [street(0)]), contact=3).finds == []
    for wrong in {"contact": 0}, {"limit": 0}, {"frames": 5}, {"export": tmp_path / "out", "export_format": "voc"}:
        with pytest.raises(SettingsError, match=[*wrong][-1]):
            skyground.find(path, **wrong)


def test_a_released_index_answers_as_it_is(find, tmp_path):
    path, index = (Path(shutil.copy(RELEASED / f"recording-2.{end}", tmp_path)) for end in ("mcap", "index.sqlite"))
    assert find(path, "--kind", "vehicle", "--within", 50).rows
    assert "--contact needs" in str(find(path, "--contact", 5).problem)
    assert index.read_bytes() == (RELEASED / index.name).read_bytes()


def test_loose_pixels_of_a_person_are_no_find(tmp_path):
    boxed = street(25, thing("person"))
    loose = replace(boxed, index=0, stamp_ns=0, things=(), segment_things=0 * boxed.segment_things)
    recording = record(tmp_path / "drive.mcap", [loose, boxed])
    assert [each.start for each in Answer(Question(["person"]), [build_index(recording)], []).finds()] == [2]


def test_the_draft_of_a_killed_index_goes_and_no_other_file(find, tmp_path):
    record(tmp_path / "a[1].mcap", [street(0)])
    for name in (".a[1].0123abcd.part", ".a[1].download.part"):
        (tmp_path / name).touch()
    find(tmp_path)
    assert [path.name for path in tmp_path.glob(".*")] == [".a[1].download.part"]
