"""The steps of a Kalman filter of things' positions and velocities, in metres ahead and left of the camera's foot."""

import math

import numpy as np

from skyground.arrays import F32, F64, I64, Records
from skyground.kernels.jit import inline, kernel

# `mean` is the position and the velocity over the ground, both along the camera's axes. The last two are seconds.
STATE = np.dtype([("id", int), ("mean", float, 4), ("covariance", float, (4, 4)), ("seen", float), ("absent", float)])

# Set by hand, and checked on rendered drives.
_STEADY_SECONDS = 0.15  # for which a measurement's error stays about the same
_GROWTH_ERROR = 0.15  # a second
_KNOWN_SECONDS, _KEPT_SECONDS = 0.25, 2.0  # in view, before a velocity is given; and out of view, before it is dropped
_FARTHEST, _FARTHEST_MISS = 200.0, 4.0  # metres
_SURE_CLOSING = 3.0  # metres a second, from which the filter tells the time to contact better than growth can


@inline
def _step(vector: F64, spin: complex, seconds: float) -> None:
    velocity = complex(vector[2], vector[3]) * spin
    position = complex(vector[0], vector[1]) * spin + seconds * velocity
    vector[0], vector[1], vector[2], vector[3] = position.real, position.imag, velocity.real, velocity.imag


@kernel
def predict(states: Records, seconds: float, turn: float, shift: F64, drift: F64) -> Records:
    """Those still kept, after the camera's `turn`. `shift` is added to each mean, and `drift` to its variances."""
    states, spin = states[states["absent"] < _KEPT_SECONDS], complex(math.cos(turn), -math.sin(turn))
    for state in states:
        mean, covariance = state["mean"], state["covariance"]
        _step(mean, spin, seconds)
        for axis in range(4):
            _step(covariance[axis], spin, seconds)
        for axis in range(4):
            _step(covariance[:, axis], spin, seconds)
            mean[axis] += shift[axis]
            covariance[axis, axis] += drift[axis]
        state["absent"] += seconds
    return states


@kernel
def _measure(mean: F64, covariance: F64, terms: tuple[float, ...], value: float, error: float) -> None:
    """The sum of `terms` times the state was found to be `value`. An `error` of inf changes nothing."""
    shared, variance = np.zeros(4), error**2
    for i in range(4):
        for j in range(4):
            shared[i] += covariance[i, j] * terms[j]
        value, variance = value - terms[i] * mean[i], variance + terms[i] * shared[i]
    for i in range(4):
        mean[i] += shared[i] * value / variance
        for j in range(4):
            covariance[i, j] -= shared[i] * shared[j] / variance


@kernel
def correct(
    known: Records, ids: I64, fixes: Records, cues: F64, own: complex, yaw_rate: float, seconds: float
) -> tuple[Records, F32]:
    """The new states; and for each thing its position, velocity, size, covariance and time to contact, or NaN.

    cues: Nx3, the spread of a new thing's speed; that of one believed to be at rest, or inf; and the time to contact
    `own` is the camera's velocity.
    """
    states, count = np.zeros(len(known) + len(ids), STATE), len(known)
    states[:count] = known
    found, repeats = np.full((len(ids), 10), np.nan, np.float32), math.sqrt(max(_STEADY_SECONDS / seconds, 1))
    for index in range(len(ids)):
        fix, (any_speed, at_rest, contact), row = fixes[index], cues[index], 0
        metres, cos, sin = fix["metres"], math.cos(fix["bearing"]), math.sin(fix["bearing"])
        if metres >= _FARTHEST:
            continue
        while row < count and states[row]["id"] != ids[index]:
            row += 1
        state = states[row]
        mean, covariance = state["mean"], state["covariance"]
        if row == count or math.hypot(mean[0] - metres * cos, mean[1] - metres * sin) > max(metres, _FARTHEST_MISS):
            count, state["id"], state["seen"], covariance[:] = max(count, row + 1), ids[index], 0, 0
            for axis, start in enumerate((metres * cos, metres * sin, 0.0, 0.0)):
                mean[axis], covariance[axis, axis] = start, (metres if axis < 2 else any_speed) ** 2
        closing = _GROWTH_ERROR * metres * max(1, 2 / contact) if contact < math.inf else math.inf
        for terms, value, error in (
            ((cos, sin, 0.0, 0.0), metres, fix["error"] * (1 if fix["whole"] else 2)),
            ((-sin, cos, 0.0, 0.0), 0.0, 0.05 + fix["width"] * metres * (0.08 if fix["whole"] else 0.5)),
            ((0.0, 0.0, 1.0, 0.0), 0.0, at_rest),
            ((0.0, 0.0, 0.0, 1.0), 0.0, at_rest),
            ((1 / contact, 0.0, 1.0, 0.0), own.real, closing),
        ):
            _measure(mean, covariance, terms, value, error * repeats)
        state["seen"], state["absent"], position = state["seen"] + seconds, 0, complex(mean[0], mean[1])
        velocity = complex(mean[2], mean[3]) - own - 1j * yaw_rate * position
        velocity *= 1 if state["seen"] > _KNOWN_SECONDS else math.nan
        size = abs(position) * complex(fix["width"], fix["height"])
        found[index, :6] = position.real, position.imag, velocity.real, velocity.imag, size.real, size.imag
        found[index, 6:9] = covariance[0, 0], covariance[0, 1], covariance[1, 1]
        if velocity.real < -_SURE_CLOSING:
            found[index, 9] = min(contact, max(position.real, 0.1) / -velocity.real)
    return states[:count], found
