"""Fills quiet streets with traffic cut from other pictures: the training sets hold few crowds, and few near objects."""

from collections.abc import Iterable, Iterator, Sequence

import cv2
import numpy as np

from skyground.arrays import U8
from skyground.models.classes import GROUND, OBJECT
from skyground.models.training.viewpoints import log_uniform

SMALLEST_CUTOUT = 700  # pixels
UPRIGHT_REPEATS = 4  # people and riders are rarer than cars, and harder
LEAST_FILL = 0.33  # of its box; below this it is a pole or a wire, which one training set calls an object
MOST_ENLARGEMENT = 3.0


def find_cutouts(pictures: Iterable[tuple[U8, U8]]) -> Iterator[U8]:
    """Objects that stand on the ground and are not cut by the top or sides, as BGRA."""
    for bgr, labels in pictures:
        count, parts, boxes, _ = cv2.connectedComponentsWithStats((labels == OBJECT).astype(np.uint8))
        for part in range(1, count):
            left, top, width, height, area = boxes[part]
            box = np.s_[top : top + height, left : left + width]
            standing = (labels[top + height - 1 : top + height + 4, left : left + width] == GROUND).any()
            whole = top > 0 and left > 0 and left + width < labels.shape[1]
            if standing and whole and area >= max(SMALLEST_CUTOUT, LEAST_FILL * width * height):
                cutout = np.dstack([bgr[box], (parts[box] == part) * np.uint8(255)])
                yield from [cutout] * (UPRIGHT_REPEATS if height > 1.1 * width else 1)


def _paste(bgr: U8, labels: U8, cutout: U8, foot: tuple[int, int], rng: np.random.Generator) -> None:
    rows, columns = labels.shape
    x, y = foot
    height = rows * max(0.12, 1.2 * (y / rows - 0.4)) * log_uniform(rng, 0.55, 1.4)  # lower is nearer
    scale = min(height / len(cutout), 0.6 * columns / cutout.shape[1], MOST_ENLARGEMENT)
    size = max(1, round(cutout.shape[1] * scale * log_uniform(rng, 0.8, 1.2))), max(1, round(len(cutout) * scale))
    sized = cv2.resize(cutout, size, interpolation=cv2.INTER_AREA if scale < 0.6 else cv2.INTER_LINEAR)
    if rng.random() < 0.5:
        sized = cv2.flip(sized, 1)
    left, top = x - size[0] // 2, y - size[1]
    sized = sized[max(0, -top) : rows - top, max(0, -left) : columns - left]
    box = np.s_[max(0, top) : top + size[1], max(0, left) : left + size[0]]
    if sized.size:
        paint = np.eye(4)[rng.permutation(3) if rng.random() < 0.35 else [0, 1, 2]] * log_uniform(rng, 0.6, 1.25)
        cover = cv2.blur(sized[..., 3].astype(np.float32) / 255, (3, 3))
        bgr[box] = cv2.blendLinear(bgr[box], cv2.transform(sized, paint), 1 - cover, cover)
        labels[box][cover > 0.5] = OBJECT


def crowd(bgr: U8, labels: U8, cutouts: Sequence[U8], rng: np.random.Generator) -> tuple[U8, U8]:
    """Stands up to ten cutouts on the ground, the far ones first."""
    ground = np.argwhere(labels[::4, ::4] == GROUND) * 4
    if not len(ground) or not cutouts:
        return bgr, labels
    bgr, labels = bgr.copy(), labels.copy()
    for y, x in sorted(rng.choice(ground, int(log_uniform(rng, 1, 11))).tolist()):
        _paste(
            bgr,
            labels,
            cutouts[int(rng.integers(len(cutouts)))],
            (x, y + int(rng.integers(len(labels) // 12 + 1))),
            rng,
        )
    return bgr, labels


def patch(bgr: U8, labels: U8, other: tuple[U8, U8], rng: np.random.Generator) -> U8:
    """Swaps in part of another picture where their classes agree, so that a pasted edge does not mean an object."""
    size = labels.shape[::-1]
    outline = np.zeros_like(labels)
    cv2.fillPoly(outline, [(rng.uniform(-0.2, 1.2, (7, 2)) * size).astype(np.int32)], (1,))
    agree = (cv2.resize(other[1], size, interpolation=cv2.INTER_NEAREST) == labels) & (labels < OBJECT)
    return np.asarray(cv2.copyTo(cv2.resize(other[0], size), outline * agree, bgr.copy()), np.uint8)
