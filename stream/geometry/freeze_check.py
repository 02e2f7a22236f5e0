"""Notices a picture that stands still though the vehicle moves."""

import math

import cv2
import numpy as np

from skyground.arrays import U8, Bool
from skyground.stream.geometry.given_poses import TURN_RADIUS, motion_between
from skyground.stream.geometry.local_map import Ego
from skyground.stream.geometry.stillness import SceneChange

# Set by hand, and checked on rendered drives and the training clips.
DEAD_STOP = 2.0  # metres a second, from which no vehicle stops between two frames
_LEAST_CHANGE = 0.03  # of the scenery; so much may be a drawn clock
_MOST_SECONDS, _MOST_METRES = 0.5, 0.5  # with no change: after a dead stop, and by the user's poses
_FADING_SECONDS = 10.0  # of those metres, so that a parked vehicle's drift does not add up


class FreezeCheck:
    """The signs are a picture that stops dead, and travel by the user's poses that changes nothing in it."""

    def __init__(self) -> None:
        self._change, self._still = SceneChange(), True
        self._last: Ego | None = None
        self._stopped_for, self._travel = 0.0, np.zeros(3)

    @property
    def frozen(self) -> bool:
        return self._stopped_for > _MOST_SECONDS or math.hypot(*self._travel) > _MOST_METRES

    def look(self, grey: U8, before: U8 | None, scenery: Bool, seconds: float) -> float:
        """Returns the share of the `scenery` that has just changed, or 0 while poses show travel."""
        last = self._last
        # A slow vehicle's picture changes slowly, so its time counts for less.
        pace = min(abs(last.speed) + TURN_RADIUS * abs(last.yaw_rate), DEAD_STOP) if last and not last.visual else 0
        changed = self._change.advance(grey, scenery, seconds * (pace or 1))
        was_still, self._still = self._still, changed < _LEAST_CHANGE
        repeated = before is not None and np.count_nonzero(cv2.absdiff(grey, before) > 1) < _LEAST_CHANGE * grey.size
        stops = repeated and not was_still and last and abs(last.speed) > DEAD_STOP
        self._stopped_for = (
            self._stopped_for + seconds if stops or (self._stopped_for and (repeated or self._still)) else 0
        )
        return 0 if pace else changed

    def follow(self, ego: Ego | None, seconds: float) -> None:
        """Net travel counts, so that the poses' jitter cancels."""
        last, self._last = self._last, ego
        if self._still and self.frozen:  # a vehicle that has stopped for it must stay so
            return
        self._travel *= self._still * math.exp(-seconds / _FADING_SECONDS)
        if self._still and ego and last and not (ego.visual or last.visual):
            step, turn = motion_between(last.pose, ego.pose)
            travel = np.array([step.real, step.imag, TURN_RADIUS * turn])
            self._travel += travel / max(math.hypot(*travel) / (DEAD_STOP * seconds), 1)  # a blink is no freeze
