"""Tables: true values from CSV, and figures as Markdown, which reads as well in a terminal as in the docs."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from tabulate import tabulate

from skyground.arrays import F64
from skyground.configs.text_files import read_text
from skyground.errors import InputError
from skyground.models.classes import CLASS_NAMES, MAIN_NAMES, SOLID
from skyground.tools.evaluation.metrics import Confusion, percent


def read_numbers(path: Path) -> F64:
    lines = [row for line in read_text(path, most_mb=256).splitlines() if (row := line.strip().rstrip(","))]
    try:
        return np.loadtxt(lines or ["nothing"], delimiter=",", quotechar='"', ndmin=2)
    except ValueError as error:
        raise InputError(f"{path} must hold only numbers, with commas between: {str(error)[:120]}") from None


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], decimals: int = 1) -> str:
    cells = [[None if isinstance(cell, float) and math.isnan(cell) else cell for cell in row] for row in rows]
    return tabulate(cells, headings, tablefmt="github", floatfmt=f".{decimals}f", missingval="-")


def confusion_tables(confusion: Confusion) -> str:
    """The main and the sub-vertical matrix, each row in percent of its true class."""
    parts = (MAIN_NAMES, "unknown", confusion.main), (CLASS_NAMES[SOLID:], "other", confusion.sub_vertical)
    return "\n\n".join(
        table(("True class", *names, rest), zip(names, *percent(matrix.T, matrix.sum(axis=1)), strict=True))
        for names, rest, matrix in parts
    )
