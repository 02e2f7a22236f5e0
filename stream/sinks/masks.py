"""One grey PNG a frame, of class ids or of kind ids."""

import logging
import os
import re
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from skyground.arrays import U8
from skyground.errors import OutputError
from skyground.models.labelsets.kinds_txt import legend_text
from skyground.models.labelsets.legend import KINDS_FILE, Legend
from skyground.models.labelsets.png import encode_png, is_legend_of, is_ours
from skyground.stream.frame import Frame
from skyground.stream.result import Result
from skyground.stream.sinks.reservation import reserve_folder
from skyground.stream.sinks.sink import Sink, drafting, writing

log = logging.getLogger(__name__)


class MaskWriter(Sink):
    """With `overwrite`, an earlier run's masks go when the first new one comes. Other files are never touched.

    One that stands where a mask may come is refused at the start: a mask is named by its frame's number, or by one of
    `names`, which is read only if the folder holds other pictures. With `kinds`, masks hold kinds and have a legend.
    """

    def __init__(
        self, folder: Path, overwrite: bool = False, *, names: Iterable[str] = (), kinds: bool = False
    ) -> None:
        self._named, self._kinds = folder, kinds
        self._told_of_names = self._has_legend = False
        with ExitStack() as stack:
            self._folder = stack.enter_context(reserve_folder(folder))
            pictures = sorted(self._folder.glob("*.[pP][nN][gG]"))
            if pictures and not overwrite:
                raise OutputError(f"{folder} holds PNG files already; choose another folder, or pass `overwrite`")
            self._earlier = list(filter(is_ours, pictures))
            others = sorted(set(pictures) - set(self._earlier))
            coming = {name.casefold() for name in names} if others else set()
            for path in others:
                if re.fullmatch(r"\d{6,}", path.stem) or path.stem.casefold() in coming:
                    raise self._not_ours(path)
            legend = self._folder / KINDS_FILE
            if self._earlier and is_legend_of(legend, self._earlier[0]):
                self._earlier.append(legend)
            elif kinds and os.path.lexists(legend):
                raise self._not_ours(legend)
            self._reservation = stack.pop_all()
        if others:
            log.warning("%s holds PNG files that are not Skyground's, such as %s; they stay", folder, others[0].name)

    def write(self, result: Result, frame: Frame | None) -> None:
        name = frame.name if frame else result.name
        if not (name or self._told_of_names):
            self._told_of_names = True
            log.warning("The results hold no picture names, so the masks in %s are numbered by frame", self._named)
        name = name or f"{result.index:06d}"
        if self._kinds:
            kinds = dict(zip(result.kind_names, result.kind_classes, strict=True))
            self.write_labels(name, result.kinds, legend_text(Legend.of(kinds)))
        else:
            self.write_labels(name, result.labels)

    def write_labels(self, name: str, labels: U8, legend: str = "") -> None:
        """The mask appears whole or not at all. A writer of `kinds` keeps the `legend` beside it."""
        if "/" in name or "\0" in name:  # a recording may come from anywhere
            raise OutputError(f"cannot write a mask named {name!r} in {self._named}: that is not a file's name")
        path, text = self._folder / f"{name}.png", legend.encode()
        with writing(self._named / path.name):
            if os.path.lexists(path) and not is_ours(path):
                raise self._not_ours(path)
            while self._earlier:
                self._earlier.pop().unlink(missing_ok=True)
        self._save(path, encode_png(labels, text))
        if self._kinds and not self._has_legend:
            self._save(self._folder / KINDS_FILE, text)
            self._has_legend = True

    def close(self) -> None:
        self._reservation.close()

    def _save(self, path: Path, data: bytes) -> None:
        with writing(self._named / path.name), drafting(path, self._folder / ".mask.part") as draft:
            draft.write_bytes(data)

    def _not_ours(self, path: Path) -> OutputError:
        problem = (
            "is not the legend of the masks there"
            if path.name == KINDS_FILE
            else "was made or edited by another program"
        )
        return OutputError(f"{self._named / path.name} {problem}; move it, or choose another folder")
