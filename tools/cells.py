"""Figures and names as tables and messages show them."""

import csv
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TextIO
from unicodedata import category


def write_csv(file: TextIO, columns: Iterable[str], rows: Iterable[Mapping[str, object]], end: str = "\r\n") -> None:
    """No cell can pass for a formula in a spreadsheet, or hold a control character."""
    table = csv.DictWriter(file, list(columns), lineterminator=end)
    table.writeheader()
    table.writerows({column: _as_cell(value) for column, value in row.items()} for row in rows)


def save_csv(path: Path, columns: Iterable[str], rows: Iterable[Mapping[str, object]]) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as file:  # without the byte-order mark, Excel garbles accents
        write_csv(file, columns, rows)


def _as_cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + printable(value)


def printable(text: str) -> str:
    """A terminal obeys control characters."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() or category(each) == "Zs" else ascii(each)[1:-1] for each in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)
