"""The camera's motion from the user's own odometry."""

import cmath
import logging
import math

from skyground.stream.geometry.local_map import Ego
from skyground.stream.geometry.trajectory import FASTEST, Pose

TURN_RADIUS = 4  # metres of travel that a radian of turn counts for

# Set by hand, and checked on rendered drives.
_JUMP, _JUMP_RADIANS, _HARDEST = 0.5, 0.2, 10.0  # a pose's most error; and the most acceleration, in both units
_STUCK_SECONDS, _STUCK_METRES = 0.3, 0.15  # under one and the same pose, of time and of the travel that pictures show
_FADING_SECONDS = 3.0  # of that travel, so that noise does not add up
_SMOOTHING_SECONDS = 0.15  # of rates, where poses are rarer than frames and so of unknown age
_MOST_MISMATCH = 0.6  # of the larger velocity: 2.5 times the speed, or 35 degrees
_PROVED_SECONDS, _BELIED_SECONDS = 3.0, 1.0  # more of agreement with the pictures than of mismatch, and the reverse

_log = logging.getLogger(__name__)


class PoseCheck:
    """Finds poses in other units or axes than the camera's. That fault lasts, so the check ends once they agree."""

    def __init__(self) -> None:
        self.belied = False
        self._balance = 0.0  # seconds

    @property
    def proved(self) -> bool:
        return self._balance > _PROVED_SECONDS

    def compare(self, given: complex, seen: complex, seconds: float) -> None:
        """The velocities are metres a second, ahead and left."""
        agrees = abs(given - seen) <= _MOST_MISMATCH * max(abs(given), abs(seen))
        self._balance = max(self._balance + (seconds if agrees else -seconds), -_PROVED_SECONDS)
        if self._balance < -_BELIED_SECONDS and not self.belied:
            _log.warning(
                "The odometry says %.1f m/s ahead and %.1f left, but the pictures show %.1f and %.1f, so it is not "
                "used. Give the camera's own pose, in metres, with x where it looks; or check the camera's height.",
                *(given.real, given.imag, seen.real, seen.imag),
            )
        self.belied = self._balance < (0 if self.belied else -_BELIED_SECONDS)


class GivenPoses:
    def __init__(self) -> None:
        self._last: Pose | None = None
        self._rates: tuple[complex, float] | None = None  # velocity, and yaw rate
        self._repeated_for, self._strayed = 0.0, 0j
        self._period = 0.0  # seconds between poses, once they have come more seldom than frames

    @property
    def velocity(self) -> complex | None:
        return self._rates[0] if self._rates else None

    def repeats(self, pose: Pose) -> bool:
        return pose == self._last

    def stand_in(self, seconds: float) -> Pose | None:
        """The last pose, for a frame soon after it that has none."""
        self._period = _STUCK_SECONDS
        return self._last if self._repeated_for + seconds < _STUCK_SECONDS else None

    def follow(self, pose: Pose, seconds: float, seen: Ego | None) -> Ego | None:
        """None for a first pose, and after a jump that no vehicle could make.

        `seen` is from the pictures, and takes over from a pose that `repeats` though they show travel.
        """
        last, self._last, waited = self._last, pose, self._repeated_for
        stuck = waited > _STUCK_SECONDS and abs(self._strayed) > _STUCK_METRES
        if pose != last:
            self._repeated_for, self._strayed = 0.0, 0j
            if 0 < waited < _STUCK_SECONDS:
                self._period = seconds = seconds + waited
            elif waited:
                seconds = max(seconds, self._period)
        elif stuck:
            return seen
        else:
            travel = complex(seen.speed, TURN_RADIUS * seen.yaw_rate) * seconds if seen else 0j
            self._strayed = self._strayed * math.exp(-seconds / _FADING_SECONDS) + travel
            self._repeated_for += seconds
            if self._repeated_for < min(1.5 * self._period, _STUCK_SECONDS):
                return self._ego(pose)
        rates, self._rates = self._rates, None
        if last is None or stuck:
            return None
        turn = math.remainder(pose[2] - last[2], math.tau)
        step = complex(pose[0] - last[0], pose[1] - last[1]) * cmath.rect(1, -last[2] - turn / 2)
        velocity, yaw_rate = rates or (step / seconds, turn / seconds)
        room = _HARDEST * seconds**2 / 2
        jumped = abs(step - velocity * seconds) > _JUMP + room or abs(turn - yaw_rate * seconds) > _JUMP_RADIANS + room
        if not jumped and abs(step) <= FASTEST * seconds:
            old = math.exp(-seconds / _SMOOTHING_SECONDS) if self._period and velocity and step else 0.0
            self._rates = old * velocity + (1 - old) * step / seconds, old * yaw_rate + (1 - old) * turn / seconds
        return self._ego(pose)

    def _ego(self, pose: Pose) -> Ego | None:
        """A pose that repeats is carried on at the last rates."""
        if self._rates is None:
            return None
        velocity, yaw_rate = self._rates
        turn = yaw_rate * self._repeated_for
        place = complex(*pose[:2]) + velocity * cmath.rect(self._repeated_for, pose[2] + turn / 2)
        speed = math.copysign(abs(velocity), velocity.real)
        return Ego(speed, yaw_rate, (place.real, place.imag, pose[2] + turn), visual=False)
