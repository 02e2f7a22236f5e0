"""Boxes, as Nx4 arrays of left, top, right and bottom; and reading them from the box head's cells."""

from dataclasses import dataclass

import cv2
import numpy as np

from skyground.arrays import F32, F64, I64, Bool

_LEAST_LOGIT = -2.0
_MOST_CELLS = 600
EDGE = 0.015  # of the picture: a box so near its edge is taken to be cut
_PART, _PART_IOU = 0.85, 0.3  # of the smaller of two boxes that lies in the other, and their least IoU
_SAME_THING, _VOTING = 0.55, 0.65  # IoUs from which a weaker box is dropped, and from which it has a say in the other


@dataclass(frozen=True, eq=False)
class Detections:
    boxes: F32
    kinds: I64
    scores: F32
    embeddings: F32 | None = None  # NxC, of length 1 or 0: how each thing looks to the encoder


def decode(cells: F32, size: tuple[int, int]) -> Detections:
    """From (K+4)xhxw cells: each of K kinds' logit, and then the log of the cells to each side of the box.

    The boxes are for a picture of `size`, best first, and their scores are logits.
    """
    kinds, rows, columns = np.nonzero((cells[:-4] > _LEAST_LOGIT) & np.isfinite(cells).all(axis=0))
    best = np.argsort(-cells[kinds, rows, columns], kind="stable")[:_MOST_CELLS]
    kinds, rows, columns = kinds[best], rows[best], columns[best]
    logits, reach = cells[kinds, rows, columns], np.exp(cells[-4:, rows, columns].clip(-2, 6)).T
    boxes = np.column_stack([columns, rows] * 2) + 0.5 + reach * (-1, -1, 1, 1)
    boxes = (boxes * np.tile(np.divide(size, cells.shape[:0:-1]), 2)).clip(0, size * 2).astype(np.float32)
    sized = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
    weights = np.exp(logits)
    kept = np.array(cv2.dnn.NMSBoxesBatched(sized, weights, kinds.astype(np.int32), 0, _SAME_THING), np.int64)  # type: ignore[arg-type]
    # A large thing is also found in parts, which its own box holds.
    held = intersections(boxes[kept], boxes[kept]) > _PART * np.minimum.outer(sizes := areas(boxes[kept]), sizes)
    held &= (kinds[kept, None] == kinds[kept]) & (ious(boxes[kept], boxes[kept]) > _PART_IOU)
    kept = kept[~np.tril(held, -1).any(axis=1)]
    votes = (ious(boxes[kept], boxes) > _VOTING) * (kinds[kept, None] == kinds) * weights
    return Detections(
        np.einsum("kn,nc->kc", votes / votes.sum(axis=1, keepdims=True), boxes), kinds[kept], logits[kept]
    )


def areas(boxes: F32) -> F32:
    return np.asarray((boxes[:, 2:4] - boxes[:, :2]).clip(min=0).prod(axis=1))


def intersections(first: F32, second: F32) -> F32:
    """NxM: the area that each pair shares."""
    sides = np.minimum(first[:, None, 2:4], second[:, 2:4]) - np.maximum(first[:, None, :2], second[:, :2])
    return np.asarray(sides.clip(min=0).prod(axis=2))


def ious(first: F32, second: F32) -> F32:
    """NxM: intersection over union."""
    shared = intersections(first, second)
    return np.asarray(shared / np.maximum(areas(first)[:, None] + areas(second) - shared, 1e-9))


def cut_sides(boxes: F32 | F64, size: tuple[int, ...]) -> Bool:
    """Nx4: the sides that lie at the edge of a picture of `size`."""
    return np.asarray(abs(boxes - (0, 0, *size)) < EDGE * np.array(size * 2))


def window(box: F32) -> tuple[slice, slice]:
    """The rows and columns that one box touches."""
    left, top, right, bottom = box[:4].clip(min=0)
    return np.s_[int(top) : int(np.ceil(bottom)), int(left) : int(np.ceil(right))]
