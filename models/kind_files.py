"""The one reader of `kinds.txt`, which says what the ids of kind masks mean."""

import difflib
import logging
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from skyground.errors import InputError
from skyground.models.classes import CLASS_NAMES, SOLID, UNKNOWN, VERTICAL
from skyground.models.kinds import CLASSES_AS_KINDS, MOST_KINDS, SHIPPED_KINDS, Kinds
from skyground.models.text_files import decode_text

_log = logging.getLogger(__name__)

KINDS_FILE, KINDS_FOLDER = "kinds.txt", "kinds"
VOID_NAMES = frozenset({"__ignore__", "ignored", "void", "unlabelled", "unlabeled", "background", "_background_"})
CLASS_IDS = {**{label: (name,) for label, name in enumerate(CLASS_NAMES)}, VERTICAL: CLASS_NAMES[SOLID:]}
CLASS_CHOICES = f"{', '.join(CLASS_NAMES[:-1])} or {CLASS_NAMES[-1]}"

_RESERVED_NAMES = VOID_NAMES | {"unknown", "vertical"}
_LARGEST_FILE = 1 << 20  # bytes
_LONGEST_NAME = 64
_LINE = re.compile(r"([0-9]{1,9})(?:\.0*)? (.+)")
_SEPARATORS = re.compile(r"""[\s,;:="“”\ufeff\u200b]+""")  # so that a spreadsheet's rows read alike


@dataclass(frozen=True)
class KindList:
    """A class's own name, such as "ground", stands for any kind of that class."""

    path: Path
    names: Mapping[int, tuple[str, ...]]  # by id: the kinds that it may be
    kinds: Kinds  # the class of each of those names

    def text(self) -> str:
        """As a `kinds.txt`."""
        lines = []
        for number, names in sorted(self.names.items()):
            its_class = f" {CLASS_NAMES[self.kinds[names[0]]]}" if len(names) == 1 and names[0] in self.kinds else ""
            lines.append(f"{number} {'|'.join(names) or 'background'}{its_class}\n")
        return "".join(lines)

    def check(self, ids: Iterable[int], mask: Path) -> None:
        if unlisted := set(ids) - self.names.keys() - {UNKNOWN}:
            raise InputError(
                f"{mask} holds the id {min(unlisted)}, which {self.path} does not list; "
                f"add a line such as '{min(unlisted)} kerb ground', or paint {UNKNOWN} where nothing is labelled"
            )


def read_kind_list(path: Path, known: Kinds = SHIPPED_KINDS, classless: bool = False) -> KindList:
    """Lines such as `7 kerb ground`, `8 pavement` and `2 road|pavement|trail`. `known` are the model's kinds.

    A new name needs a class, unless `classless`.
    """
    lines: dict[int, list[str]] = {}
    declared: dict[str, int] = {}
    for place, text in enumerate(_read_text(path).splitlines(), 1):
        words = _plain(re.sub(r"(^|\s)#.*", "", text))
        if not words or (not lines and words.casefold().startswith("id ")):
            continue
        try:
            if not (line := _LINE.fullmatch(words)):
                raise InputError(f"expected an id, a name and a class, such as '7 kerb ground', not {text[:60]!r}")
            number, (names, label) = int(line[1]), _split(line[2])
            if number == UNKNOWN and names[0].casefold() in {*VOID_NAMES, "unknown", "not labelled"}:
                continue
            if number >= UNKNOWN:
                raise InputError(f"ids run from 0 to {UNKNOWN - 1}, and {UNKNOWN} is for what is not labelled")
            for name in names if label is not None else ():
                declared = declare(declared, name, label, known)
            if _folded(lines.setdefault(number, names)) != _folded(names):
                raise InputError(f"the id {number} is {'|'.join(lines[number])} already; give each id one line")
        except InputError as error:
            raise InputError(f"{path}, line {place}: {error}") from error
    if not lines:
        raise InputError(f"{path} lists no kind; it needs a line for each id, such as '7 kerb ground'")

    return name_ids(path, lines, {**known, **declared}, classless, "write '{number} {name} CLASS'")


def find_kind_list(folder: Path, known: Kinds) -> KindList:
    """That of `folder/kinds/`. People put it beside that folder, and Skyground's outputs leave theirs inside."""
    beside, inside = folder / KINDS_FILE, folder / KINDS_FOLDER / KINDS_FILE
    if not inside.is_file():
        return read_kind_list(beside, known)
    if not beside.is_file():
        return read_kind_list(inside, known)
    listed = read_kind_list(beside, known)
    for number, names in read_kind_list(inside, {**known, **listed.kinds}).names.items():
        if listed.names.get(number, names) != names:
            raise InputError(f"{beside} and {inside} give the id {number} different names; remove the wrong one")
    return listed


def name_ids(
    path: Path,
    names: Mapping[int, Iterable[str]],
    known: Kinds,
    classless: bool = False,
    advice: str = "pass --new-kind '{name}=CLASS'",
) -> KindList:
    """Gives `names`, as the file at `path` has them, their known spelling and class."""
    every, listed = with_shipped(known), {}
    for number, given in names.items():
        meant = [_plain(name) for name in given if name.casefold() not in VOID_NAMES]
        meant = list(CLASS_IDS[VERTICAL]) if _folded(meant) == ["vertical"] else meant
        spelt = {name: spelling(name, every) or spelling(_writable(name), every) or _writable(name) for name in meant}
        listed[number] = tuple(dict.fromkeys(spelt.values()))
        for name in meant:
            if spelt[name] not in every and spelt[name] != name:
                _log.warning("%s: %r is called %r, since a %s would misread it", path, name, spelt[name], KINDS_FILE)
        for name in listed[number]:
            if name not in every and not classless:
                close = difflib.get_close_matches(name.casefold(), list(every), 1, 0.8)
                raise InputError(
                    f"{path}: {name!r} is a new kind{f' (or is it {close[0]!r}?)' if close else ''} and needs a class; "
                    f"{advice.format(number=number, name=name)}, where CLASS is {CLASS_CHOICES}"
                )
    return KindList(path, listed, {name: every[name] for found in listed.values() for name in found if name in every})


def with_new_kinds(known: Kinds, texts: Iterable[str]) -> Kinds:
    """Adds kinds that are given as `kerb=ground`."""
    for text in texts:
        names, label = _split(_plain(text))
        if label is None or len(names) > 1:
            raise InputError(f"--new-kind takes NAME=CLASS, where CLASS is {CLASS_CHOICES}, not {text!r}")
        known = declare(known, names[0], label, known)
    return known


def declare(kinds: Kinds, name: str, label: int | None, known: Kinds = SHIPPED_KINDS) -> dict[str, int]:
    """`kinds` and one more. Refuses a name that a legend could not hold, or that has another class already."""
    every = with_shipped({**known, **kinds})
    if label is None:
        raise InputError(f"the kind {name!r} needs a class: {CLASS_CHOICES}")
    if same := spelling(name, every):
        if every[same] != label:
            raise InputError(
                f"{same!r} is a kind of {CLASS_NAMES[every[same]]}, not of {CLASS_NAMES[label]}; choose another name"
            )
        return {**kinds, same: label}
    name = unicodedata.normalize("NFC", name)
    plain = name.isprintable() and name == _plain(name) and not set(name) & set("|#")
    if not (plain and 0 < len(name) <= _LONGEST_NAME) or name.casefold() in _RESERVED_NAMES:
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


def _plain(text: str) -> str:
    return unicodedata.normalize("NFC", _SEPARATORS.sub(" ", text).strip())


def _writable(name: str) -> str:
    """So that a line which holds it with no class reads back as it, and not as a comment, two names, or a class."""
    name = re.sub(r" ?[|#] ?", "_", name)
    return name if _split(name or "_")[1] is None else name.replace(" ", "_")


def _split(words: str) -> tuple[list[str], int | None]:
    names, _, last = words.rpartition(" ")
    label = CLASSES_AS_KINDS.get(last.strip("()").casefold()) if names and not names.endswith("|") else None
    found = [name.strip() for name in (words if label is None else names).split("|")]
    if not all(found):
        raise InputError("a name is missing beside '|'")
    return found, label


def _folded(names: Iterable[str]) -> list[str]:
    return [unicodedata.normalize("NFC", name).casefold() for name in names]


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST_FILE + 1)
        if len(data) > _LARGEST_FILE:
            raise InputError(f"{path} is over {_LARGEST_FILE} bytes, so it is not a list of kinds")
        return decode_text(data)
    except FileNotFoundError as error:
        raise InputError(f"{path} is missing; it needs a line for each id, such as '7 kerb ground'") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
