"""Builds a recording's index from its results."""

import glob
import json
import math
import sqlite3
import uuid
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path
from statistics import fmean

from skyground.errors import InputError, OutputError
from skyground.stream.geometry.obstacles import nearest_obstacle
from skyground.stream.recording import RecordedResult, Recording
from skyground.stream.sinks.sink import drafting
from skyground.stream.timing import SECOND, Playhead
from skyground.stream.transport.health import unknown_share
from skyground.tools.finding.detections import Detection, detections
from skyground.tools.finding.index import SCHEMA, VERSION, Index, IndexedCamera, homes, is_index, signature
from skyground.tools.frame_figures import mean_confidence, segment_areas
from skyground.tools.provenance import origin_of


def build_index(path: Path, progress: Callable[[], object] = lambda: None) -> Index:
    """In the first of its homes that takes it. `progress` is called for each result."""
    with closing(sqlite3.connect(":memory:")) as database:  # so that a kill leaves no long-lived draft
        views, partial = _fill(database, path, progress)
        problems = []
        for home in homes(path):
            try:
                _save(database, home)
                return Index(home, path, views, partial)
            except (OSError, sqlite3.OperationalError) as error:
                problems.append(f"{home} ({getattr(error, 'strerror', error)})")
    raise OutputError(f"cannot write {' or '.join(problems)}; set XDG_CACHE_HOME to a folder for indices")


def _save(database: sqlite3.Connection, home: Path) -> None:
    if home.exists() and home.stat().st_size and not is_index(home):
        raise FileExistsError(0, "another program's file has that name")
    home.parent.mkdir(parents=True, exist_ok=True)
    stem = f".{home.name.removesuffix('.index.sqlite')[:64]}"
    for left in home.parent.glob(f"{glob.escape(stem)}.{'[0-9a-f]' * 8}.part"):  # by a run that was killed
        left.unlink(missing_ok=True)
    with drafting(home, home.with_name(f"{stem}.{uuid.uuid4().hex[:8]}.part")) as draft:
        draft.touch()
        with closing(sqlite3.connect(draft)) as file:
            file.execute("PRAGMA journal_mode = OFF")
            database.backup(file)


def _fill(database: sqlite3.Connection, path: Path, progress: Callable[[], object]) -> tuple[list[IndexedCamera], bool]:
    database.executescript(SCHEMA)
    cameras: dict[str, _CameraIndexer] = {}
    signed = signature(path)  # first, so that a recording that grows meanwhile is indexed again
    with Recording(path) as recording:
        for result in recording:
            if result.camera not in cameras:
                cameras[result.camera] = _CameraIndexer(database, recording, result)
            cameras[result.camera].add(result)
            progress()
        views, partial = [camera.finish() for camera in cameras.values()], recording.partial
    about = {"version": VERSION, "signature": signed, "views": [asdict(view) for view in views], "partial": partial}
    database.execute("INSERT INTO about VALUES (?)", [json.dumps(about)])
    database.commit()
    return views, partial


class _CameraIndexer:
    def __init__(self, database: sqlite3.Connection, recording: Recording, first: RecordedResult) -> None:
        drive, self._start_ns = recording.path.absolute(), 0
        with suppress(InputError):
            origin = origin_of(recording, first.camera)
            drive, self._start_ns = origin.path, round((origin.options.get("start") or 0) * SECOND)
        kinds = dict(zip(first.kind_names, first.kind_classes, strict=True))
        self._view = IndexedCamera(first.camera, str(drive), kinds, 0, False, None, None)
        self._database, self._playhead = database, Playhead(recording.rate)
        self._second = 0  # the one that is being gathered, with what its frames hold:
        self._stamps: list[int] = []
        self._pictures: list[Detection] = []  # of each whole picture, whose share is the blind one
        self._kinds: dict[tuple[str, bool], list[Detection]] = {}

    def add(self, result: RecordedResult) -> None:
        # As `Recording.select` counts: only a bag's stamps are sure to keep one origin.
        elapsed_ns = self._playhead.advance(result.stamp_ns if result.clock == "ros" else result.log_time_ns)
        if (second := (self._start_ns + elapsed_ns) // SECOND) > self._second:
            self._end_second()
            self._second, self._stamps, self._pictures, self._kinds = second, [], [], {}
        self._stamps.append(result.stamp_ns)
        areas, (metres, _) = segment_areas(result), nearest_obstacle(result)
        self._pictures.append(Detection(result.index, unknown_share(result), mean_confidence(result, areas), metres))
        for key, detection in detections(result, areas).items():
            self._kinds.setdefault(key, []).append(detection)
        view = self._view
        view.has_motion |= result.segment_moving_weights is not None
        view.has_map |= result.map is not None
        if result.things and not view.has_contact:
            view.has_contact = any(thing.time_to_contact for thing in result.things)
        if result.scan and view.range_min is None:
            view.range_min = float(result.scan.range_min)

    def finish(self) -> IndexedCamera:
        self._end_second()
        return self._view

    def _end_second(self) -> None:
        if not (frames := len(self._stamps)):
            return
        self._view.seconds += 1
        when, blindest = (self._view.camera, self._second), max(self._pictures, key=lambda each: each.share)
        row = (*when, frames, min(self._stamps), max(self._stamps), *_figures(self._pictures), blindest.share)
        self._database.execute("INSERT INTO seconds VALUES (?,?,?,?,?,?,?,?,?,?,?)", (*row, blindest.frame))
        for key, seen in self._kinds.items():
            share = sum(each.share for each in seen) / frames  # so that a flicker counts for little
            largest, soonest = max(seen, key=lambda each: each.share), _least((at.contact, at.frame) for at in seen)
            values = (*key, *when, *_figures(seen), share, largest.frame, *soonest)
            self._database.execute("INSERT INTO presences VALUES (?,?,?,?,?,?,?,?,?,?,?,?)", values)


def _figures(seen: list[Detection]) -> tuple[float | None, ...]:
    """The mean confidence and the least sure frame; the least distance and its frame."""
    _, least_sure = min((each.confidence, each.frame) for each in seen)
    return fmean(each.confidence for each in seen), least_sure, *_least((each.metres, each.frame) for each in seen)


def _least(figures: Iterable[tuple[float, int]]) -> tuple[float | None, int | None]:
    """With the first frame that has it."""
    return min((each for each in figures if each[0] < math.inf), default=(None, None))
