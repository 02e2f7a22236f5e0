"""Builds a recording's index from its results."""

import glob
import json
import math
import sqlite3
import uuid
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path

from skyground.errors import InputError, OutputError
from skyground.stream.recording import RecordedResult, Recording
from skyground.stream.sinks.sink import drafting
from skyground.stream.timing import SECOND, Playhead
from skyground.tools.finding.frame_statistics import FrameStatistics
from skyground.tools.finding.index import SCHEMA, VERSION, Index, IndexedCamera, homes, is_index, signature
from skyground.tools.finding.summary import Summary, Totals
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


def _fill(
    database: sqlite3.Connection, path: Path, progress: Callable[[], object]
) -> tuple[tuple[IndexedCamera, ...], bool]:
    database.executescript(SCHEMA)
    cameras: dict[str, _CameraIndexer] = {}
    signed = signature(path)  # first, so that a recording that grows meanwhile is indexed again
    with Recording(path) as recording:
        for result in recording:
            if result.camera not in cameras:
                cameras[result.camera] = _CameraIndexer(database, recording, result)
            cameras[result.camera].add(result)
            progress()
        views, partial = tuple(camera.finish() for camera in cameras.values()), recording.partial
    about = {"version": VERSION, "signature": signed, "views": [asdict(view) for view in views], "partial": partial}
    database.execute("INSERT INTO about VALUES (?)", [json.dumps(about)])
    database.commit()
    return views, partial


class _CameraIndexer:
    def __init__(self, database: sqlite3.Connection, recording: Recording, first: RecordedResult) -> None:
        self._database, self._name = database, first.camera
        self._kinds = dict(zip(first.kind_names, first.kind_classes, strict=True))
        self._drive, self._start_ns = recording.path.absolute(), 0
        with suppress(InputError):
            origin = origin_of(recording, first.camera)
            self._drive, self._start_ns = origin.path, round((origin.options.get("start") or 0) * SECOND)
        self._playhead = Playhead(recording.rate)
        self._summary: Summary | None = None
        self._seconds, self._has_motion = 0, False
        self._range_min: float | None = None
        self._has_contact: bool | None = None

    def add(self, result: RecordedResult) -> None:
        # As `Recording.select` counts: only a bag's stamps are sure to keep one origin.
        elapsed_ns = self._playhead.advance(result.stamp_ns if result.clock == "ros" else result.log_time_ns)
        second, frame = max((self._start_ns + elapsed_ns) // SECOND, 0), FrameStatistics(result)
        if self._summary is None or second > self._summary.second:
            self._end_second()
            self._summary = Summary(second, frame)
        self._summary.add(frame)
        self._has_motion |= result.segment_moving_weights is not None
        if result.things and not self._has_contact:
            self._has_contact = any(thing.time_to_contact for thing in result.things)
        if result.scan and self._range_min is None:
            self._range_min = float(result.scan.range_min)

    def finish(self) -> IndexedCamera:
        self._end_second()
        return IndexedCamera(
            self._name,
            str(self._drive),
            self._kinds,
            self._seconds,
            self._has_motion,
            self._range_min,
            self._has_contact,
        )

    def _end_second(self) -> None:
        if (summary := self._summary) is None:
            return
        self._seconds += 1
        when, picture = (self._name, summary.second), summary.picture
        row = (*when, picture.frames, *summary.stamps_ns, *_figures(picture), *picture.largest)
        self._database.execute("INSERT INTO seconds VALUES (?,?,?,?,?,?,?,?,?,?,?)", row)
        for key, kind in summary.kinds.items():
            share = kind.share_sum / picture.frames  # so that a flicker counts for little
            values = (*key, *when, *_figures(kind), share, kind.largest[1], *_if_any(kind.soonest))
            self._database.execute("INSERT INTO presences VALUES (?,?,?,?,?,?,?,?,?,?,?,?)", values)


def _figures(totals: Totals) -> tuple[float | None, ...]:
    """The mean confidence and the least sure frame; the least distance and its frame."""
    return totals.confidence, totals.least_sure[1], *_if_any(totals.nearest)


def _if_any(least: tuple[float, int]) -> tuple[float | None, int | None]:
    return least if least[0] < math.inf else (None, None)
