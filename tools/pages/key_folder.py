"""The folder of key masks that annotation reads and writes. It is the only lasting record of the work."""

import hashlib
import logging
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from skyground.arrays import U8
from skyground.errors import InputError, OutputError
from skyground.models.classes import UNKNOWN
from skyground.models.kinds import SHIPPED_KINDS, Kinds
from skyground.models.labelsets.folders import read_classes, read_listed
from skyground.models.labelsets.keys import PNG_FILES, SOURCE_FILE, find_masks, is_named_by_kinds_file, key_matcher
from skyground.models.labelsets.kinds_txt import edited_text, read_legend
from skyground.models.labelsets.legend import CLASS_LEGEND, KINDS_FILE, KINDS_FOLDER, Legend
from skyground.models.labelsets.masks import check_shape, read_mask_file
from skyground.models.labelsets.png import encode_png
from skyground.models.labelsets.voc import find_class_list
from skyground.stream.frame import Frame
from skyground.stream.sinks.reservation import reserve_folder
from skyground.stream.sinks.sink import drafting, writing
from skyground.tools.propagation.key_source import KeySource, check_source

log = logging.getLogger(__name__)

KeyFiles = tuple[bytes | None, bytes | None]  # a key's class mask and its kind mask; None for no file

_MOVE_AWAY = "move it away, or choose another folder with --keys"


class KeyFolder:
    """Masks are grey PNGs of ids, read as `propagate` reads them. An edit would spoil any other sort, so it is refused.

    A key is a class mask and a kind mask. But masks that came with their own `kinds.txt` stay one file each.
    """

    def __init__(self, path: Path, kinds: Kinds = SHIPPED_KINDS, source: KeySource | None = None) -> None:
        self.path, self.model = path, kinds
        for mask in find_masks(path).values():
            if mask.parent != path or find_class_list(mask, path):
                raise InputError(f"{mask} is part of an export, whose ids annotate cannot keep; {_MOVE_AWAY}")
        self._single = is_named_by_kinds_file(path) and bool(self._masks())
        # Noted with the first change, so that a look at the wrong source binds nothing. The note means "classes".
        self._unnoted = None if self._single else source
        self._found = {mask.with_suffix(".png"): mask for mask in self._masks()}  # some may end in .PNG
        for draft in list(path.glob(".*.new")):
            self._install(draft.stem[1:])
        for mask in self._masks():
            if not read_mask_file(mask).is_grey:
                raise InputError(f"{mask} is not plain grey, and annotate keeps grey PNGs of ids; {_MOVE_AWAY}")
        legend, self._shapes, at_odds = self.legend(), {}, []
        for name in sorted(self.names()):
            if (ids := self.read(name, legend)) is not None:
                self._shapes[name] = ids.shape
                at_odds += [name] * self.is_at_odds(name, ids, legend)
        if at_odds:
            log.warning("The class and kind masks of keys such as %s disagree, and the kinds are believed", at_odds[0])

    def names(self) -> set[str]:
        return {mask.stem for mask in self._masks()}

    def stored_legend(self) -> Legend:
        """The folder's own kinds keep their ids, and the model's others take the next. The user may edit the file."""
        return self._listed().joined(Legend.of(self.model))

    def legend(self) -> Legend:
        """Also with an id for each class, so that one array holds what a key's two masks say."""
        return self.stored_legend() if self._single else self.stored_legend().joined(CLASS_LEGEND)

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
        key_of = key_matcher(self._shapes)
        for frame in frames:
            shape = frame.bgr.shape[:2]
            if unlike is None:
                unlike = {name for name, other in self._shapes.items() if other != shape}
            if (name := key_of(frame.name, frame.index)) in unlike:
                self.read(name, self.legend(), shape)
                unlike.remove(name)
            if not unlike:
                return

    def read(self, name: str, legend: Legend, shape: tuple[int, ...] | None = None) -> U8 | None:
        """HxW ids of `legend`, or None if there is no such key. A mask of another `shape` is refused."""
        class_path, kind_path = self._paths(name)
        ids = None
        if class_path.exists():
            ids = legend.ids_of(CLASS_LEGEND)[read_classes(class_path)]
            shape = check_shape(ids, class_path, shape or ids.shape).shape
        if kind_path.exists():
            kinds = read_listed(kind_path, self._listed())
            check_shape(kinds, kind_path, shape or kinds.shape)
            ids = kinds if ids is None else legend.overlay(kinds, ids)
        return ids

    def is_at_odds(self, name: str, ids: U8, legend: Legend) -> bool:
        """Whether the class mask says other than the key's `ids`, as after a kind has moved to another class."""
        path = self._paths(name)[0]
        return path.exists() and not np.array_equal(read_classes(path), legend.classes()[ids])

    def encode(self, ids: U8, legend: Legend) -> KeyFiles:
        """The files for `store`. The ids in them are in the legend's file by then."""
        self.save_legend(stored := self.stored_legend())
        kinds = encode_png(np.where(np.isin(ids, list(stored.names)), ids, np.uint8(UNKNOWN)), replaceable=False)
        return None if self._single else encode_png(legend.classes()[ids], replaceable=False), kinds

    def save_legend(self, legend: Legend) -> None:
        listed = self._listed()
        if (listed.names, listed.classes().tolist()) != (legend.names, legend.classes().tolist()):
            with writing(self.path):  # without `kinds/`, the legend would be taken for that of the class masks
                self._paths("")[1].parent.mkdir(exist_ok=True)
            self._replace(listed.path, edited_text(listed, legend).encode())

    def load(self, name: str) -> KeyFiles:
        classes, kinds = (path.read_bytes() if path.exists() else None for path in self._paths(name))
        return classes, kinds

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
        if self._unnoted and path.name != SOURCE_FILE:
            self._replace(self.path / SOURCE_FILE, self._unnoted.model_dump_json(indent=1).encode())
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

    def _listed(self) -> Legend:
        path = self.path / KINDS_FILE
        return read_legend(path, self.model) if path.exists() else Legend({}, {}, path)

    def _masks(self) -> list[Path]:
        return [mask for folder in (self.path, self.path / KINDS_FOLDER) for mask in folder.glob(PNG_FILES)]

    def _paths(self, name: str) -> tuple[Path, Path]:
        """The class mask and the kind mask. Single masks are kind masks, and no file is at the other path."""
        paths = [folder / f"{name}.png" for folder in (self.path, self.path / KINDS_FOLDER)]
        classes, kinds = (self._found.get(path, path) for path in (paths[::-1] if self._single else paths))
        return classes, kinds


@contextmanager
def open_key_folder(
    path: Path | None, source: Path, kinds: Kinds = SHIPPED_KINDS, **source_options: Any
) -> Iterator[KeyFolder]:
    """Holds the folder for this process and this source. Without a `path` it is named after the source."""
    named = path is not None
    path = path or Path(source.resolve().stem + re.sub(r"\W+", "-", source_options.get("topic") or "") + "-keys")
    with reserve_folder(path) as real:
        path = path if path.is_dir() else real  # as in absent/../keys
        folder = KeyFolder(path, kinds, KeySource.of(source, **source_options))
        if folder.names() and not check_source(path, source, **source_options) and not named:
            raise OutputError(
                f"{path} holds masks that may not be made from {source}; "
                f"pass --keys {path} to go on with them, or name another folder"
            )
        yield folder


def _draft(mask: Path) -> Path:
    return mask.with_name(f".{mask.stem}.new")
