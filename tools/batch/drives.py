"""Finds the drives among files and folders, and names their outputs."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from natsort import natsorted

from skyground.stream.sources.bags.layout import is_ros2_folder
from skyground.stream.sources.files.pictures import list_pictures
from skyground.stream.sources.recorded import drive_files, report_passed_over


@dataclass(frozen=True)
class Drive:
    path: Path  # absolute, with links resolved

    @property
    def name(self) -> str:
        """The stem of its outputs. It depends on the path alone, so no choice of sources makes two collide."""
        readable = re.sub(r"[^\w-]+", "_", self.path.stem)[:48]
        return f"{readable}-{hashlib.sha256(os.fsencode(self.path)).hexdigest()[:10]}"

    @property
    def folder(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent


def find_drives(sources: Iterable[Path], out: Path) -> list[Drive]:
    """A source in which none is found is taken as a drive itself, so that it fails by name."""
    others: set[Path] = set()
    found = [path for source in sources for path in [*_search(source.resolve(), {out.resolve()}, others)] or [source]]
    paths = dict.fromkeys(path.resolve() for path in found)
    report_passed_over(sorted(others - paths.keys()))
    return [Drive(path) for path in paths]


def _search(folder: Path, seen: set[Path], others: set[Path]) -> Iterator[Path]:
    """Adds the files that it passes over to `others`."""
    if not folder.is_dir():
        return
    seen.add(folder.resolve())
    if not os.access(folder, os.R_OK | os.X_OK) or is_ros2_folder(folder):
        yield folder
        return
    folders = natsorted(child for child in folder.iterdir() if child.is_dir() and not child.name.startswith("."))
    files, rest = drive_files(folder)
    others.update(rest)
    yield from files

    # Dashcams leave a thumbnail beside each video, and data sets a lone picture beside their folders.
    pictures = {picture.stem for picture in list_pictures(folder)} - {file.stem for file in files}
    if len(pictures) > bool(files or folders):
        yield folder
    for child in folders:
        if child.resolve() not in seen:
            yield from _search(child, seen, others)
