"""When the next key frame is taken: at an interval, and early when something new appears, within a budget."""

from enum import Enum, auto

import cv2
import numpy as np

from skyground.arrays import F32
from skyground.configs.settings import KeyFrameSettings

_CELL = 6  # flow-grid pixels: about the smallest thing that the encoder can see
_USUAL_MARGIN = 1.5
_BASELINE_RATE = 0.3  # how quickly a cell's usual mismatch follows what it has just shown


class Decision(Enum):
    WAIT = auto()
    DUE = auto()
    URGENT = auto()


class Schedule:
    """Each frame earns a share of a pass, and up to `burst` passes can be saved for surprises.

    A surprise is a mismatch with the key frame well above what is usual at that place, so that the roadside rushing
    past is none. The fewer passes are saved, the greater it must be, which keeps some for a real one. One that leaps
    within a frame is urgent: it may borrow a pass, and does not wait for one that is under way.
    """

    def __init__(self, settings: KeyFrameSettings) -> None:
        self._settings = settings
        self._saved = float(settings.burst)
        self._age = 0.0  # frames since the last key frame
        self._usual: F32 | np.float32 = np.float32(0)
        self._surprise = 0.0
        self.due_next = False  # at the present frame rate

    def review(self, mismatch: F32, seconds: float, busy: bool) -> Decision:
        """Whether this frame, `seconds` after the last, is to be a key frame, which then is paid for."""
        settings = self._settings
        frames = max(seconds * settings.nominal_fps, 1)  # a slow camera's view ages as fast, and it has time to spare
        self._age += frames
        self.due_next = self._age < settings.interval <= self._age + frames
        self._saved = min(self._saved + frames / settings.least_mean_interval, settings.burst)

        size = mismatch.shape[1] // _CELL, mismatch.shape[0] // _CELL
        cells = cv2.resize(mismatch[: size[1] * _CELL, : size[0] * _CELL], size, interpolation=cv2.INTER_AREA)
        before, self._surprise = self._surprise, max(float((cells - _USUAL_MARGIN * self._usual).max()), 0)
        urgent = self._saved > 0 and self._surprise - before > settings.alarm * frames
        early = self._saved >= 1 and self._surprise * self._saved > settings.novelty * settings.burst
        if not urgent and (busy or not (early or self._age >= settings.interval)):
            return Decision.WAIT

        self._saved, self._age = max(self._saved - 1, -1), 0
        spread = np.asarray(cv2.dilate(cells, np.ones((3, 3), np.uint8)), np.float32)
        self._usual = self._usual + np.float32(_BASELINE_RATE) * (spread - self._usual)
        return Decision.URGENT if urgent else Decision.DUE
