"""The folder of key masks that annotation reads and writes. It is the only lasting record of the work."""

import io
import os
import re
from pathlib import Path

import numpy as np
from PIL import Image

from skyground.arrays import U8
from skyground.errors import InputError, OutputError
from skyground.models.classes import UNKNOWN, VERTICAL
from skyground.stream.sinks.sink import writing


class KeyFolder:
    """Masks are 8-bit grey PNGs of class ids. A folder with any other kind is refused, since an edit would spoil it."""

    def __init__(self, path: Path) -> None:
        if path.exists() and not path.is_dir():
            raise OutputError(f"{path} is a file; key masks need a folder")
        with writing(path):
            path.mkdir(parents=True, exist_ok=True)
        self.path = path
        self._found = self._files()
        for name in self._found:
            self.read(name)

    def names(self) -> set[str]:
        return set(self._files())

    def read(self, name: str) -> U8 | None:
        saved = self.load(name)
        return None if saved is None else _decode(saved, self._file(name))

    def load(self, name: str) -> bytes | None:
        try:
            return self._file(name).read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise InputError(f"cannot read {self._file(name)}: {error.strerror}") from error

    def store(self, name: str, png: bytes | None) -> None:
        """None removes the mask. A crash or a power cut leaves the old one or the new one, whole."""
        path, draft = self._file(name), self.path / f".draft-{os.getpid()}"
        with writing(path):
            if png is None:
                path.unlink(missing_ok=True)
                return
            try:
                with draft.open("wb") as file:
                    file.write(png)
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

    def _files(self) -> dict[str, Path]:
        return {path.stem: path for path in self.path.glob("[!.]*.[pP][nN][gG]")}

    def _file(self, name: str) -> Path:
        return self._found.get(name, self.path / f"{name}.png")  # one that was there may end in .PNG


def folder_for(source: Path, topic: str | None) -> KeyFolder:
    """The folder to use when none is named. Sources in different places can share a name, so it notes its own."""
    folder = KeyFolder(Path(source.stem + re.sub(r"\W+", "-", topic or "") + "-keys"))
    note, mine = folder.path / ".source", os.fsencode(source)
    with writing(note):
        if folder.names() and not (note.exists() and note.read_bytes() == mine):
            raise OutputError(
                f"{folder.path} holds masks that were not made from {source}; "
                f"pass --keys {folder.path} to go on with them, or name another folder"
            )
        note.write_bytes(mine)
    return folder


def encode_mask(labels: U8) -> bytes:
    png = io.BytesIO()
    Image.fromarray(labels).save(png, "PNG", compress_level=3)
    return png.getvalue()


def _decode(png: bytes, path: Path) -> U8:
    advice = "annotate keeps grey PNGs of class ids, so move it away or choose another folder with --keys"
    try:
        with Image.open(io.BytesIO(png), formats=["PNG"]) as image:
            if image.mode != "L":
                raise InputError(f"{path} is not 8-bit grey; {advice}")
            labels = np.array(image)
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} is not a whole PNG file; {advice}") from error
    strange = labels[(labels > VERTICAL) & (labels != UNKNOWN)]
    if strange.size:
        raise InputError(f"{path} holds the value {strange[0]}, which is no class of Skyground's; {advice}")
    return labels
