"""The time of `skyground find` over made-up indices, with the start of its process."""

import argparse
import json
import resource
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from skyground.models.classes import CLASS_NAMES
from skyground.models.kinds import SHIPPED_KINDS
from skyground.tools.finding.index import SCHEMA, VERSION, IndexedCamera, homes, signature

QUESTIONS = [
    "--kind person --within 5",
    "--kind vehicle --moving --format csv",
    "--kind road --kind pavement",
    "--kind person --uncertain",
    "--uncertain --format json",
    "--blind",
]
# The share of seconds that show each. They are drawn apart from each other, which makes more spans than a drive has.
SEEN = {(name, False): 0.9 for name in (*CLASS_NAMES, *SHIPPED_KINDS)}
SEEN |= {("person", False): 0.3, ("person", True): 0.2, ("vehicle", True): 0.6, ("object", True): 0.7}
FIGURES = "?2, ?1 * 30, ?3 * 30, ?1 * 30, ?4, ?1 * 30"  # confidence, metres and a share, each with its frame


def make_drive(path: Path, seconds: int, random: np.random.Generator) -> None:
    path.write_bytes(random.bytes(8192))  # a search reads no more of a recording than its signature
    view = IndexedCamera("camera", f"/drives/{path.stem}.mp4", dict(SHIPPED_KINDS), seconds, True, 2.0, True)
    about = {"version": VERSION, "signature": signature(path), "views": [asdict(view)], "partial": False}
    with closing(sqlite3.connect(next(homes(path)))) as database, database:
        database.executescript(f"PRAGMA synchronous = OFF; {SCHEMA}")
        database.execute("INSERT INTO about VALUES (?)", [json.dumps(about)])
        database.executemany(
            f"INSERT INTO seconds VALUES ('camera', ?1, 30, ?1 * 1e9, ?1 * 1e9, {FIGURES})",
            zip(
                range(seconds),
                *random.random((2, seconds)).tolist(),
                (random.random(seconds) ** 50).tolist(),
                strict=True,
            ),
        )
        for (kind, moving), share in sorted(SEEN.items()):
            when = np.flatnonzero(random.random(seconds) < share).tolist()
            database.executemany(
                f"INSERT INTO presences VALUES ('{kind}', {moving}, 'camera', ?1, {FIGURES}, ?3 * 20, ?1 * 30)",
                zip(when, *random.random((3, len(when))).tolist(), strict=True),
            )


def measure(folder: Path, question: str) -> str:
    command = [Path(sys.executable).with_name("skyground"), "find", folder, *question.split()]
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    told = subprocess.run(command, capture_output=True, text=True, check=True).stderr.strip()
    wall, after = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    return f"{wall:5.2f} s, {sum(after[:2]) - sum(before[:2]):5.2f} s of CPU  {question:38} {told}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=100)
    parser.add_argument("--drives", type=int, nargs="+", default=[1000, 4])
    options = parser.parse_args()
    for drives in options.drives:
        with TemporaryDirectory() as name:
            for number in range(drives):
                make_drive(
                    Path(name, f"{number}.mcap"), round(options.hours * 3600 / drives), np.random.default_rng(number)
                )
            size = sum(path.stat().st_size for path in Path(name).glob("*.sqlite"))
            print(f"{drives} drives, {size / options.hours / 1e6:.1f} MB of index an hour")
            for question in QUESTIONS:
                print(measure(Path(name), question), flush=True)


if __name__ == "__main__":
    main()
