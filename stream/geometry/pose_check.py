"""Finds odometry in other units or axes than the camera's, by comparing it with the motion that the pictures show."""

import cmath
import logging
import math

from skyground.stream.geometry.given_poses import motion_between
from skyground.stream.geometry.local_map import Ego
from skyground.stream.geometry.pitch import Travel
from skyground.stream.geometry.trajectory import Pose

# Set by hand, and checked on rendered drives.
_LEAST_SPAN, _MOST_SPAN = 0.25, 1.0  # seconds between the two poses that are compared; over more, the sensor was stuck
_LEAST_SPEED, _LEAST_YAW_RATE = 0.15, 0.08  # a second; rain on the glass shows no motion, so less proves nothing
_LEAST_RADIUS = 0.5  # metres; in a tighter turn, the pictures make up some travel
_MOST_MISMATCH = 0.6  # of the larger: 2.5 times the rate, or 35 degrees
_PROVED_SECONDS, _BELIED_SECONDS = 3.0, 1.0  # more of agreement than of mismatch, and the reverse

_log = logging.getLogger(__name__)


class Agreement:
    """Of one rate. A fault in units or axes lasts, so the check ends once it is proved."""

    def __init__(self, least: float, wording: str) -> None:
        self._least, self._wording, self._balance, self.belied = least, wording, 0.0, False

    @property
    def proved(self) -> bool:
        return self._balance > _PROVED_SECONDS

    def compare(self, given: complex, seen: complex, seconds: float) -> None:
        """`seen` is NaN where the pictures did not tell."""
        if self.proved or not abs(seen) > self._least:
            return
        agrees = abs(given - seen) <= _MOST_MISMATCH * max(abs(given), abs(seen))
        self._balance = max(self._balance + (seconds if agrees else -seconds), -_PROVED_SECONDS)
        if self._balance < -_BELIED_SECONDS and not self.belied:
            _log.warning(
                "The odometry says %s, but the pictures show %s, so it is not used. Give the camera's own pose, in "
                "metres and radians, with x where it looks and y to its left; or check the camera's height.",
                *map(self._wording.format, (given, seen)),
            )
        self.belied = self._balance < (0 if self.belied else -_BELIED_SECONDS)


class PoseCheck:
    def __init__(self) -> None:
        self.velocity = Agreement(_LEAST_SPEED, "{0.real:.1f} m/s ahead and {0.imag:.1f} left")
        self.yaw_rate = Agreement(_LEAST_YAW_RATE, "a left turn of {:.2f} rad/s")
        self._first: Pose | None = None
        self._last: Pose | None = None
        self._step, self._turn, self._span, self._parallax = 0j, 0.0, 0.0, True  # since the first, by the pictures

    @property
    def belied(self) -> bool:
        return self.velocity.belied or self.yaw_rate.belied

    def advance(self, pose: Pose | None, seen: Ego | None, travel: Travel | None, seconds: float) -> None:
        """For every frame, since poses may come more seldom."""
        self._step += cmath.rect(seen.speed * seconds, travel.heading) if seen and travel else math.nan
        self._turn += travel.yaw if travel else math.nan
        self._parallax &= bool(travel and travel.parallax)
        span = self._span = self._span + seconds
        last, self._last = self._last, pose or self._last
        if pose is None or pose == last or (self._first and span < _LEAST_SPAN):
            return
        if self._first and span < _MOST_SPAN:
            step, turn = motion_between(self._first, pose)
            if self._parallax or abs(step.imag) <= abs(step.real) / 2:  # else pictures take a slide for a turn
                spins = abs(self._step) < _LEAST_RADIUS * abs(self._turn)
                self.velocity.compare(step / span, math.nan if spins else self._step / span, span)
                self.yaw_rate.compare(turn / span, self._turn / span, span)
        self._first, self._step, self._turn, self._span, self._parallax = pose, 0j, 0.0, 0.0, True
