"""The recipe's targets: sets of the shipped kinds, in 16 bits."""

from collections.abc import Iterable

import numpy as np

from skyground.arrays import U8, U16
from skyground.models.kinds import SHIPPED_KINDS
from skyground.models.training.kind_sets import KindSets

TargetPicture = tuple[U8, U16]  # BGR, and each pixel's set

SHIPPED_SETS = KindSets(SHIPPED_KINDS)


def kind_set(names: Iterable[str]) -> int:
    return int(SHIPPED_SETS.of(names))


ANY = kind_set(SHIPPED_KINDS)

SETS_BY_LABEL = SHIPPED_SETS.by_label.astype(np.uint16)
_LABELS_BY_SET = SHIPPED_SETS.labels(np.arange(ANY + 1, dtype=np.uint64))


def labels_of(sets: U16) -> U8:
    """The class that each set lies within; failing that, vertical or unknown."""
    return _LABELS_BY_SET.take(sets)
