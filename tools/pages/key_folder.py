"""The folder of key masks that annotation reads and writes. It is the only lasting record of the work."""

import hashlib
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from PIL import Image

from skyground.arrays import U8
from skyground.errors import InputError, OutputError
from skyground.models.classes import UNKNOWN, VERTICAL
from skyground.models.mask_files import read_mask_file
from skyground.stream.sinks.reservation import reserve_folder
from skyground.stream.sinks.sink import drafting, writing
from skyground.tools.propagation.key_source import NOTE, KeySource, check_source


class KeyFolder:
    """Masks are grey PNGs of class ids. A folder with any other kind is refused, since an edit would spoil it."""

    def __init__(self, path: Path, source: KeySource | None = None) -> None:
        self.path = path
        self._unnoted = source  # noted with the first change, so that a look at the wrong source binds nothing
        self._found = self._files()
        for name in self._found:
            self.read(name)

    def names(self) -> set[str]:
        return set(self._files())

    def revision(self) -> str:
        """Changes whenever a mask does, whoever changed it."""
        digest = hashlib.sha256()
        for path in sorted(self._files().values()):
            with suppress(FileNotFoundError):
                stat = path.stat()
                digest.update(repr((path.name, stat.st_ino, stat.st_size, stat.st_mtime_ns)).encode())
        return digest.hexdigest()[:16]

    def read(self, name: str) -> U8 | None:
        path = self._file(name)
        return _read(path) if path.exists() else None

    def load(self, name: str) -> bytes | None:
        try:
            return self._file(name).read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise InputError(f"cannot read {self._file(name)}: {error.strerror}") from error

    def store(self, name: str, png: bytes | None) -> None:
        """None removes the mask. A crash or a power cut leaves the old one or the new one, whole."""
        if self._unnoted:
            self._replace(self.path / NOTE, self._unnoted.model_dump_json(indent=1).encode())
            self._unnoted = None
        self._replace(self._file(name), png)

    def _replace(self, path: Path, content: bytes | None) -> None:
        with writing(path):
            if content is None:
                path.unlink(missing_ok=True)
                return
            with drafting(path, self.path / ".draft") as draft, draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())

    def _files(self) -> dict[str, Path]:
        return {path.stem: path for path in self.path.glob("[!.]*.[pP][nN][gG]")}

    def _file(self, name: str) -> Path:
        return self._found.get(name, self.path / f"{name}.png")  # one that was there may end in .PNG


@contextmanager
def open_key_folder(
    path: Path | None, source: Path, *, topic: str | None = None, track: int | None = None, rotate: int = 0
) -> Iterator[KeyFolder]:
    """Holds the folder for this process and this source. Without a `path` it is named after the source."""
    named = path is not None
    path = path or Path(source.resolve().stem + re.sub(r"\W+", "-", topic or "") + "-keys")
    with reserve_folder(path) as real:
        path = path if path.is_dir() else real  # as in absent/../keys
        folder = KeyFolder(path, KeySource.of(source, topic=topic, track=track, rotate=rotate))
        if folder.names() and not check_source(path, source, topic=topic, track=track, rotate=rotate) and not named:
            raise OutputError(
                f"{path} holds masks that may not be made from {source}; "
                f"pass --keys {path} to go on with them, or name another folder"
            )
        yield folder


def encode_mask(labels: U8) -> bytes:
    png = io.BytesIO()
    Image.fromarray(labels).save(png, "PNG", compress_level=3)
    return png.getvalue()


def _read(path: Path) -> U8:
    advice = "annotate keeps grey PNGs of class ids, so move it away or choose another folder with --keys"
    file = read_mask_file(path)
    if not file.is_grey:
        raise InputError(f"{path} is not plain grey; {advice}")
    labels = file.ids()
    strange = labels[(labels > VERTICAL) & (labels != UNKNOWN)]
    if strange.size:
        raise InputError(f"{path} holds the value {strange[0]}, which is no class of Skyground's; {advice}")
    return labels
