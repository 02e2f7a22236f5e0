"""Reads a drive's pictures again for one tab, in a thread of its own: a far seek in a video can take minutes."""

import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache

import cv2
import numpy as np

from skyground.stream.frame import Frame
from skyground.stream.result import Result
from skyground.tools.pages.snapshot import shown_size
from skyground.tools.provenance import SourceFrames

KEPT_PICTURES = 30
WAIT_SECONDS = 0.5  # after which the labels are shown alone, and the picture follows

OpenPictures = Callable[[], SourceFrames]


class PictureReader:
    def __init__(self, open_pictures: OpenPictures) -> None:
        self._open = open_pictures
        self._found: dict[int, Frame | str] = {}  # by frame index: the picture, or why there is none
        self._wanted: list[Result] = []
        self._closed = False
        self._changed = threading.Condition()
        threading.Thread(target=self._work, name="pictures", daemon=True).start()

    def picture(self, result: Result, earlier: Callable[[], Sequence[Result]] = tuple) -> Frame | str | None:
        """None until it is found. The `earlier` ones are kept on the way, so that not every step back is a seek."""
        with self._changed:
            if result.index not in self._found:
                if result.index not in (each.index for each in self._wanted[-1:]):
                    self._wanted = [*earlier()[1 - KEPT_PICTURES :], result]
                    self._changed.notify_all()
                self._changed.wait_for(lambda: result.index in self._found, WAIT_SECONDS)
            return self._found.get(result.index)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _work(self) -> None:
        with ExitStack() as resources:
            pictures = cache(lambda: resources.enter_context(closing(self._open())))
            while result := self._next():
                found: Frame | str
                try:
                    frame, size = pictures().frame(result), shown_size(result.width, result.height)
                    found = replace(frame, bgr=np.asarray(cv2.resize(frame.bgr, size)))
                except Exception as error:  # or the page would wait for ever
                    found = str(error)
                with self._changed:
                    self._wanted = [each for each in self._wanted if each.index != result.index]
                    self._found.pop(result.index, None)
                    self._found[result.index] = found
                    if len(self._found) > KEPT_PICTURES:
                        del self._found[next(iter(self._found))]
                    self._changed.notify_all()

    def _next(self) -> Result | None:
        with self._changed:
            self._changed.wait_for(lambda: self._wanted or self._closed)
            return None if self._closed else self._wanted[0]
