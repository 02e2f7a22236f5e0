"""Few labels name one kind outright, so a pixel's label is the set of kinds that it may be: one bit for each."""

from collections.abc import Iterable

import numpy as np

from skyground.arrays import U8, U64, Bool
from skyground.models.classes import CLASS_COUNT, SOLID, UNKNOWN, VERTICAL
from skyground.models.kinds import Kinds
from skyground.models.labelsets.legend import Legend


class KindSets:
    """The sets over one model's kinds."""

    def __init__(self, kinds: Kinds) -> None:
        self.kinds = kinds
        self.any = self.of(kinds)
        self.by_label: U64 = np.full(256, self.any, np.uint64)
        for label in range(CLASS_COUNT):
            self.by_label[label] = self.of(name for name in kinds if kinds[name] == label)
        self.by_label[VERTICAL] = self.by_label[SOLID:CLASS_COUNT].sum()

    def of(self, names: Iterable[str]) -> np.uint64:
        return np.uint64(sum(1 << list(self.kinds).index(name) for name in set(names)))

    def by_id(self, legend: Legend) -> U64:
        """256 sets. A name that is none of the model's kinds stands for its whole class."""
        sets = np.full(256, self.any, np.uint64)
        for number, names in legend.names.items():
            each = [self.of([name]) if name in self.kinds else self.by_label[legend.kinds[name]] for name in names]
            sets[number] = np.bitwise_or.reduce(each) if each else self.any
        return sets

    def allowed(self, sets: U64) -> Bool:
        """KxN, for N sets."""
        return np.asarray(sets >> np.arange(len(self.kinds), dtype=np.uint64)[:, None] & np.uint64(1), bool)

    def labels(self, sets: U64) -> U8:
        """The class that each set lies within; failing that, vertical or unknown."""
        labels = np.full(sets.shape, UNKNOWN, np.uint8)
        for label in reversed(range(VERTICAL + 1)):
            labels[sets & ~self.by_label[label] == 0] = label
        return labels
