"""The parts of `batch` that need no cluster."""

import csv
import io
import os
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
from support.media import made_up_result, numbered, write_video
from support.samples import full_result

from skyground.stream.geometry.obstacles import nearest_obstacle
from skyground.stream.sinks.recorder import Recorder
from skyground.tools.batch.drives import Drive, find_drives
from skyground.tools.batch.job import Job
from skyground.tools.batch.summary import DriveSummary, write_drive_table
from skyground.tools.training.trees.clips import find_clips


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


def test_batch_and_clips_take_the_same_videos_and_say_what_they_passed_over(tmp_path, caplog):
    video = write_video(tmp_path / "a.mp4", numbered(2))
    others = [tmp_path / name for name in ("b.360", "c.insv", "d.mpeg", "e.MTS")]
    for path in (*others, tmp_path / "a.lrv", tmp_path / "b.LRV", tmp_path / "a.gpx"):
        path.write_bytes(video.read_bytes())
    for find in (find_clips, lambda paths: [drive.path for drive in find_drives(paths, tmp_path / "out")]):
        caplog.clear()
        with caplog.at_level("INFO"):
            assert find([tmp_path]) == [video, *others]
        assert ".lrv (2), .gpx (1)." in caplog.text


def test_a_drive_is_another_when_its_pictures_or_times_are_written(tmp_path):
    job, terms = Job(tmp_path, {}, {}, False, "", {}), []
    for name, date in [("1.png", 5), ("notes.txt", 5), ("2.png", 5), ("timestamps.txt", 5), ("1.png", 4)]:
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (date, date))
        terms.append(job._terms(Drive(tmp_path)))
    assert terms[0] == terms[1] != terms[2] != terms[3] != terms[4]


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
    known = [result.kind_confidence[result.labels != 255] for result in results]
    assert abs(whole["confidence"] - np.mean([each.mean() if each.size else 1 for each in known])) < 1e-4
    assert (whole["frames"], whole["seconds"], whole["least_certain_1"]) == (50, 5, 3)
    assert 1 not in (whole["least_certain_2"], whole["least_certain_3"])
    rows = list(csv.DictReader(table.getvalue().splitlines()))
    assert [(row["second"], row["first_frame"]) for row in rows] == [(str(n), str(n * 10)) for n in range(5)]


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    names = ["=1+1.mp4", "+a", "-a", "@a", "\t=a", 'été, "x"\n=1.mp4']
    write_drive_table(tmp_path / "a.csv", [{"drive": name, "least_certain_1": -2} for name in names])
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["drive"] for row in rows] == [*(f"'{name}" for name in names[:4]), "'\\t=a", 'été, "x"\\n=1.mp4']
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
    assert abs(whole["nearest_m"] - min(nearest_obstacle(result)[0] for result in results)) < 0.01
    assert (whole["frames"], whole["things"]) == (4, 3)
    figures = "frames,sky,ground,solid,porous,object,unknown,confidence"
    assert table.getvalue().startswith(f"second,first_frame,{figures},moving,things,nearest_m,kind_sky,kind_@road,")

    write_drive_table(tmp_path / "a.csv", [{"drive": "released", "frames": 9}, {"drive": "new", **whole}])
    header, released, _ = (tmp_path / "a.csv").read_text("utf-8-sig").splitlines()
    assert header.startswith(f"drive,status,recording,seconds,{figures},least_certain_1,")
    assert ",least_certain_3,problem,moving," in header and header.endswith("kind_vélo")
    assert released.rstrip(",") == "released,,,,9"
