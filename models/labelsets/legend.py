"""What the ids in a set of masks mean, and what a kind may be called."""

import difflib
import logging
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from skyground.arrays import U8
from skyground.errors import InputError
from skyground.models.classes import CLASS_NAMES, SOLID, UNKNOWN, VERTICAL
from skyground.models.kinds import CLASSES_AS_KINDS, MOST_KINDS, SHIPPED_KINDS, Kinds

_log = logging.getLogger(__name__)

KINDS_FILE, KINDS_FOLDER = "kinds.txt", "kinds"
VOID_NAMES = frozenset({"__ignore__", "ignored", "void", "unlabelled", "unlabeled", "background", "_background_"})

_CLASS_CHOICES = f"{', '.join(CLASS_NAMES[:-1])} or {CLASS_NAMES[-1]}"
_RESERVED_NAMES = VOID_NAMES | {"unknown", "vertical"}
_LONGEST_NAME = 64
_SEPARATORS = re.compile(r"""[\s,;:="“”\ufeff\u200b]+""")  # so that a spreadsheet's rows read alike


@dataclass(frozen=True)
class Legend:
    """A class's own name, such as "ground", stands for any kind of that class. An id with no name is background."""

    names: Mapping[int, tuple[str, ...]]  # by id: the kinds that it may be
    kinds: Kinds  # the class of each of those names
    path: Path = Path(KINDS_FILE)  # for messages

    @classmethod
    def of(cls, kinds: Kinds) -> "Legend":
        """Of a model's own masks."""
        return cls({number: (name,) for number, name in enumerate(kinds)}, kinds)

    @property
    def titles(self) -> dict[int, str]:
        return {number: "|".join(names) or "background" for number, names in self.names.items()}

    def classes(self) -> U8:
        """The class of each of the 256 ids; for names of several classes, vertical or else unknown."""
        table = np.full(256, UNKNOWN, np.uint8)
        for number, names in self.names.items():
            labels = {self.kinds.get(name, UNKNOWN) for name in names}
            if len(labels) == 1:
                table[number] = labels.pop()
            elif labels and labels <= set(range(SOLID, VERTICAL)):
                table[number] = VERTICAL
        return table

    def ids_of(self, other: "Legend") -> U8:
        """For each of `other`'s 256 ids, the lowest id that has the same names here, or 255."""
        ids = {_folded(self.names[number]): number for number in sorted(self.names, reverse=True)}
        table = np.full(256, UNKNOWN, np.uint8)
        table[list(other.names)] = [ids.get(_folded(names), UNKNOWN) for names in other.names.values()]
        return table

    def joined(self, other: "Legend") -> "Legend":
        """With a new id for each of `other`'s entries that this lacks."""
        names = dict(self.names)
        for entry in other.names.values():
            if entry not in names.values():
                # A gap may be a line that was deleted, whose id some mask still holds, so gaps are used last.
                start = max(names, default=-1) + 1
                free = [number for number in (*range(start, UNKNOWN), *range(start)) if number not in names]
                if not free:
                    raise InputError(f"{self.path} has no id left for {'|'.join(entry)!r}")
                names[free[0]] = entry
        return Legend(names, {**self.kinds, **other.kinds}, self.path)

    def overlay(self, kinds: U8, classes: U8) -> U8:
        """One mask of a key's two, all in these ids. The class counts where the kind is void or background."""
        return np.where((self.classes()[kinds] == UNKNOWN) & (classes != UNKNOWN), classes, kinds)

    def kinds_of(self, ids: Iterable[int]) -> Kinds:
        """The kinds that these ids name outright."""
        names = [self.names[number][0] for number in sorted(ids) if len(self.names.get(number, ())) == 1]
        return {name: self.kinds[name] for name in names if name not in CLASS_NAMES}

    def check(self, ids: Iterable[int], mask: Path) -> None:
        if unlisted := set(ids) - self.names.keys() - {UNKNOWN}:
            raise InputError(
                f"{mask} holds the id {min(unlisted)}, which {self.path} does not list; "
                f"add a line such as '{min(unlisted)} kerb ground', or paint {UNKNOWN} where nothing is labelled"
            )


CLASS_LEGEND = Legend({**Legend.of(CLASSES_AS_KINDS).names, VERTICAL: CLASS_NAMES[SOLID:]}, CLASSES_AS_KINDS)


def make_legend(path: Path, names: Mapping[int, Iterable[str]], known: Kinds, classless: bool = False) -> Legend:
    """Gives `names`, as the file at `path` has them, their known spelling and class.

    A new name needs a class, unless `classless`.
    """
    every, listed = with_shipped(known), {}
    for number, given in names.items():
        meant = [plain(name) for name in given if name.casefold() not in VOID_NAMES]
        meant = list(CLASS_LEGEND.names[VERTICAL]) if _folded(meant) == ("vertical",) else meant
        spelt = {name: spelling(name, every) or spelling(_writable(name), every) or _writable(name) for name in meant}
        listed[number] = tuple(dict.fromkeys(spelt.values()))
        for name, kind in spelt.items():
            if kind not in every and kind != name:
                _log.warning("%s: %r is called %r, since a %s would misread it", path, name, kind, KINDS_FILE)
            if kind not in every and not classless:
                close = difflib.get_close_matches(kind.casefold(), list(every), 1, 0.8)
                raise InputError(
                    f"{path}: {kind!r} is a new kind{f' (or is it {close[0]!r}?)' if close else ''} and needs a class; "
                    f"write '{number} {kind} CLASS' in {KINDS_FILE}, or pass `new_kind` '{kind}=CLASS', "
                    f"where CLASS is {_CLASS_CHOICES}"
                )
    return Legend(listed, {name: every[name] for found in listed.values() for name in found if name in every}, path)


def with_new_kinds(known: Kinds, texts: Iterable[str] | None) -> Kinds:
    """Adds kinds that are given as `kerb=ground`."""
    for text in [texts] if isinstance(texts, str) else texts or ():
        names, label = split_class(plain(text))
        if label is None or len(names) > 1:
            raise InputError(f"`new_kind` takes NAME=CLASS, where CLASS is {_CLASS_CHOICES}, not {text!r}")
        known = declare(known, names[0], label, known)
    return known


def declare(kinds: Kinds, name: str, label: int, known: Kinds = SHIPPED_KINDS) -> dict[str, int]:
    """`kinds` and one more. Refuses a name that a legend could not hold, or that has another class already."""
    every = with_shipped({**known, **kinds})
    if same := spelling(name, every):
        if every[same] != label:
            raise InputError(
                f"{same!r} is a kind of {CLASS_NAMES[every[same]]}, not of {CLASS_NAMES[label]}; choose another name"
            )
        return {**kinds, same: label}
    name = unicodedata.normalize("NFC", name)
    is_plain = name.isprintable() and name == plain(name) and not set(name) & set("|#")
    if not (is_plain and 0 < len(name) <= _LONGEST_NAME) or name.casefold() in _RESERVED_NAMES:
        raise InputError(
            f"{name[:_LONGEST_NAME]!r} cannot name a kind; use up to {_LONGEST_NAME} characters, "
            'with none of , ; : = " | #, and not "unknown", "vertical" or a word for void'
        )
    if len({*known, *kinds}) >= MOST_KINDS:
        raise InputError(f"{name!r} is one kind too many: a model has at most {MOST_KINDS}")
    return {**kinds, name: label}


def with_shipped(kinds: Kinds) -> Kinds:
    """Every name whose class goes without saying."""
    return {**CLASSES_AS_KINDS, **SHIPPED_KINDS, **kinds}


def spelling(name: str, kinds: Iterable[str]) -> str | None:
    """How `kinds` spell this name, whatever its capitals."""
    return next((kind for kind in kinds if _folded([kind]) == _folded([name])), None)


def plain(text: str) -> str:
    return unicodedata.normalize("NFC", _SEPARATORS.sub(" ", text).strip())


def split_class(words: str) -> tuple[list[str], int | None]:
    """The names in `road|trail ground`, and the class if one follows them."""
    names, _, last = words.rpartition(" ")
    label = CLASSES_AS_KINDS.get(last.strip("()").casefold()) if names and not names.endswith("|") else None
    found = [name.strip() for name in (words if label is None else names).split("|")]
    if not all(found):
        raise InputError("a name is missing beside '|'")
    return found, label


def _writable(name: str) -> str:
    """So that a line which holds it with no class reads back as it, and not as a comment, two names, or a class."""
    name = re.sub(r" ?[|#] ?", "_", name)
    return name if split_class(name or "_")[1] is None else name.replace(" ", "_")


def _folded(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(unicodedata.normalize("NFC", name).casefold() for name in names)
