"""Tables that lead to the footage worth correcting."""

import csv
import heapq
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from skyground.arrays import F64
from skyground.models.classes import CLASS_COUNT, CLASS_NAMES
from skyground.stream.frame import Frame
from skyground.stream.result import Result
from skyground.stream.sinks.sink import Sink, drafting, writing
from skyground.stream.timing import SECOND

_FIGURES = ["frames", *CLASS_NAMES, "unknown", "confidence"]
_MOMENTS = [f"least_certain_{rank}" for rank in (1, 2, 3)]
_SECOND_COLUMNS = ["second", "first_frame", *_FIGURES]
DRIVE_COLUMNS = ["drive", "status", "recording", "seconds", *_FIGURES, *_MOMENTS, "problem"]


@dataclass
class _Totals:
    frames: int = 0
    shares: F64 = field(default_factory=lambda: np.zeros(CLASS_COUNT + 1))  # the last is unknown
    confidence: float = 0.0

    def add(self, shares: F64, confidence: float) -> None:
        self.frames += 1
        self.shares += shares
        self.confidence += confidence

    def figures(self) -> dict[str, float]:
        means = np.append(self.shares, self.confidence) / self.frames
        return dict(zip(_FIGURES, [self.frames, *means.round(4).tolist()], strict=True))


class DriveSummary(Sink):
    """Writes a row for each second of a drive as it goes, and sums up the whole."""

    def __init__(self, file: TextIO) -> None:
        self._table = csv.DictWriter(file, _SECOND_COLUMNS)
        self._table.writeheader()
        self._whole, self._current = _Totals(), _Totals()
        self._second = self._first_frame = self._seconds = 0
        self._least_certain: list[tuple[float, int]] = []

    def write(self, result: Result, frame: Frame | None) -> None:
        assert frame is not None
        second = frame.elapsed_ns // SECOND
        if second != self._second:
            self._end_second()
        if not self._current.frames:
            self._second, self._first_frame = second, result.index
        areas = np.bincount(result.segment_map.ravel(), minlength=len(result.segment_ids)) / result.segment_map.size
        classes = np.minimum(result.segment_labels, CLASS_COUNT)
        shares = np.bincount(classes, areas, CLASS_COUNT + 1).astype(np.float64)
        confidence = float(areas @ result.segment_posteriors.max(axis=1))
        self._whole.add(shares, confidence)
        self._current.add(shares, confidence)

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
        self._current = _Totals()


def write_drive_table(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    with (
        writing(path),
        drafting(path, path.with_name(f".{path.name}.part")) as draft,
        # Without the byte-order mark, Excel garbles accents.
        draft.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file,
    ):
        table = csv.DictWriter(file, DRIVE_COLUMNS)
        table.writeheader()
        table.writerows({column: _as_text(value) for column, value in row.items()} for row in rows)


def failed_rows(path: Path) -> list[dict[str, str]]:
    """A drive that failed has no recording, so the table alone remembers it."""
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["status"] == "failed"]
    return [{column: row.get(column) or "" for column in ("drive", "status", "problem")} for row in rows]


def is_drive_table(path: Path) -> bool:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(22) == "drive,status,recording"


def _as_text(value: object) -> object:
    """A spreadsheet runs a cell that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
