"""No data set names every kind, so a pixel's target is the set of kinds that it may be: one bit for each."""

from collections.abc import Iterable

import numpy as np

from skyground.arrays import U8, U16
from skyground.models.classes import CLASS_COUNT, SOLID, UNKNOWN, VERTICAL
from skyground.models.kinds import SHIPPED_KINDS

TargetPicture = tuple[U8, U16]  # BGR, and each pixel's set


def kind_set(names: Iterable[str]) -> int:
    return sum(1 << list(SHIPPED_KINDS).index(name) for name in set(names))


ANY = kind_set(SHIPPED_KINDS)

SETS_BY_LABEL = np.full(256, ANY, np.uint16)
SETS_BY_LABEL[:CLASS_COUNT] = [
    kind_set(name for name, its_class in SHIPPED_KINDS.items() if its_class == label) for label in range(CLASS_COUNT)
]
SETS_BY_LABEL[VERTICAL] = SETS_BY_LABEL[SOLID:CLASS_COUNT].sum()

_LABELS_BY_SET = np.full(ANY + 1, UNKNOWN, np.uint8)
for _label in reversed(range(VERTICAL + 1)):
    _LABELS_BY_SET[np.arange(ANY + 1) & ~SETS_BY_LABEL[_label] == 0] = _label


def labels_of(sets: U16) -> U8:
    """The class that each set lies within; failing that, vertical or unknown."""
    return _LABELS_BY_SET.take(sets)
