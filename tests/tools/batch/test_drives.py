"""The parts of `batch` that need no cluster."""

import csv
import io
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
from support.media import made_up_result
from support.samples import full_result

from skyground.stream.sinks.recorder import Recorder
from skyground.tools.batch.drives import find_drives
from skyground.tools.batch.summary import DriveSummary, write_drive_table
from skyground.tools.provenance import date_fingerprint


def test_drives_are_found_once_among_everything_else(tmp_path):
    drives = ["a/drive.mp4", "b/drive.MOV", "b/old.bag", "bare/x_0.mcap", "bare/x_1.mcap"]
    folders = ["kitti/data/1.png", "kitti/data/2.png", "ros/metadata.yaml", "ros/r_0.db3", "cut/cut_0.mcap"]
    strays = ["a/drive.jpg", "a/._drive.mp4", "a/notes.txt", "kitti/map.png", "out/x.mp4", ".trash/y.mp4"]
    for name in drives + folders + strays:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    with Recorder(tmp_path / "a" / "labels.mcap", settings={}, model="") as recorder:
        recorder.write(made_up_result(0), None)
    found = find_drives([tmp_path, tmp_path / "a" / "drive.mp4", tmp_path / "gone"], tmp_path / "out")
    paths = sorted(str(drive.path.relative_to(tmp_path.resolve())) for drive in found)
    assert paths == sorted([*drives, "kitti/data", "ros", "cut", "gone"])
    assert len({drive.name for drive in found}) == len(found)


def test_a_fingerprint_follows_a_folders_pictures_and_times_only(tmp_path):
    prints = []
    for name in ("1.png", "notes.txt", "2.png", "timestamps.txt"):
        (tmp_path / name).touch()
        prints.append(date_fingerprint(tmp_path))
    assert prints[0] == prints[1] != prints[2] != prints[3]


def test_the_summary_agrees_with_the_pixels_and_finds_the_doubtful_seconds():
    results = [made_up_result(index) for index in range(50)]
    for second, weights in [(3, 1), (1, 0)]:  # flat posteriors, and a covered lens
        for index in range(second * 10, second * 10 + 10):
            results[index] = replace(results[index], segment_weights=np.full((6, 5), weights, np.uint8))
    with DriveSummary(table := io.StringIO()) as summary:
        for result in results:
            summary.write(result, Mock(elapsed_ns=result.stamp_ns - results[0].stamp_ns))
    whole = summary.totals()

    labels = np.array([result.labels for result in results])
    for name, class_id in {"sky": 0, "ground": 1, "solid": 2, "porous": 3, "object": 4, "unknown": 255}.items():
        assert abs(whole[name] - (labels == class_id).mean()) < 1e-4
    assert abs(whole["confidence"] - np.mean([result.posteriors.max(axis=2) for result in results])) < 1e-4
    assert (whole["frames"], whole["seconds"], whole["least_certain_1"]) == (50, 5, 3)
    assert 1 not in (whole["least_certain_2"], whole["least_certain_3"])
    rows = list(csv.DictReader(table.getvalue().splitlines()))
    assert [(row["second"], row["first_frame"]) for row in rows] == [(str(n), str(n * 10)) for n in range(5)]


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    names = ["=1+1.mp4", "+a", "-a", "@a", "\t=a", 'été, "x"\n=1.mp4']
    write_drive_table(tmp_path / "a.csv", [{"drive": name, "least_certain_1": -2} for name in names])
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["drive"] for row in rows] == [f"'{name}" for name in names[:5]] + names[5:]
    assert rows[0]["least_certain_1"] == "-2"


def test_kinds_motion_things_and_ranges_follow_the_released_columns(tmp_path):
    kinds = {"sky": 0, "@road": 1, "frames": 1, "wall": 2, "bush": 3, "vélo": 4}
    results = [full_result(index, kinds=kinds) for index in range(4)]
    results = [replace(each, scan=replace(each.scan, ranges=np.abs(each.scan.ranges))) for each in results]
    with DriveSummary(table := io.StringIO(), kinds) as summary:
        for result in results:
            summary.write(result, Mock(elapsed_ns=result.stamp_ns))
    whole = summary.totals()
    for kind, name in enumerate(kinds):
        assert abs(whole[f"kind_{name}"] - np.mean([result.kinds == kind for result in results])) < 0.01
    assert abs(whole["moving"] - np.mean([result.moving > 0.5 for result in results])) < 0.01
    assert abs(whole["nearest_m"] - np.nanmin([result.scan.ranges for result in results])) < 0.01
    assert (whole["frames"], whole["things"]) == (4, 3)
    figures = "frames,sky,ground,solid,porous,object,unknown,confidence"
    assert table.getvalue().startswith(f"second,first_frame,{figures},moving,things,nearest_m,kind_sky,kind_@road,")

    write_drive_table(tmp_path / "a.csv", [{"drive": "released", "frames": 9}, {"drive": "new", **whole}])
    header, released, _ = (tmp_path / "a.csv").read_text("utf-8-sig").splitlines()
    assert header.startswith(f"drive,status,recording,seconds,{figures},least_certain_1,")
    assert ",least_certain_3,problem,moving," in header and header.endswith("kind_vélo")
    assert released.rstrip(",") == "released,,,,9"
