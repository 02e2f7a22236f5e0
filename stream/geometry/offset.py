"""The camera's lasting offset from its calibration, as a knock or a sagging mount leaves it.

On the move, the direction of travel measures it. At rest, the picture's shift from an anchor does.
"""

import math
import statistics
from collections import deque
from typing import TYPE_CHECKING

import cv2
import numpy as np

from skyground.arrays import U8
from skyground.stream.geometry.anchor import Anchor
from skyground.stream.geometry.lens import Lens

if TYPE_CHECKING:
    from skyground.stream.pipeline.observe.picture import Picture

MOST_MISFIT = math.radians(2)  # less may be a dive under braking
REVIEW = 10.0  # seconds of travel over which the calibration's pitch is checked
_KNOCK = math.radians(4)  # from the calibration, beyond which no range is given
_KNOCK_SECONDS = 0.6  # of travel, over which that is judged
_JOLT_SECONDS = 0.5  # over which the flow's turns add up to a knock; a ramp tilts a slow vehicle more slowly


class Offset:
    def __init__(self, lens: Lens) -> None:
        """`lens` is for the flow grid."""
        self._focal = lens.fy
        self._taper = np.asarray(cv2.createHanningWindow((lens.width // 2, lens.height // 2), cv2.CV_32F), np.float32)
        self.pitch = 0.0  # radians further down than the calibration says
        self._roll = 0.0  # since the vehicle stopped; travel cannot show it
        self._recent: deque[tuple[float, float]] = deque()  # seconds, and the pitch that travel showed
        self._jolt = self._tilt = 0.0  # the flow's turns, summed over a moment and over some seconds
        self._jolted = False  # the pitch follows those turns
        self._anchor: Anchor | None = None
        self.steady: Anchor | None = None  # the anchor from before a jolt that has not ended

    @property
    def knocked(self) -> bool:
        return max(abs(self.pitch), abs(self._roll)) > _KNOCK

    @property
    def confirmed(self) -> bool:
        """Whether travel has shown the pitch, rightly calibrated or not."""
        return len(self._recent) >= 3

    def note_turn(self, turn: float, seconds: float) -> None:
        """A quick tilt may be a knock or a hump, so the pitch follows it until it is undone or travel judges it."""
        self._jolt = self._jolt * math.exp(-seconds / _JOLT_SECONDS) + turn
        if self._jolted:
            self.pitch += turn
            if abs(self.pitch) < MOST_MISFIT:
                self._tilt, self.pitch, self._jolted = self.pitch, 0.0, False
        else:
            self._tilt = self._tilt * math.exp(-seconds / REVIEW) + turn
            if min(abs(self._jolt), abs(self._tilt)) > _KNOCK:
                self.pitch, self._jolted = self.pitch + self._tilt, True
                self._recent.clear()

    def note_climb(self, measured: float, error: float, seconds: float) -> None:
        if 3 * error < _KNOCK / 2:
            self._recent.append((seconds, measured))
            while len(self._recent) > 3 and sum(span for span, _ in self._recent) > _KNOCK_SECONDS:
                self._recent.popleft()
            if self.confirmed:
                self.pitch = statistics.median(pitch for _, pitch in self._recent)
                self._tilt, self._roll, self._jolted = 0.0, 0.0, False

    def note_picture(self, picture: "Picture", roles: U8, *, jolt: bool, slow: bool, moving: bool, due: bool) -> None:
        """A `jolt` is measured when it ends, if the vehicle was `slow`. A sag is measured when that is `due`."""
        now = Anchor(picture, roles, self.pitch, self._roll)
        if jolt:
            self.steady = self.steady or (self._anchor if slow else None)
        elif self.steady:
            self._anchor = now = self._after_jolt(self.steady, now)
            self.steady = None
        if moving or self._anchor is None:
            self._anchor = now
        elif due:
            self._measure(self._anchor, now)

    def _after_jolt(self, steady: Anchor, now: Anchor) -> Anchor:
        """The new anchor. What travel showed is out of date, unless the camera is seen to point as it did."""
        if turn := steady.shift_and_roll(now):
            self.pitch, self._roll = steady.pitch - math.atan(turn[0] / self._focal), steady.roll + turn[1]
        if not turn or abs(self.pitch - steady.pitch) > MOST_MISFIT:
            self._recent.clear()
        return now._replace(pitch=self.pitch, roll=self._roll)

    def _measure(self, anchor: Anchor, now: Anchor) -> None:
        """The anchor stays while it matches, and so shows even a slow sag."""
        if (down := anchor.shift(now, self._taper)) is None:
            self._anchor = now
        elif not math.isnan(down):
            self.pitch = anchor.pitch - math.atan(down / self._focal)
            if self._recent and abs(self.pitch - self._recent[-1][1]) > MOST_MISFIT:
                self._recent.clear()
