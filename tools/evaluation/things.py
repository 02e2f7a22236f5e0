"""Things against true boxes: recall, precision and IDF1 (Ristani and others, 2016)."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import lap
import numpy as np

from skyground.arrays import F32, F64, I64, Bool
from skyground.errors import InputError
from skyground.models.boxes import areas, intersections, ious
from skyground.stream.result import Result
from skyground.tools.evaluation.tables import read_numbers

_LEAST_IOU = 0.5
_LEAST_HEIGHT = 1 / 15  # of the picture
_MOT_KINDS = dict.fromkeys((1, 2, 7), "person") | dict.fromkeys((3, 4, 5, 6), "vehicle")


class TrueBoxes(NamedTuple):
    """A row for each box."""

    frames: I64  # from 0
    ids: I64
    kinds: list[str]
    boxes: F32  # left, top, right, bottom
    scored: Bool  # else it is ignored, with any thing that lies on it


def read_mot(path: Path) -> TrueBoxes:
    """MOTChallenge's gt.txt, which counts frames and pixels from 1. Only the form with nine columns has classes."""
    rows = read_numbers(path)
    if not 6 <= rows.shape[1] <= 10 or rows[:, 0].min() < 1 or not np.isfinite(rows).all() or rows[:, 4:6].min() <= 0:
        raise InputError(f"{path}: each line must start with a frame from 1, an id, left, top, width and height")
    kinds = [_MOT_KINDS.get(row[7], "") if len(row) == 9 else "person" for row in rows]
    boxes = np.hstack([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]]).astype(np.float32) - 1
    scored = rows[:, 6:7].all(axis=1) & np.array(kinds, np.bool_)
    return TrueBoxes(rows[:, 0].astype(np.int64) - 1, rows[:, 1].astype(np.int64), kinds, boxes, scored)


def best_pairs(merits: F32 | F64, least: float) -> list[tuple[int, int]]:
    """Rows and columns, each used once, with the greatest total. A pair needs the merit `least`."""
    if not merits.size:
        return []
    columns = lap.lapjv(-merits.astype(float) * (merits >= least), extend_cost=True)[1].tolist()
    return [(row, column) for row, column in enumerate(columns) if column >= 0 and merits[row, column] >= least]


def compare(result: Result, truth: TrueBoxes, frame: int) -> tuple[list[int], I64, F32]:
    """The places of the things that count, the rows of `truth` that do, and the IoU of each pair of one kind."""
    kinds, least = np.array(truth.kinds), _LEAST_HEIGHT * result.height
    counts = truth.scored & (truth.boxes[:, 3] - truth.boxes[:, 1] >= least)
    rows, ignored = np.flatnonzero((truth.frames == frame) & counts), truth.boxes[(truth.frames == frame) & ~counts]
    boxes = np.array([thing.box for thing in result.things], np.float32).reshape(-1, 4)
    named = np.array([thing.kind for thing in result.things], str)
    overlaps = ious(boxes, truth.boxes[rows]) * (named[:, None] == kinds[rows])
    kept = np.isin(named, kinds[truth.scored]) & (boxes[:, 3] - boxes[:, 1] >= least)
    kept &= intersections(boxes, ignored).max(axis=1, initial=0) < areas(boxes) / 2
    kept[[place for place, _ in best_pairs(overlaps, _LEAST_IOU)]] = True
    return np.flatnonzero(kept).tolist(), rows, overlaps[kept]


def score_things(results: Iterable[Result], truth: TrueBoxes) -> dict[str, float]:
    """Percentages, over the frames up to the last that has a true box."""
    hits = found = true = frames = 0
    together: Counter[tuple[int, int]] = Counter()
    for frames, result in zip(range(1, truth.frames.max() + 2), results, strict=False):
        places, rows, overlaps = compare(result, truth, frames - 1)
        hits, found, true = hits + len(best_pairs(overlaps, _LEAST_IOU)), found + len(places), true + len(rows)
        for one, other in np.argwhere(overlaps >= _LEAST_IOU):
            together[result.things[places[one]].id, truth.ids[rows[other]]] += 1
    if frames <= truth.frames.max():
        raise InputError(f"the true boxes go on to frame {truth.frames.max() + 1}, but the video has {frames}")
    if not true:
        raise InputError("no true box is a person or a vehicle of at least a fifteenth of the picture's height")
    ours, theirs = sorted({pair[0] for pair in together}), sorted({pair[1] for pair in together})
    shared = np.array([[together[one, other] for other in theirs] for one in ours], float)
    kept = sum(shared[pair] for pair in best_pairs(shared, 1))
    return {"recall": 100 * hits / true, "precision": 100 * hits / max(found, 1), "IDF1": 200 * kept / (true + found)}
