"""The camera's motion from the user's own odometry."""

import cmath
import math

from skyground.stream.geometry.local_map import Ego
from skyground.stream.geometry.trajectory import FASTEST, Pose

TURN_RADIUS = 4  # metres of travel that a radian of turn counts for

# Set by hand, and checked on rendered drives.
_JUMP, _JUMP_RADIANS, _HARDEST = 0.5, 0.2, 10.0  # a pose's most error; and the most acceleration, in both units
_STUCK_SECONDS, _STUCK_METRES = 0.3, 0.15  # under one and the same pose, of time and of the travel that pictures show
_LEAST_STEP = 0.06  # metres; the pictures cannot tell that a shorter one came late
_FADING_SECONDS = 3.0  # of that travel, so that noise does not add up
_SMOOTHING_SECONDS = 0.15  # of rates, where poses are rarer than frames and so of unknown age


def motion_between(first: Pose, last: Pose) -> tuple[complex, float]:
    """Metres ahead and left, as faced half way; and radians of turn."""
    turn = math.remainder(last[2] - first[2], math.tau)
    return complex(last[0] - first[0], last[1] - first[1]) * cmath.rect(1, -first[2] - turn / 2), turn


class GivenPoses:
    def __init__(self) -> None:
        self._last: Pose | None = None
        self._rates: tuple[complex, float] | None = None  # velocity, and yaw rate
        self._repeated_for, self._absent_for, self._strayed = 0.0, 0.0, 0j
        self._seen: Ego | None = None
        self._period = 0.0  # seconds between poses, once they have come more seldom than frames
        self._stuck = False  # or too slow, until two poses come close together again

    def needs_pictures(self, pose: Pose) -> bool:
        return pose == self._last or self._stuck or self._rates is None

    def or_last(self, pose: Pose | None, seconds: float) -> Pose | None:
        """The last pose stands in for a frame soon after it that has none."""
        self._absent_for = 0 if pose else self._absent_for + seconds
        self._period = self._period if pose else _STUCK_SECONDS
        return pose or (self._last if self._absent_for < _STUCK_SECONDS else None)

    def follow(self, pose: Pose, seconds: float, seen: Ego | None) -> Ego | None:
        """None after a jump that no vehicle could make.

        `seen` is from the pictures. It stands until there are two poses, and while one repeats though they show travel.
        """
        last, self._last, waited = self._last, pose, self._repeated_for
        last_seen, self._seen = self._seen, seen
        if last is None:
            return seen
        step, turn = motion_between(last, pose)
        if waited >= _STUCK_SECONDS:
            # A vehicle that sets off has made none of its first step while it waited.
            late = _LEAST_STEP < abs(step) + TURN_RADIUS * abs(turn) < 2 * abs(self._strayed)
            self._stuck |= late or abs(self._strayed) > _STUCK_METRES
        if pose != last:
            self._repeated_for, self._strayed, self._stuck = 0.0, 0j, self._stuck and waited >= _STUCK_SECONDS
            if 0 < waited < _STUCK_SECONDS:
                self._period = seconds = seconds + waited
            elif waited:
                seconds = max(seconds, self._period)
        else:
            self._strayed *= math.exp(-seconds / _FADING_SECONDS)
            if seen and last_seen:  # its yaw rate is smoothed, and would go on after a turn has ended
                self._strayed += complex(
                    seen.speed * seconds, TURN_RADIUS * motion_between(last_seen.pose, seen.pose)[1]
                )
            self._repeated_for += seconds
            if self._repeated_for < min(1.5 * self._period, _STUCK_SECONDS):
                return self._ego(pose) or seen
        rates, self._rates = self._rates, None
        if self._stuck:
            return seen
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
