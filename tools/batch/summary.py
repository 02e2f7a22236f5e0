"""Tables that lead to the footage worth correcting."""

import csv
import heapq
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from skyground.models.classes import CLASS_NAMES
from skyground.stream.frame import Frame
from skyground.stream.result import Result
from skyground.stream.sinks.sink import Sink, drafting, writing
from skyground.stream.timing import SECOND
from skyground.tools.cells import as_text
from skyground.tools.finding.reading import Reading

_FIGURES = ["frames", *CLASS_NAMES, "unknown", "confidence"]
_MOMENTS = [f"least_certain_{rank}" for rank in (1, 2, 3)]
_OBSTACLES = ["moving", "things", "nearest_m"]
_KIND = "kind_"  # before a kind's name, which then is never another column's, nor a formula
_SECOND_COLUMNS = ["second", "first_frame", *_FIGURES, *_OBSTACLES]
DRIVE_COLUMNS = ["drive", "status", "recording", "seconds", *_FIGURES, *_MOMENTS, "problem", *_OBSTACLES]


class _Totals:
    def __init__(self, kinds: Sequence[str]) -> None:
        self.frames = 0
        self._columns = [*_FIGURES[1:], "moving", *kinds]
        self._sums = np.zeros(len(self._columns))
        self._things: set[int] = set()
        self._nearest = math.inf

    def add(self, reading: Reading, result: Result) -> None:
        self.frames += 1
        self._sums += [*reading.class_shares, reading.class_confidence, reading.moving, *reading.kind_shares]
        self._things.update(thing.id for thing in result.things)
        self._nearest = min(self._nearest, reading.metres)

    def figures(self) -> dict[str, float]:
        means = dict(zip(self._columns, (self._sums / self.frames).round(4).tolist(), strict=True))
        nearest = {"nearest_m": round(self._nearest, 2)} if self._nearest < math.inf else {}
        return {"frames": self.frames, **means, "things": len(self._things), **nearest}


class DriveSummary(Sink):
    """Writes a row for each second of a drive as it goes, and sums up the whole."""

    def __init__(self, file: TextIO, kinds: Iterable[str] = CLASS_NAMES) -> None:
        self._kinds = [_KIND + name for name in kinds]
        self._table = csv.DictWriter(file, [*_SECOND_COLUMNS, *self._kinds])
        self._table.writeheader()
        self._whole, self._current = _Totals(self._kinds), _Totals(self._kinds)
        self._second = self._first_frame = self._seconds = 0
        self._least_certain: list[tuple[float, int]] = []

    def write(self, result: Result, frame: Frame | None) -> None:
        assert frame is not None
        second = frame.elapsed_ns // SECOND
        if second != self._second:
            self._end_second()
        if not self._current.frames:
            self._second, self._first_frame = second, result.index
        reading = Reading(result)
        self._whole.add(reading, result)
        self._current.add(reading, result)

    def close(self) -> None:
        self._end_second()

    def totals(self) -> dict[str, float]:
        """Of the whole drive, once it is closed."""
        moments = dict(zip(_MOMENTS, (second for _, second in self._least_certain), strict=False))
        return {"seconds": self._seconds, **self._whole.figures(), **moments}

    def _end_second(self) -> None:
        if not self._current.frames:
            return
        figures = self._current.figures()
        self._table.writerow({"second": self._second, "first_frame": self._first_frame, **figures})
        if figures["unknown"] < 0.5:  # a covered lens is uncertain, but there is nothing in it to correct
            candidates = [*self._least_certain, (figures["confidence"], self._second)]
            self._least_certain = heapq.nsmallest(len(_MOMENTS), candidates)
        self._seconds += 1
        self._current = _Totals(self._kinds)


def write_drive_table(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """A drive's cell is empty for a kind that its model lacks."""
    columns = dict.fromkeys([*DRIVE_COLUMNS, *(column for row in rows for column in row)])
    with (
        writing(path),
        drafting(path, path.with_name(f".{path.name}.part")) as draft,
        # Without the byte-order mark, Excel garbles accents.
        draft.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file,
    ):
        table = csv.DictWriter(file, list(columns))
        table.writeheader()
        table.writerows({column: as_text(value) for column, value in row.items()} for row in rows)


def failed_rows(path: Path) -> list[dict[str, str]]:
    """A drive that failed has no recording, so the table alone remembers it."""
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["status"] == "failed"]
    return [{column: row.get(column) or "" for column in ("drive", "status", "problem")} for row in rows]


def is_drive_table(path: Path) -> bool:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(22) == "drive,status,recording"
