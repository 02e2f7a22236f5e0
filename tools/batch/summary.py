"""Tables that lead to the footage worth correcting."""

import csv
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from skyground.arrays import F64
from skyground.models.classes import CLASS_COUNT, CLASS_NAMES
from skyground.stream.frame import Frame
from skyground.stream.geometry.obstacles import nearest_obstacle
from skyground.stream.result import Result
from skyground.stream.sinks.sink import Sink, drafting, writing
from skyground.stream.timing import SECOND
from skyground.tools.cells import save_csv, write_csv
from skyground.tools.frame_figures import kind_shares, mean_confidence, segment_areas

_FIGURES = ["frames", *CLASS_NAMES, "unknown", "confidence"]
_MOMENTS = [f"least_certain_{rank}" for rank in (1, 2, 3)]
_OBSTACLES = ["moving", "things", "nearest_m"]
_KIND = "kind_"  # before a kind's name, which then is never another column's, nor a formula
_SECOND_COLUMNS = ["second", "first_frame", *_FIGURES, *_OBSTACLES]
DRIVE_COLUMNS = ["drive", "status", "recording", "seconds", *_FIGURES, *_MOMENTS, "problem", *_OBSTACLES]
_MOVES = 0.5  # the probability above which a segment counts as moving


@dataclass
class _Second:
    second: int
    first_frame: int
    sums: F64  # over its frames, of the figures that are averaged
    frames: int = 0
    nearest_m: float = math.inf
    things: set[int] = field(default_factory=set)


class DriveSummary(Sink):
    """Writes a row for each second of a drive when it closes, and sums up the whole."""

    def __init__(self, file: TextIO, kinds: Iterable[str] = CLASS_NAMES) -> None:
        self._file, self._kinds = file, [_KIND + name for name in kinds]
        self._averaged = [*CLASS_NAMES, "unknown", "confidence", "moving", *self._kinds]
        self._seconds: list[_Second] = []

    def write(self, result: Result, frame: Frame | None) -> None:
        assert frame is not None
        if not self._seconds or frame.elapsed_ns // SECOND > self._seconds[-1].second:
            self._seconds.append(_Second(frame.elapsed_ns // SECOND, result.index, np.zeros(len(self._averaged))))
        now, areas = self._seconds[-1], segment_areas(result)
        classes = np.bincount(np.minimum(result.segment_labels, CLASS_COUNT), areas, CLASS_COUNT + 1)
        moving = areas[result.segment_moving > _MOVES].sum()
        now.sums += [*classes, mean_confidence(result, areas), moving, *kind_shares(result, areas)]
        now.frames += 1
        now.nearest_m = min(now.nearest_m, nearest_obstacle(result)[0])
        now.things.update(thing.id for thing in result.things)

    def close(self) -> None:
        write_csv(self._file, [*_SECOND_COLUMNS, *self._kinds], self._rows())

    def totals(self) -> dict[str, float]:
        """Of the whole drive."""
        # A covered lens has nothing in it to correct.
        doubtful = sorted((row["confidence"], row["second"]) for row in self._rows() if row["unknown"] < 0.5)
        moments = dict(zip(_MOMENTS, (second for _, second in doubtful), strict=False))
        return {"seconds": len(self._seconds), **self._figures(self._seconds), **moments}

    def _rows(self) -> Iterable[dict[str, float]]:
        return ({"second": at.second, "first_frame": at.first_frame} | self._figures([at]) for at in self._seconds)

    def _figures(self, seconds: list[_Second]) -> dict[str, float]:
        frames, nearest = sum(each.frames for each in seconds), min(each.nearest_m for each in seconds)
        means = np.sum([each.sums for each in seconds], axis=0) / frames
        figures = dict(zip(self._averaged, means.round(4).tolist(), strict=True))
        figures |= {"frames": frames, "things": len({thing for each in seconds for thing in each.things})}
        return figures | ({"nearest_m": round(nearest, 2)} if nearest < math.inf else {})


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
