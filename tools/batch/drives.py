"""Finds the drives among files and folders, and names their outputs."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from natsort import natsorted

from skyground.stream.recording import is_recording
from skyground.stream.sources.bags.layout import is_ros2_folder, storage_files
from skyground.stream.sources.files.pictures import list_pictures

_VIDEO_NAME = re.compile(
    r"[^.].*\.(3gp|asf|av1|avi|dav|flv|h?26[45]|hevc|ivf|m2?ts|m4v|mjpe?g|mkv|mov|mp4|mpe?g|mxf|ogv|ts|webm|wmv|y4m)",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True)
class Drive:
    path: Path  # absolute, with links resolved

    @property
    def name(self) -> str:
        """The stem of its outputs. It depends on the path alone, so no choice of sources makes two collide."""
        readable = re.sub(r"[^\w-]+", "_", self.path.stem)[:48]
        return f"{readable}-{hashlib.sha256(os.fsencode(self.path)).hexdigest()[:10]}"


def find_drives(sources: Iterable[Path], out: Path) -> list[Drive]:
    """A source in which none is found is taken as a drive itself, so that it fails by name."""
    found = (path for source in sources for path in list(_search(source.resolve(), {out.resolve()})) or [source])
    return [Drive(path) for path in dict.fromkeys(path.resolve() for path in found)]


def _search(folder: Path, seen: set[Path]) -> Iterator[Path]:
    if not folder.is_dir():
        return
    seen.add(folder.resolve())
    if not os.access(folder, os.R_OK | os.X_OK) or is_ros2_folder(folder):
        yield folder
        return
    children = natsorted(child for child in folder.iterdir() if not child.name.startswith("."))
    folders = [child for child in children if child.is_dir()]
    files = [child for child in children if _VIDEO_NAME.fullmatch(child.name) and not child.is_dir()]
    files += [file for file in storage_files(folder) if not is_recording(file)]
    yield from files

    # Dashcams leave a thumbnail beside each video, and data sets a lone picture beside their folders.
    pictures = {picture.stem for picture in list_pictures(folder)} - {file.stem for file in files}
    if len(pictures) > bool(files or folders):
        yield folder
    for child in folders:
        if child.resolve() not in seen:
            yield from _search(child, seen)
