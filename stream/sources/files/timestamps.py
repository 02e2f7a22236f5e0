"""KITTI-style timestamps files: a line for each picture, with a date and time or a number."""

import re
import statistics
from datetime import datetime
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

from skyground.configs.text_files import read_text
from skyground.errors import InputError
from skyground.stream.result import Clock
from skyground.stream.timing import SECOND

# `datetime` stops at microseconds, so the fraction is read apart.
_DATE = re.compile(r"(\d{4}-\d\d-\d\d)[ T]+(\d\d:\d\d:\d\d)(?:[.,](\d+))?\s*(Z|[+-]\d\d:?\d\d)?")
_NUMBER = re.compile(r"\+?\d{1,20}(\.\d*)?([eE][+-]?\d{1,2})?")
_CELL_MARKS = ' \t\xa0",;'  # a spreadsheet adds quotes and empty cells
_UNITS = {"seconds": SECOND, "milliseconds": 10**6, "microseconds": 10**3, "nanoseconds": 1}
_SHORT_UNITS = dict(zip(("s", "ms", "us", "ns"), _UNITS, strict=True))
# "# ms" or "time [ms]", but no comment that only ends in a unit.
_UNIT_LINE = re.compile(
    rf"#?\s*(?:(?:t|time|(?:time ?)?stamp)s?\s*[\[(_])?({'|'.join([*_UNITS, *_SHORT_UNITS])})[\])]?"
)
_MOST_MB = 64  # two million dates
_LONGEST_STEP = 5  # seconds; a longer one may as well be a fast camera's, in the next smaller unit
_YEAR_2001, _YEAR_2100 = 10**9 * SECOND, 4_102_444_800 * SECOND  # a count between them is Unix time


def find_timestamps(folder: Path) -> Path | None:
    """The file inside the folder or, as in KITTI's raw data, beside a folder named `data`."""
    folder = folder.absolute()
    homes = [folder, folder.parent] if folder.name == "data" else [folder]
    return next((home / "timestamps.txt" for home in homes if (home / "timestamps.txt").is_file()), None)


def read_timestamps(path: Path) -> tuple[list[int], Clock]:
    """Nanoseconds, and what they count from. A date with no zone is UTC."""
    # Times are ASCII, so the encoding of a comment does not matter.
    rows = read_text(path, most_mb=_MOST_MB, errors="replace").splitlines()
    lines = [(number, line) for number, row in enumerate(rows, 1) if (line := row.strip(_CELL_MARKS))]
    stated = _UNIT_LINE.fullmatch(lines[0][1].lower()) if lines else None
    times, dated = [], False
    for number, line in lines[bool(stated) :]:
        if text := line.partition("#")[0].strip(_CELL_MARKS):
            try:
                times.append(_parse(text))
            except ValueError as error:
                raise InputError(
                    f"{path}, line {number}: {text[:60]!r} is neither a time like 2011-09-26 13:02:25.964 "
                    "nor a number like 0.103"
                ) from error
            dated = dated or ":" in text
    if len(times) > 1 and len(set(times)) <= len(times) / 2:
        raise InputError(f"{path}: most of its times repeat, as if rounded; use the original file, or `fps`")
    unit = "seconds" if dated else _SHORT_UNITS.get(stated[1], stated[1]) if stated else _unit_of(times, path)
    stamps = [round(time * _UNITS[unit]) for time in times]
    if not all(0 <= stamp < 2**63 for stamp in stamps):
        raise InputError(f"{path}: read as {unit}, its times are not all between 1970 and 2262")
    return stamps, "unix" if stamps and stamps[0] >= _YEAR_2001 else "media"


def _unit_of(times: list[Decimal], path: Path) -> str:
    """The one in which the times are dates of this century, or else seconds, if they then step as a camera's do."""
    steps = [later - earlier for earlier, later in pairwise(times) if later > earlier]
    step = statistics.median(steps) if steps else 0
    for unit, size in _UNITS.items():
        if times and _YEAR_2001 <= times[0] * size < _YEAR_2100 and step * size < _LONGEST_STEP * SECOND:
            return unit
    if step < _LONGEST_STEP:
        return "seconds"
    raise InputError(
        f"{path}: its times are {step:f} apart, in a unit that is not clear; "
        "add a first line that names it: '# seconds', '# ms', '# us' or '# ns'"
    )


def _parse(text: str) -> Decimal:
    """A date gives Unix seconds."""
    if date := _DATE.fullmatch(text):
        day, time, fraction, zone = date.groups("")
        moment = datetime.strptime(f"{day} {time}{zone or 'Z'}", "%Y-%m-%d %H:%M:%S%z")
        return int(moment.timestamp()) + Decimal(f"0.{fraction}")
    if not _NUMBER.fullmatch(text) or Decimal(text) >= 2**63:
        raise ValueError(text)
    return Decimal(text)
