"""From the files and folders that the user named to an index for each recording."""

import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from skyground.errors import InputError
from skyground.stream.recording import is_recording
from skyground.tools.cells import counted
from skyground.tools.finding.index import Index, stored_index

log = logging.getLogger(__name__)


def open_indices(paths: Sequence[Path], problems: list[str]) -> list[Index]:
    """Builds those that are missing or out of date. A recording that cannot be read is added to `problems`."""
    found: dict[Path, Index | None] = {}
    # `out/*` names a batch's tables and indices too.
    for path in [path for path in paths if not path.name.endswith((".csv", ".index.sqlite"))] or paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        recordings = dict(_recordings(path, problems))
        if not recordings:
            what = "holds no" if path.is_dir() else "is not a readable"
            raise InputError(f"{path} {what} Skyground recording; `skyground batch` makes recordings of drives")
        found |= recordings
    indices = [index for index in found.values() if index]
    if missing := [path for path, index in found.items() if not index]:
        indices += _build(missing, problems)
    return sorted(indices, key=lambda index: index.recording)


def _recordings(path: Path, problems: list[str]) -> Iterator[tuple[Path, Index | None]]:
    """Bags, which may lie among them, are passed over."""
    for file in _mcap_files(path.resolve(), problems) if path.is_dir() else [path]:
        real = file.resolve() if file.is_symlink() or file == path else file
        if (index := stored_index(real)) or is_recording(real):
            yield real, index
        elif not os.access(real, os.R_OK):
            problems.append(f"{file} cannot be read")


def _mcap_files(top: Path, problems: list[str]) -> Iterator[Path]:
    seen = set()
    walk = os.walk(top, onerror=lambda error: problems.append(f"{error.filename}: {error.strerror}"), followlinks=True)
    for name, folders, files in walk:
        folder = Path(name).resolve()
        folders[:] = [each for each in folders if folder not in seen and not each.startswith(".")]
        seen.add(folder)
        yield from (folder / file for file in files if file.lower().endswith(".mcap") and not file.startswith("."))


def _build(recordings: list[Path], problems: list[str]) -> Iterator[Index]:
    # Loaded here, since the video libraries would take much of the time of a search.
    from tqdm import tqdm

    from skyground.tools.finding.indexing import build_index

    log.info("Indexing %s, once", counted(len(recordings), "recording"))
    with tqdm(unit=" frames", disable=None, leave=False) as bar:
        for number, path in enumerate(recordings, 1):
            bar.set_description(f"{number}/{len(recordings)}", refresh=False)
            try:
                yield build_index(path, bar.update)
            except InputError as error:
                problems.append(str(error))
