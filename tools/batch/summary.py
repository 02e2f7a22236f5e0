"""Tables that lead to the footage worth correcting."""

import csv
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from skyground.models.classes import CLASS_NAMES
from skyground.stream.frame import Frame
from skyground.stream.result import Result
from skyground.stream.sinks.sink import Sink, drafting, writing
from skyground.stream.timing import SECOND
from skyground.tools.cells import save_csv, write_csv
from skyground.tools.finding.summary import FrameStatistics, Summary

_FIGURES = ["frames", *CLASS_NAMES, "unknown", "confidence"]
_MOMENTS = [f"least_certain_{rank}" for rank in (1, 2, 3)]
_OBSTACLES = ["moving", "things", "nearest_m"]
_KIND = "kind_"  # before a kind's name, which then is never another column's, nor a formula
_SECOND_COLUMNS = ["second", "first_frame", *_FIGURES, *_OBSTACLES]
DRIVE_COLUMNS = ["drive", "status", "recording", "seconds", *_FIGURES, *_MOMENTS, "problem", *_OBSTACLES]


class DriveSummary(Sink):
    """Writes a row for each second of a drive when it closes, and sums up the whole."""

    def __init__(self, file: TextIO, kinds: Iterable[str] = CLASS_NAMES) -> None:
        self._file, self._kinds = file, [_KIND + name for name in kinds]
        self._whole: Summary | None = None
        self._current: Summary | None = None
        self._rows: list[dict[str, float]] = []

    def write(self, result: Result, frame: Frame | None) -> None:
        assert frame is not None
        second, statistics = frame.elapsed_ns // SECOND, FrameStatistics(result)
        if self._current is None or second > self._current.second:
            self._end_second()
            self._current = Summary(second, statistics)
        self._whole = self._whole or Summary(second, statistics)
        self._whole.add(statistics)
        self._current.add(statistics)

    def close(self) -> None:
        self._end_second()
        write_csv(self._file, [*_SECOND_COLUMNS, *self._kinds], self._rows)

    def totals(self) -> dict[str, float]:
        """Of the whole drive, once it is closed."""
        assert self._whole
        # A covered lens has nothing in it to correct.
        doubtful = sorted((row["confidence"], row["second"]) for row in self._rows if row["unknown"] < 0.5)
        moments = dict(zip(_MOMENTS, (second for _, second in doubtful), strict=False))
        return {"seconds": len(self._rows), **self._figures(self._whole), **moments}

    def _end_second(self) -> None:
        if summary := self._current:
            self._rows.append({"second": summary.second, "first_frame": summary.first_frame} | self._figures(summary))

    def _figures(self, summary: Summary) -> dict[str, float]:
        picture, names = summary.picture, [*CLASS_NAMES, "unknown", "moving", *self._kinds]
        figures = dict(zip(names, (summary.share_sums / picture.frames).round(4).tolist(), strict=True))
        figures |= {"frames": picture.frames, "confidence": round(picture.confidence, 4), "things": len(summary.things)}
        return figures | ({"nearest_m": round(picture.nearest[0], 2)} if picture.nearest[0] < math.inf else {})


def write_drive_table(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """A drive's cell is empty for a kind that its model lacks."""
    columns = dict.fromkeys([*DRIVE_COLUMNS, *(column for row in rows for column in row)])
    with writing(path), drafting(path, path.with_name(f".{path.name}.part")) as draft:
        save_csv(draft, columns, rows)


def failed_rows(path: Path) -> list[dict[str, str]]:
    """A drive that failed has no recording, so the table alone remembers it."""
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["status"] == "failed"]
    return [{column: row.get(column) or "" for column in ("drive", "status", "problem")} for row in rows]


def is_drive_table(path: Path) -> bool:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(22) == "drive,status,recording"
