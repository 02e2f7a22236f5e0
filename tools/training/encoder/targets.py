"""The recipe's targets: sets of the shipped kinds in 16 bits, and boxes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from skyground.arrays import F32, U8, U16
from skyground.models.kinds import SHIPPED_KINDS
from skyground.models.labelsets.kind_sets import KindSets

SHIPPED_SETS = KindSets(SHIPPED_KINDS)
DOUBTFUL = -1  # in place of a box's kind: finding a thing there is neither rewarded nor punished


class Example(NamedTuple):
    bgr: U8
    sets: U16  # the kinds that each pixel may be
    boxes: F32 = np.zeros((0, 5), np.float32)  # left, top, right, bottom in pixels, and the place in BOXED_KINDS


def kind_set(names: Iterable[str]) -> int:
    return int(SHIPPED_SETS.of(names))


ANY = kind_set(SHIPPED_KINDS)

SETS_BY_LABEL = SHIPPED_SETS.by_label.astype(np.uint16)
_LABELS_BY_SET = SHIPPED_SETS.labels(np.arange(ANY + 1, dtype=np.uint64))


def labels_of(sets: U16) -> U8:
    """The class that each set lies within; failing that, vertical or unknown."""
    return _LABELS_BY_SET.take(sets)


def narrowed(sets: U16, allowed: int | U16) -> U16:
    """What both allow. Where that is nothing, `sets` stand."""
    return np.where(sets & allowed, sets & allowed, sets).astype(np.uint16)
