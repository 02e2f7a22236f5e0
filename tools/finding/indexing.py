"""Builds a recording's index from its results."""

import json
import math
import sqlite3
import uuid
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from skyground.errors import InputError, OutputError
from skyground.stream.recording import RecordedResult, Recording
from skyground.stream.sinks.sink import drafting
from skyground.stream.timing import SECOND, Playhead
from skyground.tools.finding.index import SCHEMA, VERSION, Index, View, homes, is_index, signature
from skyground.tools.finding.reading import Presence, Reading
from skyground.tools.provenance import origin_of


def build_index(path: Path, progress: Callable[[], object] = lambda: None) -> Index:
    """In the first of its homes that takes it. `progress` is called for each result."""
    problems = []
    for home in homes(path):
        try:
            if home.exists() and home.stat().st_size and not is_index(home):
                raise FileExistsError(0, "another program's file has that name")
            home.parent.mkdir(parents=True, exist_ok=True)
            draft = home.with_name(f".{path.stem[:64]}.{uuid.uuid4().hex[:8]}.part")
            draft.touch()
            with drafting(home, draft), closing(sqlite3.connect(draft)) as database:
                index = Index(home, path, *_fill(database, path, progress))
        except (OSError, sqlite3.OperationalError) as error:
            problems.append(f"{home} ({getattr(error, 'strerror', error)})")
        else:
            return index
    raise OutputError(f"cannot write {' or '.join(problems)}; set XDG_CACHE_HOME to a folder for indices")


def _fill(database: sqlite3.Connection, path: Path, progress: Callable[[], object]) -> tuple[tuple[View, ...], bool]:
    database.executescript(f"PRAGMA journal_mode = OFF; {SCHEMA} BEGIN;")
    cameras: dict[str, _Camera] = {}
    signed = signature(path)  # first, so that a recording that grows meanwhile is indexed again
    with Recording(path) as recording:
        for result in recording:
            if result.camera not in cameras:
                cameras[result.camera] = _Camera(database, recording, result)
            cameras[result.camera].add(result)
            progress()
        views, partial = tuple(camera.finish() for camera in cameras.values()), recording.partial
    about = {"version": VERSION, "signature": signed, "views": [asdict(view) for view in views], "partial": partial}
    database.execute("INSERT INTO about VALUES (?)", [json.dumps(about)])
    database.commit()
    return views, partial


@dataclass
class _Second:
    """What each of its frames showed, by the frame's index."""

    stamps: list[int] = field(default_factory=list)
    pictures: list[tuple[int, Presence]] = field(default_factory=list)  # whose share is the blind one
    presences: dict[tuple[str, bool], list[tuple[int, Presence]]] = field(default_factory=dict)


class _Camera:
    def __init__(self, database: sqlite3.Connection, recording: Recording, first: RecordedResult) -> None:
        self._database, self._name = database, first.camera
        self._kinds = dict(zip(first.kind_names, first.kind_classes, strict=True))
        self._drive, self._start_ns = recording.path.absolute(), 0
        with suppress(InputError):
            origin = origin_of(recording, first.camera)
            self._drive, self._start_ns = origin.path, round((origin.options.get("start") or 0) * SECOND)
        self._playhead = Playhead(recording.rate)
        self._number, self._second = 0, _Second()
        self._seconds, self._has_motion = 0, False
        self._range_min: float | None = None

    def add(self, result: RecordedResult) -> None:
        # As `Recording.select` counts: only a bag's stamps are sure to keep one origin.
        elapsed_ns = self._playhead.advance(result.stamp_ns if result.clock == "ros" else result.log_time_ns)
        if (number := (self._start_ns + elapsed_ns) // SECOND) > self._number:
            self._end_second()
            self._number = number
        reading, second = Reading(result), self._second
        second.stamps.append(result.stamp_ns)
        second.pictures.append((result.index, Presence(reading.blind, reading.kind_confidence, reading.metres)))
        for key, presence in reading.presences().items():
            second.presences.setdefault(key, []).append((result.index, presence))
        self._has_motion |= result.segment_moving_weights is not None
        if result.scan and self._range_min is None:
            self._range_min = float(result.scan.range_min)

    def finish(self) -> View:
        self._end_second()
        return View(self._name, str(self._drive), self._kinds, self._seconds, self._has_motion, self._range_min)

    def _end_second(self) -> None:
        second, self._second = self._second, _Second()
        if not (frames := len(second.stamps)):
            return
        self._seconds += 1
        blindest, worst = max(second.pictures, key=lambda seen: seen[1].share)
        when = self._name, self._number
        row = (*when, frames, min(second.stamps), max(second.stamps), *_figures(second.pictures), worst.share, blindest)
        self._database.execute("INSERT INTO seconds VALUES (?,?,?,?,?,?,?,?,?,?,?)", row)
        for key, seen in second.presences.items():
            share = sum(presence.share for _, presence in seen) / frames  # so that a flicker counts for little
            largest = max(seen, key=lambda each: each[1].share)[0]
            values = (*key, *when, *_figures(seen), share, largest)
            self._database.execute("INSERT INTO presences VALUES (?,?,?,?,?,?,?,?,?,?)", values)


def _figures(seen: list[tuple[int, Presence]]) -> tuple[float, int, float | None, int | None]:
    """The mean confidence and the least sure frame; the least distance and its frame."""
    confidence = sum(presence.confidence for _, presence in seen) / len(seen)
    least_sure = min(seen, key=lambda each: each[1].confidence)[0]
    frame, nearest = min(seen, key=lambda each: each[1].metres)
    return (
        (confidence, least_sure, nearest.metres, frame)
        if nearest.metres < math.inf
        else (confidence, least_sure, None, None)
    )
