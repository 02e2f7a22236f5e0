"""The kinds that a key folder's masks may hold, and their ids in its `kinds.txt`."""

from pathlib import Path

import cv2
import numpy as np

from skyground.arrays import U8
from skyground.errors import InputError
from skyground.models.classes import CLASS_NAMES, UNKNOWN, VERTICAL
from skyground.models.kind_files import KindList, declare, read_kind_list, spelling
from skyground.models.kinds import CLASSES_AS_KINDS, Kinds
from skyground.models.text_files import decode_text

MIX = UNKNOWN
ANY_VERTICAL = 254  # the label of a class that only masks made elsewhere hold


class KeyLegend:
    """The folder's own kinds keep their ids, and those of the model that it lacks take the next.

    In memory a pixel has a *label*: an index into `kinds`, which ends with the classes' own names, for "any kind of
    this class". So one array holds what the two masks of a key say.
    """

    def __init__(self, path: Path, model: Kinds) -> None:
        self._model = model
        self._listed = read_kind_list(path, model) if path.exists() else KindList(path, {}, {})
        self._ids: dict[str, int] = {}
        for number, names in sorted(self._listed.names.items()):
            if len(names) > 1:
                raise InputError(f"{path} gives the id {number} to {'|'.join(names)}; annotate needs one kind to an id")
            if names:
                self._ids.setdefault(names[0], number)
        self.kinds = {name: self._listed.kinds[name] for name in self._ids}
        for name, label in model.items():
            if name not in self._ids:
                self._give_id(name, label)
        self.kinds |= CLASSES_AS_KINDS

    def add(self, name: str, label: int) -> str:
        """Returns the name as the legend spells it, since it may be there already."""
        own = {kind: self.kinds[kind] for kind in self._ids}
        name = spelling(name, declare(own, name, label, self._model)) or name
        if name not in self.kinds:
            self._give_id(name, label)
        return name

    def _give_id(self, name: str, label: int) -> None:
        taken = {*self._listed.names, *self._ids.values()}
        free = [number for number in range(UNKNOWN) if number not in taken]
        if len(free) <= len(CLASS_NAMES) + 1:
            raise InputError(f"{self._listed.path} has no id left for {name!r}")
        # A gap may be a line that was deleted, whose id some mask still holds.
        self._ids[name] = next((number for number in free if number > max(taken, default=-1)), free[0])
        self.kinds[name] = label

    def grown_file(self) -> bytes | None:
        """The file with a line for each kind that it lacks, or None if it lacks none."""
        lines = [
            f"{number} {name} {CLASS_NAMES[self.kinds[name]]}"
            for name, number in self._ids.items()
            if number not in self._listed.names
        ]
        if not lines:
            return None
        old = self._listed.path.read_bytes() if self._listed.names else b""
        return "".join(f"{line}\n" for line in [*decode_text(old).splitlines(), *lines]).encode()

    def is_any(self, name: str) -> bool:
        """Whether the name says only the class, where the model would say more."""
        return name in CLASS_NAMES and name not in self._model

    def label(self, name: str) -> int:
        if name not in self.kinds:
            raise InputError(f"there is no kind {name!r}")
        return list(self.kinds).index(name)

    def classes(self, labels: U8) -> U8:
        return _translate(labels, {**dict(enumerate(self.kinds.values())), ANY_VERTICAL: VERTICAL})

    def ids(self, labels: U8) -> U8:
        """What the kind mask holds: void where the class alone is known."""
        return _translate(labels, {self.label(name): number for name, number in self._ids.items()})

    def from_classes(self, classes: U8) -> U8:
        return _translate(classes, {**dict(enumerate(map(self.label, CLASS_NAMES))), VERTICAL: ANY_VERTICAL})

    def from_ids(self, ids: U8, mask: Path) -> U8:
        self._listed.check(np.flatnonzero(np.bincount(ids.ravel())).tolist(), mask)
        return _translate(ids, {number: self.label(names[0]) for number, names in self._listed.names.items() if names})

    def from_model(self, kinds: U8) -> U8:
        return _translate(kinds, dict(enumerate(map(self.label, self._model))))


def _translate(values: U8, entries: dict[int, int]) -> U8:
    """A value with no entry becomes void."""
    table = np.full(256, UNKNOWN, np.uint8)
    table[list(entries)] = list(entries.values())
    return np.asarray(cv2.LUT(values, table), np.uint8).reshape(values.shape)
