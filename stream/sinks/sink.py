"""What every output has in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import TracebackType
from typing import Protocol, TypeVar

from skyground.errors import OutputError
from skyground.stream.frame import Frame
from skyground.stream.result import Result

SomeSink = TypeVar("SomeSink", bound="Sink")


class Sink(Protocol):
    """Takes results in order. Subclass it to get `with` from `close`."""

    def write(self, result: Result, frame: Frame | None) -> None:
        """`frame` is None when a recording is republished, since it holds no pictures."""

    def close(self) -> None: ...

    def __enter__(self: SomeSink) -> SomeSink:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()


def claim_file(path: Path, overwrite: bool) -> None:
    """Checks before any work is done that `path` may be written. It touches no file."""
    if path.is_dir():
        raise OutputError(f"{path} is a folder; name a file")
    if path.exists() and not overwrite:
        raise OutputError(f"{path} exists already; choose another name, or pass --overwrite")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)


def protect_source(source: Path, *outputs: Path | None) -> None:
    """Even --overwrite never lets an output replace what is being read."""
    for output in outputs:
        if output and output.exists() and source.exists():
            same_picture = source.suffix == ".png" and output.samefile(source.absolute().parent)
            if same_picture or output.samefile(source):
                raise OutputError(f"writing to {output} would replace the source; choose another output")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Names the output in a failure such as a full disk."""
    try:
        yield
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror or error}") from error
