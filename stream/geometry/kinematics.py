"""Each thing's filtered position and velocity, as seen from a moving camera."""

import cmath
import math
from collections.abc import Sequence

import numpy as np

from skyground.arrays import Records
from skyground.kernels.geometry.kinematics import STATE, correct, predict
from skyground.stream.geometry.local_map import Ego
from skyground.stream.geometry.thing import Thing

# Set by hand, and checked on rendered drives.
_ACCELERATION, _EGO_ACCELERATION = 1.5, 2.0  # the spread that a second adds to a velocity; and more, with no ego-motion
_WALKING_SPEED, _ANY_SPEED = 2.0, 10.0  # metres a second over the ground, that a new thing may have
_STILL_SPEED, _STILL_CHANCE = 1.0, 0.25  # a thing less likely than that to move is measured as at rest, to within this


class Kinematics:
    """While the camera's own motion is unknown, it is taken to go on as it was. The velocities that come out are
    relative to the camera, and so stay right."""

    def __init__(self) -> None:
        self._states: Records = np.zeros(0, STATE)
        self._own = 0j  # the camera's velocity
        self._last: Ego | None = None

    def advance(self, things: Sequence[Thing], fixes: Records, ego: Ego | None, seconds: float) -> tuple[Thing, ...]:
        self._predict(ego, seconds)
        cues = [
            (
                _WALKING_SPEED if ego and thing.kind == "person" else _ANY_SPEED,
                _STILL_SPEED if ego and thing.moving < _STILL_CHANCE else math.inf,
                thing.time_to_contact or math.inf,
            )
            for thing in things
        ]
        ids, yaw_rate = np.array([thing.id for thing in things], np.int64), ego.yaw_rate if ego else 0.0
        self._states, found = correct(
            self._states, ids, fixes, np.array(cues).reshape(-1, 3), self._own, yaw_rate, seconds
        )
        return tuple(map(_placed, things, found.tolist()))

    def _predict(self, ego: Ego | None, seconds: float) -> None:
        turn, own = 0.0, self._own
        if ego and self._last and ego.visual == self._last.visual:
            (x, y, yaw), (last_x, last_y, last_yaw) = ego.pose, self._last.pose
            turn, own = yaw - last_yaw, complex(x - last_x, y - last_y) * cmath.rect(1, -yaw) / seconds
        elif ego:
            turn, own = ego.yaw_rate * seconds, complex(ego.speed)
        learnt = own - self._own if ego and not self._last else 0j  # no thing has sped up because the camera knows more
        self._own, self._last = own, ego
        shift = np.array([(learnt - own) * seconds, learnt]).view(np.float64)
        wander, drift = 0.01 + (0.05 * abs(own)) ** 2, _ACCELERATION**2 + (0 if ego else _EGO_ACCELERATION**2)
        self._states = predict(
            self._states, seconds, float(turn), shift, seconds * np.array([wander] * 2 + [drift] * 2)
        )


def _placed(thing: Thing, found: list[float]) -> Thing:
    x, y, forward, leftward, width, height, xx, xy, yy, contact = found
    if math.isnan(x):
        return thing
    return Thing(  # `replace` takes twice as long
        *(thing.id, thing.kind, thing.confidence, thing.moving, thing.box, (x, y), thing.is_moving),
        velocity=None if math.isnan(forward) else (forward, leftward),
        time_to_contact=thing.time_to_contact if math.isnan(contact) else contact,
        size=(width, height),
        covariance=(xx, xy, yy),
    )
