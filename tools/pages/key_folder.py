"""The folder of key masks that annotation reads and writes. It is the only lasting record of the work."""

import hashlib
import io
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from PIL import Image

from skyground.arrays import U8
from skyground.errors import InputError, OutputError
from skyground.models.classes import UNKNOWN, VERTICAL
from skyground.models.kind_files import KINDS_FILE, KINDS_FOLDER
from skyground.models.kinds import SHIPPED_KINDS, Kinds
from skyground.models.mask_files import read_mask_file
from skyground.stream.frame import Frame
from skyground.stream.sinks.reservation import reserve_folder
from skyground.stream.sinks.sink import drafting, writing
from skyground.tools.pages.key_legend import MIX, KeyLegend
from skyground.tools.propagation.key_source import NOTE, KeySource, check_source

KeyFiles = tuple[bytes | None, bytes | None]  # a key's class mask and its kind mask; None for no file

_MOVE_AWAY = "move it away, or choose another folder with --keys"


class KeyFolder:
    """Masks are grey PNGs of ids. A folder with any other sort is refused, since an edit would spoil it."""

    def __init__(self, path: Path, kinds: Kinds = SHIPPED_KINDS, source: KeySource | None = None) -> None:
        self.path = path
        self._model = kinds
        self._unnoted = source  # noted with the first change, so that a look at the wrong source binds nothing
        self._found = {mask.with_suffix(".png"): mask for mask in self._masks()}  # some may end in .PNG
        for draft in list(path.glob(".*.new")):
            self._install(draft.stem[1:])
        legend = self.legend()
        self._shapes = {name: mask.shape for name in self.names() if (mask := self.read(name, legend)) is not None}

    def names(self) -> set[str]:
        return {mask.stem for mask in self._masks()}

    def legend(self) -> KeyLegend:
        """Read afresh each time, since the user may rename a kind in the file."""
        return KeyLegend(self.path / KINDS_FILE, self._model)

    def revision(self) -> str:
        """Changes whenever a mask or the legend does, whoever changed it."""
        digest = hashlib.sha256()
        for path in [self.path / KINDS_FILE, *sorted(self._masks())]:
            with suppress(FileNotFoundError):
                stat = path.stat()
                digest.update(repr((path.name, stat.st_ino, stat.st_size, stat.st_mtime_ns)).encode())
        return digest.hexdigest()[:16]

    def check_sizes(self, frames: Iterable[Frame]) -> None:
        """Refuses a mask that does not fit its frame. Sizes may vary, so it reads on to any unlike the first frame."""
        unlike: set[str] | None = None
        for frame in frames:
            shape = frame.bgr.shape[:2]
            if unlike is None:
                unlike = {name for name, other in self._shapes.items() if other != shape}
            if frame.name in unlike:
                self.read(frame.name, self.legend(), shape)
                unlike.remove(frame.name)
            if not unlike:
                return

    def read(self, name: str, legend: KeyLegend, shape: tuple[int, ...] | None = None) -> U8 | None:
        """HxW labels of `legend`, or None if there is no such key. A mask of another `shape` is refused."""
        paths = class_path, kind_path = self._paths(name)
        classes, ids = masks = [_read(path) if path.exists() else None for path in paths]
        for path, mask in zip(paths, masks, strict=True):
            if mask is None:
                continue
            shape = shape or mask.shape
            if mask.shape != shape:
                raise InputError(
                    f"{path} is {mask.shape[1]}x{mask.shape[0]} and its frame is {shape[1]}x{shape[0]}; {_MOVE_AWAY}"
                )
        kinds = None if ids is None else legend.from_ids(ids, kind_path)
        if classes is None:
            return kinds
        if (strange := classes[(classes > VERTICAL) & (classes != UNKNOWN)]).size:
            raise InputError(f"{class_path} holds the value {strange[0]}, which is no class; {_MOVE_AWAY}")
        if kinds is None:
            return legend.from_classes(classes)
        if ((kinds != MIX) & (legend.classes(kinds) != classes)).any():
            raise InputError(f"{class_path} and {kind_path} disagree; move away the one that is out of date")
        return np.where(kinds == MIX, legend.from_classes(classes), kinds)

    def encode(self, labels: U8, legend: KeyLegend) -> KeyFiles:
        """The files for `store`. The ids in them are in the legend's file by then."""
        self.save_legend(legend)
        return encode_mask(legend.classes(labels)), encode_mask(legend.ids(labels))

    def save_legend(self, legend: KeyLegend) -> None:
        if text := legend.grown_file():
            with writing(self.path):  # without it, the legend would be taken for that of the class masks
                (self.path / KINDS_FOLDER).mkdir(exist_ok=True)
            self._replace(self.path / KINDS_FILE, text)

    def load(self, name: str) -> KeyFiles:
        class_path, kind_path = self._paths(name)
        return _load(class_path), _load(kind_path)

    def store(self, name: str, classes: bytes | None, kinds: bytes | None = None) -> None:
        """None removes that mask. At no moment does the folder hold part of a mask, or two that disagree."""
        class_path, kind_path = self._paths(name)
        if kinds is None:
            self._replace(kind_path, None)
            self._replace(class_path, classes)
        elif classes is None:
            self._replace(class_path, None)
            self._replace(kind_path, kinds)
        else:
            self._replace(_draft(kind_path), kinds)
            self._replace(_draft(class_path), classes)  # from here on, the next run would finish the change
            self._install(name)

    def _install(self, name: str) -> None:
        """Two files cannot be replaced at once, so for a moment a key has one: the one that says more."""
        class_path, kind_path = self._paths(name)
        with writing(class_path):
            if not kind_path.exists() and class_path.exists():
                order = class_path, kind_path
            else:
                order = kind_path, class_path
                class_path.unlink(missing_ok=True)
            for path in order:
                if _draft(path).exists():
                    _draft(path).replace(path)

    def _replace(self, path: Path, content: bytes | None) -> None:
        if self._unnoted and path.name != NOTE:
            self._replace(self.path / NOTE, self._unnoted.model_dump_json(indent=1).encode())
            self._unnoted = None
        with writing(path):
            if content is None:
                path.unlink(missing_ok=True)
                return
            path.parent.mkdir(exist_ok=True)
            with drafting(path, path.with_name(".draft")) as draft, draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())

    def _masks(self) -> list[Path]:
        return [mask for folder in (self.path, self.path / KINDS_FOLDER) for mask in folder.glob("[!.]*.[pP][nN][gG]")]

    def _paths(self, name: str) -> tuple[Path, Path]:
        classes, kinds = self.path / f"{name}.png", self.path / KINDS_FOLDER / f"{name}.png"
        return self._found.get(classes, classes), self._found.get(kinds, kinds)


@contextmanager
def open_key_folder(
    path: Path | None,
    source: Path,
    kinds: Kinds = SHIPPED_KINDS,
    *,
    topic: str | None = None,
    track: int | None = None,
    rotate: int = 0,
) -> Iterator[KeyFolder]:
    """Holds the folder for this process and this source. Without a `path` it is named after the source."""
    named = path is not None
    path = path or Path(source.resolve().stem + re.sub(r"\W+", "-", topic or "") + "-keys")
    with reserve_folder(path) as real:
        path = path if path.is_dir() else real  # as in absent/../keys
        folder = KeyFolder(path, kinds, KeySource.of(source, topic=topic, track=track, rotate=rotate))
        if folder.names() and not check_source(path, source, topic=topic, track=track, rotate=rotate) and not named:
            raise OutputError(
                f"{path} holds masks that may not be made from {source}; "
                f"pass --keys {path} to go on with them, or name another folder"
            )
        yield folder


def encode_mask(ids: U8) -> bytes:
    png = io.BytesIO()
    Image.fromarray(ids).save(png, "PNG", compress_level=3)
    return png.getvalue()


def _draft(mask: Path) -> Path:
    return mask.with_name(f".{mask.stem}.new")


def _load(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def _read(path: Path) -> U8:
    file = read_mask_file(path)
    if not file.is_grey:
        raise InputError(f"{path} is not plain grey, and annotate keeps grey PNGs of ids; {_MOVE_AWAY}")
    return file.ids()
