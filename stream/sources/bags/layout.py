"""Which files make up a bag. It needs no extra, since every source is checked against it."""

import re
from pathlib import Path

from natsort import natsorted

_STORAGE_NAME = re.compile(r"(?P<name>[^.].*?)(_\d+)?\.(?P<kind>bag|db3|mcap)(\.active|\.zstd)?", re.IGNORECASE)


def storage_kind(path: Path) -> str:
    """`bag`, `db3`, `mcap` or nothing."""
    match = _STORAGE_NAME.fullmatch(path.name)
    return match["kind"].lower() if match else ""


def storage_files(folder: Path) -> list[Path]:
    """In the order of recording: drive_2.db3 before drive_10.db3."""
    files = {path for path in folder.iterdir() if storage_kind(path) and path.is_file()}
    # `ros2 bag play` leaves the unpacked copy of a compressed file beside it.
    return natsorted(files - {path.with_suffix("") for path in files})


def split_names(files: list[Path]) -> set[str]:
    """The names without the numbers that splitting adds. The parts of one bag share one."""
    return {match["name"] for path in files if (match := _STORAGE_NAME.fullmatch(path.name))}


def is_ros2_folder(folder: Path) -> bool:
    """A recorder that is killed writes no metadata.yaml, but it has named its files after their folder."""
    files = [path for path in storage_files(folder) if storage_kind(path) != "bag"]
    if not files or (folder / "metadata.yaml").is_file():
        return bool(files)
    return files[0].name.startswith(f"{folder.resolve().name}_0.") and len(split_names(files)) == 1
