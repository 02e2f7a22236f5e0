"""Fills quiet streets with traffic cut from other pictures: the training sets hold few crowds, and few near objects."""

from collections.abc import Iterable, Iterator, Sequence

import cv2
import numpy as np

from skyground.arrays import U8, U16
from skyground.models.classes import GROUND, OBJECT
from skyground.models.training.viewpoints import log_uniform
from skyground.tools.training.cutouts import whole_objects
from skyground.tools.training.encoder.targets import TargetPicture, labels_of

Cutout = tuple[U8, U16]  # BGRA, and its kinds

SMALLEST_CUTOUT = 500  # pixels
UPRIGHT_REPEATS = 4  # people and riders are rarer than cars, and harder
LEAST_FILL = 0.33  # of its box; below this it is a pole or a wire, which one training set calls an object
MOST_ENLARGEMENT = 3.0


def find_cutouts(pictures: Iterable[TargetPicture]) -> Iterator[Cutout]:
    """Objects that stand on the ground and are not cut by the top or sides."""
    for bgr, sets in pictures:
        labels = labels_of(sets)
        for rows, columns, bgra in whole_objects(bgr, labels, SMALLEST_CUTOUT, LEAST_FILL):
            if (labels[rows.stop - 1 : rows.stop + 4, columns] == GROUND).any():
                yield from [(bgra, sets[rows, columns])] * (UPRIGHT_REPEATS if len(bgra) > 1.1 * bgra.shape[1] else 1)


def _paste(bgr: U8, sets: U16, cutout: U8, kinds: U16, foot: tuple[int, int], rng: np.random.Generator) -> None:
    rows, columns = sets.shape
    x, y = foot
    height = rows * max(0.1, 1.2 * (y / rows - 0.4)) * log_uniform(rng, 0.55, 1.4)  # lower is nearer
    scale = min(height / len(cutout), 0.6 * columns / cutout.shape[1], MOST_ENLARGEMENT)
    size = max(1, round(cutout.shape[1] * scale * log_uniform(rng, 0.8, 1.2))), max(1, round(len(cutout) * scale))
    sized = cv2.resize(cutout, size, interpolation=cv2.INTER_AREA if scale < 0.6 else cv2.INTER_LINEAR)
    sized = np.dstack([sized, cv2.resize(kinds, size, interpolation=cv2.INTER_NEAREST_EXACT)])[
        :, :: rng.choice([-1, 1])
    ]
    left, top = x - size[0] // 2, y - size[1]
    sized = sized[max(0, -top) : rows - top, max(0, -left) : columns - left]
    box = np.s_[max(0, top) : top + size[1], max(0, left) : left + size[0]]
    if sized.size:
        paint = np.eye(4)[rng.permutation(3) if rng.random() < 0.35 else [0, 1, 2]] * log_uniform(rng, 0.6, 1.25)
        cover = cv2.blur(sized[..., 3].astype(np.float32) / 255, (3, 3))
        bgr[box] = cv2.blendLinear(bgr[box], cv2.transform(sized[..., :4].astype(np.uint8), paint), 1 - cover, cover)
        kinds = sized[..., 4].astype(np.uint16)
        np.copyto(sets[box], kinds, where=(cover > 0.5) & (labels_of(kinds) == OBJECT))


def crowd(bgr: U8, sets: U16, cutouts: Sequence[Cutout], rng: np.random.Generator) -> TargetPicture:
    """Stands up to ten cutouts on the ground, the far ones first."""
    ground = np.argwhere(labels_of(sets[::4, ::4]) == GROUND) * 4
    if not len(ground) or not cutouts:
        return bgr, sets
    bgr, sets = bgr.copy(), sets.copy()
    for y, x in sorted(rng.choice(ground, int(log_uniform(rng, 1, 11))).tolist()):
        foot = x, y + int(rng.integers(len(sets) // 12 + 1))
        _paste(bgr, sets, *cutouts[int(rng.integers(len(cutouts)))], foot, rng)
    return bgr, sets


def patch(bgr: U8, sets: U16, other: TargetPicture, rng: np.random.Generator) -> U8:
    """Swaps in part of another picture where their kinds agree, so that a pasted edge does not mean an object."""
    size = sets.shape[::-1]
    outline = np.zeros(sets.shape, np.uint8)
    cv2.fillPoly(outline, [(rng.uniform(-0.2, 1.2, (7, 2)) * size).astype(np.int32)], (1,))
    agree = (cv2.resize(other[1], size, interpolation=cv2.INTER_NEAREST) == sets) & (labels_of(sets) < OBJECT)
    return np.asarray(cv2.copyTo(cv2.resize(other[0], size), outline * agree, bgr.copy()), np.uint8)
