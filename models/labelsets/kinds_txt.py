"""`kinds.txt`, with lines such as `7 kerb ground`, `8 pavement` and `2 road|pavement|trail`."""

import re
from pathlib import Path

from skyground.configs.text_files import read_text
from skyground.errors import InputError
from skyground.models.classes import CLASS_NAMES, UNKNOWN
from skyground.models.kinds import SHIPPED_KINDS, Kinds
from skyground.models.labelsets.legend import KINDS_FILE, VOID_NAMES, Legend, declare, make_legend, plain, split_class

_LINE = re.compile(r"([0-9]{1,9})(?:\.0*)? (.+)")
_COMMENT = re.compile(r"(^|\s+)#.*")


def read_legend(path: Path, known: Kinds = SHIPPED_KINDS, classless: bool = False) -> Legend:
    """`known` are the model's kinds. A new name needs a class, unless `classless`."""
    if not path.exists():
        raise InputError(f"{path} is missing; it needs a line for each id, such as '7 kerb ground'")
    lines: dict[int, list[str]] = {}
    declared: dict[str, int] = {}
    for place, text in enumerate(read_text(path).splitlines(), 1):
        words = plain(_COMMENT.sub("", text))
        if not words or (not lines and words.casefold().startswith("id ")):
            continue
        try:
            if not (line := _LINE.fullmatch(words)):
                raise InputError(f"expected an id, a name and a class, such as '7 kerb ground', not {text[:60]!r}")
            number, (names, label) = int(line[1]), split_class(line[2])
            if number == UNKNOWN and names[0].casefold() in {*VOID_NAMES, "unknown", "not labelled"}:
                continue
            if number >= UNKNOWN:
                raise InputError(f"ids run from 0 to {UNKNOWN - 1}, and {UNKNOWN} is for what is not labelled")
            if label is not None:
                for name in names:
                    declared = declare(declared, name, label, known)
            if str(lines.setdefault(number, names)).casefold() != str(names).casefold():
                raise InputError(f"the id {number} is {'|'.join(lines[number])} already; give each id one line")
        except InputError as error:
            raise InputError(f"{path}, line {place}: {error}") from error
    if not lines:
        raise InputError(f"{path} lists no kind; it needs a line for each id, such as '7 kerb ground'")
    return make_legend(path, lines, {**known, **declared}, classless)


def with_listed_kinds(known: Kinds, folder: Path) -> Kinds:
    """An export has its own ids, so a `kinds.txt` in its folder gives only the classes of new names."""
    path = folder / KINDS_FILE
    return {**known, **read_legend(path, known, classless=True).kinds} if path.is_file() else known


def legend_text(legend: Legend) -> str:
    return "".join(f"{line}\n" for line in _lines(legend).values())


def edited_text(old: Legend, new: Legend) -> str:
    """The file of `old`, made to say `new`. Its comments and the lines that stay true are kept as they were typed."""
    before, after = _lines(old), _lines(new)
    lines = read_text(old.path).splitlines() if old.names else []
    for place, text in enumerate(lines):
        line, comment = _LINE.fullmatch(plain(_COMMENT.sub("", text))), _COMMENT.search(text)
        if line and before.get(int(line[1])) != after.get(int(line[1])):
            lines[place] = after[int(line[1])] + (comment[0] if comment else "")
    return "".join(f"{line}\n" for line in [*lines, *(after[number] for number in after if number not in before)])


def _lines(legend: Legend) -> dict[int, str]:
    return {
        number: f"{number} {title} {CLASS_NAMES[legend.kinds[title]]}" if title in legend.kinds else f"{number} {title}"
        for number, title in sorted(legend.titles.items())
    }
