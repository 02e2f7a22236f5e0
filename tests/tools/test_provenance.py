import shutil

import cv2
import numpy as np
import pytest
from support.bags import raw, write_bag
from support.media import write_video
from support.samples import make_result, pictures

from skyground.errors import InputError
from skyground.stream.recording import Recording
from skyground.stream.sinks.recorder import Recorder
from skyground.stream.sources.recorded import open_recorded
from skyground.tools.provenance import SourceFrames, SourceReference, origin_of, source_note

GROUPS = {"g": "8", "bf": "2", "sc_threshold": "0"}


def write_folder(path, count=30):
    path.mkdir(parents=True)
    for index, picture in enumerate(pictures()[:count]):
        cv2.imwrite(path / f"p{index}.bmp", picture)
    return path


def write_joined(path, **muxing):
    """Its stamps start again halfway."""
    halves = [write_video(path, pictures()[at : at + 15], options=GROUPS, muxing=muxing).read_bytes() for at in (0, 15)]
    path.write_bytes(b"".join(halves))
    return path


def result_of(frame):
    height, width = frame.bgr.shape[:2]
    return frame.annotate(make_result(stamp_ns=frame.stamp_ns, width=width, height=height))


@pytest.mark.parametrize(
    ("write", "options"),
    [
        (lambda at: write_video(at / "a.mp4", pictures(), options=GROUPS), {"rotate": 90, "start": 0.3, "stride": 2}),
        (lambda at: write_video(at / "a.mkv", pictures(), options={**GROUPS, "x264-params": "open-gop=1"}), {}),
        (lambda at: write_video(at / "a.mp4", pictures(), options={"g": "8", "intra-refresh": "1"}), {}),
        (lambda at: write_joined(at / "a.ts"), {}),
        (lambda at: write_joined(at / "a.mkv"), {}),
        (lambda at: write_joined(at / "a.mp4", movflags="frag_keyframe+empty_moov"), {}),
        (lambda at: write_folder(at / "a"), {"fps": 5}),
        (
            lambda at: write_bag(at / "a.bag", {"/a": [*map(raw, pictures())], "/b": [*map(raw, pictures()[::-1])]}),
            {"topic": "/b"},
        ),
    ],
    ids=["mp4", "open groups", "intra refresh", "joined ts", "joined mkv", "joined mp4", "pictures", "bag"],
)
def test_frames_come_back_exactly_and_in_any_order(tmp_path, write, options):
    path = write(tmp_path)
    with open_recorded(path, **options) as source:
        frames = list(source)
    with SourceFrames(SourceReference.from_note(source_note(path, **options))) as footage:
        for frame in [*frames, *frames[::-3], frames[-1], frames[-1], frames[0]]:
            again = footage.frame(result_of(frame))
            assert (again.name, again.elapsed_ns, again.transform) == (frame.name, frame.elapsed_ns, frame.transform)
            assert np.array_equal(again.bgr, frame.bgr)
        with pytest.raises(InputError, match="no frame 99"):
            footage.frame(make_result(99, stamp_ns=99 * 10**8, width=160, height=128))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_late_frame_of_a_video_is_reached_without_the_early_ones(tmp_path, monkeypatch, name):
    path = write_video(tmp_path / name, pictures(), options=GROUPS)
    with open_recorded(path) as source:
        frames = list(source)
    monkeypatch.delattr(SourceFrames, "_counted")
    with SourceFrames(SourceReference.from_note(source_note(path))) as footage:
        assert all(np.array_equal(footage.frame(result_of(frame)).bgr, frame.bgr) for frame in frames[::-1])


def test_a_source_that_moved_or_changed_is_named_and_a_new_place_is_checked(tmp_path):
    path = write_folder(tmp_path / "old" / "day" / "drive", 3)
    origin = SourceReference.from_note(source_note(path))
    (path / "notes.txt").touch()
    assert origin.locate() == path

    moved = shutil.copytree(tmp_path / "old", tmp_path / "new", copy_function=shutil.copy)
    cv2.imwrite(path / "p1.bmp", pictures()[9])  # of the same size
    with pytest.raises(InputError, match=f"{path} has changed"):
        origin.locate()
    other = (tmp_path / "old").rename(tmp_path / "other")
    with pytest.raises(InputError, match=f"{path} is gone.*`source`"):
        origin.locate()
    with pytest.raises(InputError, match=f"{other}/day/drive is not the {path}"):
        origin.locate([other])
    assert origin.locate([other, moved]) == moved / "day" / "drive"
    renamed = (moved / "day" / "drive").rename(tmp_path / "renamed")
    assert origin.locate([renamed]) == renamed


def test_a_released_batch_names_its_source_by_name_and_a_released_run_names_none(tmp_path, caplog):
    path = write_video(tmp_path / "a.mp4", pictures()[:2])
    job = {"source": "0123456789abcdef", "ros": False, "topic": None, "fps": None, "stride": 1, "rotate": 180}
    for name, notes in {"batch": {"job": job, "summary": {"drive": str(path)}}, "run": {}}.items():
        with Recorder(tmp_path / f"{name}.mcap", settings={}, model="") as recorder:
            recorder.notes = notes
            recorder.write(make_result(), None)
    with Recording(tmp_path / "run.mcap") as recording, pytest.raises(InputError, match="names no source"):
        origin_of(recording, "camera")
    with Recording(tmp_path / "batch.mcap") as recording:
        origin = origin_of(recording, "camera")
    with SourceFrames(origin) as footage, open_recorded(path, rotate=180) as source:
        assert all(np.array_equal(footage.frame(result_of(frame)).bgr, frame.bgr) for frame in source)
    assert "known only by its name" in caplog.text
    path.rename(tmp_path / "b.mp4")
    with pytest.raises(InputError, match="is not the"):
        origin.locate([tmp_path / "b.mp4"])
