"""KITTI-style timestamps files: a line for each picture, with a date and time or a number of seconds."""

import re
from datetime import datetime
from decimal import Decimal
from pathlib import Path

from skyground.errors import InputError
from skyground.stream.result import Clock
from skyground.stream.sources.timing import SECOND

# `datetime` stops at microseconds, so the fraction is read apart.
_DATE = re.compile(r"(\d{4}-\d\d-\d\d)[ T]+(\d\d:\d\d:\d\d)(?:[.,](\d+))?\s*(Z|[+-]\d\d:?\d\d)?")
_SECONDS = re.compile(r"\+?\d+(\.\d*)?([eE][+-]?\d{1,2})?")
_YEAR_2001 = 10**9 * SECOND  # a larger count of seconds is Unix time


def find_timestamps(folder: Path) -> Path | None:
    """The file inside the folder or, as in KITTI's raw data, beside a folder named `data`."""
    folder = folder.absolute()
    homes = [folder, folder.parent] if folder.name == "data" else [folder]
    return next((home / "timestamps.txt" for home in homes if (home / "timestamps.txt").is_file()), None)


def read_timestamps(path: Path) -> tuple[list[int], Clock]:
    """Nanoseconds, and what they count from. A date with no zone is UTC."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    stamps = []
    for number, line in enumerate(lines, 1):
        if text := line.partition("#")[0].strip(' \t",;'):  # a spreadsheet adds quotes and empty cells
            try:
                stamps.append(_parse(text))
            except ValueError as error:
                raise InputError(
                    f"{path}, line {number}: {text[:60]!r} is neither a time like 2011-09-26 13:02:25.964 "
                    "nor seconds like 0.103"
                ) from error
    if len(stamps) > 1 and len(set(stamps)) <= len(stamps) / 2:
        raise InputError(f"{path}: most of its times repeat, as if rounded; use the original file, or --fps")
    return stamps, "unix" if stamps and stamps[0] >= _YEAR_2001 else "media"


def _parse(text: str) -> int:
    if date := _DATE.fullmatch(text):
        day, time, fraction, zone = date.groups("")
        moment = datetime.strptime(f"{day} {time}{zone or 'Z'}", "%Y-%m-%d %H:%M:%S%z")
        seconds = int(moment.timestamp()) + Decimal(f"0.{fraction}")
    elif _SECONDS.fullmatch(text):
        seconds = Decimal(text)
    else:
        raise ValueError(text)
    if not 0 <= seconds * SECOND < 2**63:
        raise ValueError(text)
    return round(seconds * SECOND)
