"""Which source a folder of key masks was drawn on. It is known by its content, so it may be moved or renamed."""

import hashlib
import os
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from skyground.configs.text_files import read_text
from skyground.errors import InputError
from skyground.models.labelsets.keys import SOURCE_FILE
from skyground.models.picture_files import is_picture
from skyground.tools.provenance import source_files

_SAMPLES = 16  # of a folder's files, and of a file's blocks
_BLOCK_BYTES = 1 << 16


class KeySource(BaseModel):
    path: str  # only for messages
    digests: dict[str, str]  # of pictures by stem, and of other files by their place in the source
    topic: str | None = None
    track: int | None = None
    rotate: int = 0

    @classmethod
    def of(cls, source: Path, **source_options: Any) -> "KeySource":
        """Of the options of `open_recorded`, it keeps those that change the pictures."""
        files = _files(source)
        sampled = {sorted(files)[len(files) * k // _SAMPLES] for k in range(_SAMPLES) if files}
        digests = {name: _digest(files[name]) for name in sorted(sampled)}
        return cls(path=_text(source.resolve()), digests=digests, **source_options)

    def is_in(self, source: Path) -> bool:
        """A folder may have gained or lost pictures since."""
        files = _files(source)
        shared = self.digests.keys() & files.keys()
        return bool(shared) and all(_digest(files[name]) == self.digests[name] for name in shared)


def check_source(
    folder: Path, source: Path, *, topic: str | None = None, track: int | None = None, rotate: int = 0, **_: object
) -> bool:
    """Refuses masks that were drawn on other frames. False if the folder does not say what they were drawn on."""
    note = folder / SOURCE_FILE
    if not (note.is_file() and source.exists()):  # opening the source reports that it is missing
        return False
    try:
        if not (text := read_text(note, errors="surrogateescape")).startswith("/"):
            noted = KeySource.model_validate_json(text)
        elif Path(text).exists():  # the first release noted only a path, which tells nothing once the source has moved
            noted = KeySource.of(Path(text), topic=topic, track=track, rotate=rotate)
        else:
            return False
    except ValueError as error:
        raise InputError(f"{note} cannot be read; delete it if the masks beside it belong to this source") from error
    if not noted.is_in(source):
        raise InputError(
            f"{folder} holds masks that were not made from {source}, but from {noted.path}; "
            f"choose another folder with `keys`, or delete {note} if the frames are the same"
        )
    # A bag opens without a topic only if it has one camera.
    topics = [name.strip("/") for name in (noted.topic, topic) if name]
    for option, then, same in (
        ("topic", noted.topic, len(set(topics)) < 2),
        ("track", noted.track, noted.track == track),
        ("rotate", noted.rotate or None, noted.rotate == rotate),
    ):
        if not same:
            made = f"without `{option}`" if then is None else f"with `{option}` {then}"
            raise InputError(f"the masks in {folder} were made {made}; do the same, or choose another `keys`")
    return True


def _files(source: Path) -> dict[str, Path]:
    files = enumerate(source_files(source))
    return {_text(path.stem) if is_picture(path) else f"/{place}": path for place, path in files}


def _digest(path: Path) -> str:
    """Of the size and of blocks from all over the file, so that a drive of any length takes no time."""
    try:
        with path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            digest = hashlib.sha256(str(size).encode())
            for k in range(_SAMPLES):
                file.seek(size * k // _SAMPLES)
                digest.update(file.read(_BLOCK_BYTES))
    except OSError:
        return ""  # the source's reader reports it
    return digest.hexdigest()[:32]


def _text(name: Path | str) -> str:
    """A file's name need not be UTF-8, and JSON must."""
    return os.fsencode(name).decode(errors="backslashreplace")
