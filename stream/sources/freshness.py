"""Telling a camera's present from its past."""

import math

import numpy as np

from skyground.arrays import U8

LATE_SECONDS = 1.0
_CLOCK_DRIFT = 0.01  # how much slower than ours a camera's clock may run
_FLAT_RANGE = 16  # grey levels


class Backlog:
    """Spots packets that sat in a queue: after a stall, or because decoding is slower than the camera."""

    def __init__(self) -> None:
        self._least_delay = math.inf  # our clock less the camera's, for the promptest packet
        self._last_stamp = -math.inf
        self._last_prompt = -math.inf
        self._late_since = math.inf

    def is_late(self, stamp: float, now: float) -> bool:
        """Both in seconds, each on its own clock."""
        delay = now - stamp
        jumped_back = stamp < self._last_stamp - LATE_SECONDS
        self._last_stamp = stamp
        # Skipping empties a queue far faster than it fills, so lateness that lasts is the camera's clock.
        if delay - self._least_delay > LATE_SECONDS and not jumped_back:
            self._late_since = min(self._late_since, now)
            if now - self._late_since < LATE_SECONDS:
                return True
            self._least_delay = delay
        allowance = math.inf if jumped_back else _CLOCK_DRIFT * (now - self._last_prompt)
        self._least_delay = min(delay, self._least_delay + allowance)
        self._last_prompt, self._late_since = now, math.inf
        return False


def is_repeat(bgr: U8, previous: U8 | None) -> bool:
    """A sensor's noise makes every picture differ, unless it is all black or all white."""
    if previous is None or not np.array_equal(bgr[::16], previous[::16]):
        return False
    return np.array_equal(bgr, previous) and int(np.ptp(bgr)) > _FLAT_RANGE
