"""A Kalman filter of each thing's position and velocity, in metres ahead and left of the camera's foot."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from skyground.arrays import F64
from skyground.stream.geometry.local_map import Ego
from skyground.stream.geometry.placing import Fix
from skyground.stream.geometry.thing import Thing

# Set by hand, and checked on rendered drives.
_ACCELERATION, _EGO_ACCELERATION = 1.5, 2.0  # the spread that a second adds to a velocity; and more, with no ego-motion
_FIRST_SPEED = {"person": 2.0}  # metres a second over the ground; other kinds have _ANY_SPEED
_ANY_SPEED = 10.0
_STEADY_SECONDS = 0.15  # for which a measurement's error stays about the same
_STILL_SPEED, _STILL_CHANCE = 1.0, 0.35  # a thing less likely than that to move is measured as at rest, to within this
_GROWTH_ERROR = 0.15  # a second
_KNOWN_SECONDS, _KEPT_SECONDS = 0.25, 2.0  # in view, before a velocity is given; and out of view, before it is dropped
_FARTHEST, _FARTHEST_MISS = 200.0, 4.0  # metres
_SURE_CLOSING = 3.0  # metres a second, from which the filter tells the time to contact better than growth can


@dataclass(slots=True)
class _State:
    mean: F64  # position, and velocity over the ground; both along the camera's axes
    covariance: F64
    seen: float = 0.0  # seconds
    absent: float = 0.0


class Kinematics:
    """While the camera's own motion is unknown, it is taken to go on as it was. The velocities that come out are
    relative to the camera, and so stay right."""

    def __init__(self) -> None:
        self._states: dict[int, _State] = {}
        self._own = 0j  # the camera's velocity
        self._last: Ego | None = None

    def advance(
        self, things: Sequence[Thing], fixes: Sequence[Fix | None], ego: Ego | None, seconds: float
    ) -> tuple[Thing, ...]:
        self._predict(ego, seconds)
        placed = [(thing, fix) for thing, fix in zip(things, fixes, strict=True) if fix and fix.metres < _FARTHEST]
        if not placed:
            return tuple(things)
        states = [self._state_of(thing, fix) for thing, fix in placed]
        # Each row is four coefficients, the value that they were measured to give, and its standard error.
        rows = np.array([self._measurements(*pair) for pair in placed])
        terms, errors = rows[..., :4], rows[..., 5] * math.sqrt(max(_STEADY_SECONDS / seconds, 1))
        means, weighted = np.array([state.mean for state in states]), terms / errors[..., None] ** 2
        information = np.linalg.inv([state.covariance for state in states]) + np.einsum("tmi,tmj->tij", weighted, terms)
        covariances, misses = np.linalg.inv(information), rows[..., 4] - np.einsum("tmi,ti->tm", terms, means)
        means += np.einsum("tij,tmj,tm->ti", covariances, weighted, misses)

        spin, found = ego.yaw_rate if ego else 0.0, {}
        for (thing, fix), state, mean, covariance in zip(placed, states, means, covariances, strict=True):
            state.mean, state.covariance, state.seen, state.absent = mean, covariance, state.seen + seconds, 0
            position = complex(*mean[:2])
            velocity = complex(*mean[2:]) - self._own - 1j * spin * position
            size = abs(position) * complex(*fix.size)
            numbers = np.array([position, velocity, size], np.complex64).view(np.float32).tolist()  # as on the wire
            contact = thing.time_to_contact
            if state.seen > _KNOWN_SECONDS and velocity.real < -_SURE_CLOSING:
                contact = min(contact or math.inf, float(np.float32(max(position.real, 0.1) / -velocity.real)))
            found[thing.id] = replace(
                thing,
                time_to_contact=contact,
                position=tuple(numbers[:2]),
                velocity=tuple(numbers[2:4]) if state.seen > _KNOWN_SECONDS else None,
                size=tuple(numbers[4:]),
                covariance=tuple(covariance.take((0, 1, 5)).astype(np.float32).tolist()),
            )
        return tuple(found.get(thing.id, thing) for thing in things)

    def _predict(self, ego: Ego | None, seconds: float) -> None:
        turn, own = 0.0, self._own
        if ego and self._last:
            (x, y, yaw), (last_x, last_y, last_yaw) = ego.pose, self._last.pose
            turn, own = yaw - last_yaw, complex(x - last_x, y - last_y) * cmath.rect(1, -yaw) / seconds
        elif ego:
            turn, own = ego.yaw_rate * seconds, complex(ego.speed)
        learnt = own - self._own if ego and not self._last else 0j  # no thing has sped up because the camera knows more
        self._own, self._last = own, ego
        self._states = {key: state for key, state in self._states.items() if state.absent < _KEPT_SECONDS}
        cos, sin = math.cos(turn), math.sin(turn)
        along, across = seconds * cos, seconds * sin
        step = np.array([[cos, sin, along, across], [-sin, cos, -across, along], [0, 0, cos, sin], [0, 0, -sin, cos]])
        shift = np.array([(learnt - own) * seconds, learnt]).view(np.float64)
        drift = _ACCELERATION**2 + (0 if ego else _EGO_ACCELERATION**2)
        noise = np.diag([0.01 + (0.05 * abs(own)) ** 2] * 2 + [drift] * 2) * seconds
        for state in self._states.values():
            state.mean, state.covariance = step @ state.mean + shift, step @ state.covariance @ step.T + noise
            state.absent += seconds

    def _state_of(self, thing: Thing, fix: Fix) -> _State:
        """A new one for a new thing, and for one that is nowhere near where it was due."""
        state, position = self._states.get(thing.id), cmath.rect(fix.metres, fix.bearing)
        if state is None or abs(complex(*state.mean[:2]) - position) > max(fix.metres, _FARTHEST_MISS):
            speed = _FIRST_SPEED.get(thing.kind, _ANY_SPEED) if self._last else _ANY_SPEED
            covariance = np.diag([fix.metres**2] * 2 + [speed**2] * 2)
            state = self._states[thing.id] = _State(np.array([position.real, position.imag, 0, 0]), covariance)
        return state

    def _measurements(self, thing: Thing, fix: Fix) -> list[tuple[float, ...]]:
        cos, sin, width = math.cos(fix.bearing), math.sin(fix.bearing), fix.size[0] * fix.metres
        at_rest = _STILL_SPEED if self._last and thing.moving < _STILL_CHANCE else math.inf
        contact = math.inf if thing.time_to_contact is None else thing.time_to_contact
        closing = _GROWTH_ERROR * fix.metres * max(1, 2 / contact) if contact < math.inf else math.inf
        return [
            (cos, sin, 0, 0, fix.metres, fix.error * (1 if fix.whole else 2)),
            (-sin, cos, 0, 0, 0, 0.05 + width * (0.08 if fix.whole else 0.5)),
            (0, 0, 1, 0, 0, at_rest),
            (0, 0, 0, 1, 0, at_rest),
            (1 / contact, 0, 1, 0, self._own.real, closing),
        ]
