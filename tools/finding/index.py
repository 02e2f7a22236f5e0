"""A recording's index: an SQLite file with a few rows for each second. docs/find.md describes its tables."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from skyground.errors import InputError

MARK = b"SkyG"  # SQLite's application id, which tells an index from a user's own database
VERSION = 1  # raise it when a figure changes its meaning, and every index is built again

# Each figure has the frame that shows it best.
SCHEMA = f"""
PRAGMA application_id = {int.from_bytes(MARK, "big")};
CREATE TABLE about (json TEXT);
CREATE TABLE seconds (
    camera TEXT, second INTEGER, frames INTEGER, first_stamp_ns INTEGER, last_stamp_ns INTEGER,
    confidence REAL, confidence_frame INTEGER, nearest_m REAL, nearest_m_frame INTEGER,
    blind REAL, blind_frame INTEGER,
    PRIMARY KEY (camera, second)
) WITHOUT ROWID;
CREATE TABLE presences (
    kind TEXT, only_moving INTEGER, camera TEXT, second INTEGER,
    confidence REAL, confidence_frame INTEGER, nearest_m REAL, nearest_m_frame INTEGER,
    share REAL, share_frame INTEGER, contact_s REAL, contact_s_frame INTEGER,
    PRIMARY KEY (kind, only_moving, camera, second)
) WITHOUT ROWID;
"""


@dataclass
class IndexedCamera:
    """What one camera's results can tell."""

    camera: str
    drive: str  # the path of its source, or of the recording if it names none
    kinds: dict[str, int]
    seconds: int
    has_motion: bool
    range_min: float | None  # the scan's; None without a calibration
    has_contact: bool | None = False  # None if it has no things. An index of Skyground 0.2 lacks this, and its columns
    has_map: bool = False  # without one, as in Skyground 0.2, no thing nearer than `range_min` has a position


@dataclass(frozen=True)
class Index:
    path: Path
    recording: Path
    views: list[IndexedCamera]
    partial: bool

    @contextmanager
    def connect(self) -> Iterator[sqlite3.Connection]:
        try:
            with _connect(self.path) as database:
                yield database
        except sqlite3.Error as error:
            raise InputError(f"{self.path} is damaged ({error}); delete it, and it is built again") from error


def stored_index(recording: Path) -> Index | None:
    """The one that was built from the recording as it is now."""
    for path in homes(recording):
        with suppress(sqlite3.Error, OSError, LookupError, TypeError, ValueError), _connect(path) as database:
            about = json.loads(database.execute("SELECT json FROM about").fetchone()[0])
            if (about["version"], about["signature"]) == (VERSION, signature(recording)):
                return Index(path, recording, [IndexedCamera(**view) for view in about["views"]], about["partial"])
    return None


def homes(recording: Path) -> Iterator[Path]:
    """Beside the recording or, where nothing can be written there, in the user's cache."""
    yield recording.with_suffix(".index.sqlite")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111 (it never raises)
    yield cache / "skyground" / f"{hashlib.sha256(os.fsencode(recording.resolve())).hexdigest()[:20]}.index.sqlite"


def signature(recording: Path) -> str:
    """Of its size and its end, which holds the checksums of a finished recording. A copy has the same."""
    with recording.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - 4096, 0))
        return f"{size}-{hashlib.sha256(file.read(4096)).hexdigest()[:16]}"


def is_index(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(72)[68:] == MARK


def _connect(path: Path) -> closing[sqlite3.Connection]:
    # An index is replaced and never changed, so it needs no locks, which network file systems may lack.
    return closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro&immutable=1", uri=True))
