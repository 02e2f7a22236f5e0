"""What every output has in common."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol, TypeVar

from skyground.errors import OutputError
from skyground.stream.frame import Frame
from skyground.stream.recording import is_recording
from skyground.stream.result import Result
from skyground.stream.transport.status import Status

SomeSink = TypeVar("SomeSink", bound="Sink")

OVERLAY_FORMATS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska"}


class Sink(Protocol):
    """Takes results in order. Subclass it to get `with` from `close`, and to ignore statuses."""

    def write(self, result: Result, frame: Frame | None) -> None:
        """`frame` is None when a recording is republished, since it holds no pictures."""

    def write_status(self, status: Status) -> None:
        """Each camera's, ten times a second from the heartbeat's thread, and once more when the run has ended."""
        return

    def close(self) -> None: ...

    def __enter__(self: SomeSink) -> SomeSink:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.close()


def real_path(path: Path) -> Path:
    """Where `path` leads through links and `..`, even past folders that are yet to be made."""
    return Path(os.path.realpath(path))


def claim_file(path: Path, overwrite: bool) -> None:
    """Checks before any work is done that `path` may be written. It touches no file."""
    target = real_path(path)
    with writing(path):
        if target.is_dir():
            raise OutputError(f"{path} is a folder; name a file")
        if not overwrite and target.exists() and target.stat().st_size:  # a killed run may leave an empty one
            raise OutputError(f"{path} exists already; choose another name, or pass `overwrite`")
        target.parent.mkdir(parents=True, exist_ok=True)


def protect_source(source: Path, *outputs: Path | None) -> None:
    """Even `overwrite` never lets an output replace what is being read: a file, or a folder and the files in it."""
    existing = {identity: output for output in outputs if output and (identity := _identity(output))}
    for place in _places(real_path(source)) if existing else ():
        if output := existing.get(_identity(place)):
            raise OutputError(f"writing to {output} would replace the source {source}; choose another output")


def _places(source: Path) -> Iterator[Path]:
    """What no output may be. Masks are PNG files, so that includes the folder where a PNG really lies."""
    yield source
    if source.is_dir():
        for entry in source.iterdir():
            # Overlays and recordings may be kept beside the pictures that they were made from.
            kept = entry.suffix.lower() in OVERLAY_FORMATS or (entry.suffix.lower() == ".mcap" and is_recording(entry))
            if entry.is_file() and not kept:
                yield from _places(real_path(entry)) if entry.is_symlink() else (entry,)
    elif source.suffix.lower() == ".png":
        yield source.parent


def _identity(path: Path) -> tuple[int, ...]:
    """The same for every name of a file, hard links too. Empty if there is none."""
    try:
        status = real_path(path).stat()
    except OSError:
        return ()
    return status.st_dev, status.st_ino


@contextmanager
def drafting(path: Path, draft: Path) -> Iterator[Path]:
    """`draft` takes the place of `path` if the block ends well, so that the file appears whole or not at all."""
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Names the output in a failure such as a full disk."""
    try:
        yield
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror or error}") from error
