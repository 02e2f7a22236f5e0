"""One grey PNG of class ids a frame."""

import logging
import os
from contextlib import ExitStack
from pathlib import Path

from skyground.arrays import U8
from skyground.errors import OutputError
from skyground.stream.frame import Frame
from skyground.stream.result import Result
from skyground.stream.sinks.mask_png import encode_png, is_ours
from skyground.stream.sinks.reservation import reserve_folder
from skyground.stream.sinks.sink import Sink, drafting, writing

log = logging.getLogger(__name__)


class MaskWriter(Sink):
    """With `overwrite`, an earlier run's masks go when the first new one comes. Other pictures are never touched."""

    def __init__(self, folder: Path, overwrite: bool = False) -> None:
        self._named = folder
        self._told_of_names = False
        with ExitStack() as stack:
            self._folder = stack.enter_context(reserve_folder(folder))
            pictures = list(self._folder.glob("*.[pP][nN][gG]"))
            if pictures and not overwrite:
                raise OutputError(f"{folder} holds PNG files already; choose another folder, or pass --overwrite")
            self._earlier = set(filter(is_ours, pictures))
            self._reservation = stack.pop_all()
        if others := set(pictures) - self._earlier:
            log.warning("%s holds PNG files that are not Skyground's, such as %s; they stay", folder, min(others).name)

    def write(self, result: Result, frame: Frame | None) -> None:
        name = frame.name if frame else result.name
        if not (name or self._told_of_names):
            self._told_of_names = True
            log.warning("The results hold no picture names, so the masks in %s are numbered by frame", self._named)
        self.write_labels(name or f"{result.index:06d}", result.labels)

    def write_labels(self, name: str, labels: U8) -> None:
        """The mask appears whole or not at all."""
        if "/" in name or "\0" in name:  # a recording may come from anywhere
            raise OutputError(f"cannot write a mask named {name!r} in {self._named}: that is not a file's name")
        path, shown = self._folder / f"{name}.png", self._named / f"{name}.png"
        with writing(shown):
            if os.path.lexists(path) and not is_ours(path):
                raise OutputError(f"{shown} was made or edited by another program; move it, or choose another folder")
            while self._earlier:
                self._earlier.pop().unlink(missing_ok=True)
            with drafting(path, self._folder / ".mask.part") as draft:
                draft.write_bytes(encode_png(labels))

    def close(self) -> None:
        self._reservation.close()
