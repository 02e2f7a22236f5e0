"""One grey PNG of class ids a frame."""

from pathlib import Path

import cv2

from skyground.arrays import U8
from skyground.errors import OutputError
from skyground.stream.frame import Frame
from skyground.stream.result import Result
from skyground.stream.sinks.sink import Sink, writing

# Most rows of a mask equal the row above.
_PNG_OPTIONS = [cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_UP]


class MaskWriter(Sink):
    def __init__(self, folder: Path, overwrite: bool = False) -> None:
        self._folder = folder
        if folder.exists() and not folder.is_dir():
            raise OutputError(f"{folder} is a file; masks need a folder")
        if not overwrite and any(folder.glob("*.[pP][nN][gG]")):
            raise OutputError(f"{folder} holds PNG files already; choose another folder, or pass --overwrite")
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)

    def write(self, result: Result, frame: Frame | None) -> None:
        self.write_labels(frame.name if frame else f"{result.index:06d}", result.labels)

    def write_labels(self, name: str, labels: U8) -> None:
        """The mask appears whole or not at all."""
        path = self._folder / f"{name}.png"
        draft = self._folder / ".mask.part"
        with writing(path):
            try:
                draft.write_bytes(cv2.imencode(".png", labels, _PNG_OPTIONS)[1].data)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

    def close(self) -> None:
        """Nothing is held back."""
