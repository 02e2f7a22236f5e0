"""A drive cut into steps, each long enough to show which way the camera went."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from skyground.arrays import F32, F64, U8
from skyground.kernels.geometry.pitch_change import fit_motion
from skyground.models.scaling import resize
from skyground.stream.frame import Frame
from skyground.stream.geometry.lens import Lens
from skyground.stream.geometry.mounting import Mounting

LEVEL = Mounting(height_m=1, pitch_deg=0).axes  # rays here have x along the camera's axis, y left and z up

_STRIDE = 10.0  # pixels that the quickest quarter of the corners move in a step
_LONGEST_STEP_NS = 5 * 10**8
_LEAST_CORNERS = 30
_NOISE = 0.3  # pixels
_CLIMBS = np.radians([-20, 0, 20, 40, 60]).tolist()  # first guesses


@dataclass(frozen=True, eq=False)
class MotionStep:
    grey: U8  # its last frame
    seconds: float
    rays: F64  # Nx3, of the corners that moved, in the last frame
    earlier: F64  # Nx3, in the first frame, with the turn taken out
    turn: float  # radians
    travel: F64 | None  # a unit vector along its line, if the corners agree on one


def track_motion(frames: Iterable[Frame], lens: Lens) -> Iterator[MotionStep]:
    """`lens` sets the size at which corners are tracked."""
    last: U8 | None = None
    began, first, points = 0, np.empty((0, 2), np.float32), np.empty((0, 2), np.float32)
    for frame in frames:
        grey = resize(np.asarray(cv2.cvtColor(frame.bgr, cv2.COLOR_BGR2GRAY), np.uint8), (lens.width, lens.height))
        if last is not None and len(points) >= _LEAST_CORNERS:
            points, kept = _track(last, grey, points)
            first, points = first[kept], points[kept]
        moved, elapsed = np.hypot(*(points - first).T), frame.stamp_ns - began
        lost = len(points) < _LEAST_CORNERS
        if lost or not 0 <= elapsed < _LONGEST_STEP_NS or np.percentile(moved, 75) > _STRIDE:
            if not lost and elapsed > 0:
                # What keeps its place is a bonnet, a caption, or too far off to tell anything.
                yield _step(grey, elapsed / 1e9, lens, first[moved > 1], points[moved > 1])
            began, first = frame.stamp_ns, _corners(grey)
            points = first
        last = grey


def _corners(grey: U8) -> F32:
    """The lower half has a share of its own, since the ground's corners are faint."""
    half = len(grey) // 2
    found: list[Any] = [cv2.goodFeaturesToTrack(part, 250, 0.003, 9) for part in (grey[:half], grey[half:])]
    upper, lower = (np.empty((0, 2)) if corners is None else corners.reshape(-1, 2) for corners in found)
    return np.vstack([upper, np.add(lower, (0, half))]).astype(np.float32)


def _track(last: U8, grey: U8, points: F32) -> tuple[F32, Any]:
    """Where the points went, and which of them lead back to where they were."""
    no_guess: Any = None
    ahead, found, _ = cv2.calcOpticalFlowPyrLK(last, grey, points, no_guess, winSize=(13, 13))
    back, _, _ = cv2.calcOpticalFlowPyrLK(grey, last, ahead, no_guess, winSize=(13, 13))
    return np.asarray(ahead, np.float32), (found.ravel() > 0) & (np.hypot(*(back - points).T) < 0.5)


def _step(grey: U8, seconds: float, lens: Lens, first: F32, points: F32) -> MotionStep:
    both = lens.rays(np.array([points, first], np.float64)) @ LEVEL.T
    now, before = np.ascontiguousarray(both[:, np.isfinite(both).all(axis=(0, 2))])
    if len(now) < _LEAST_CORNERS:
        return MotionStep(grey, seconds, now, before, 0.0, None)
    noise = _NOISE / lens.fy
    fits = [fit_motion(now, before, 0.0, climb, noise) for climb in _CLIMBS]
    # Flat ground alone fits two motions equally. The one with less turn is the vehicle's.
    motion, agreement, parallax, _ = max(fits, key=lambda fit: fit[1] - 5 * np.linalg.norm(fit[0][:3]))
    heading, climb = motion[3:]
    travel = np.array([math.cos(climb) * math.cos(heading), math.cos(climb) * math.sin(heading), math.sin(climb)])
    told = agreement > 0.6 and parallax > 8 * noise
    earlier = before - np.cross(motion[:3], before)
    turn = abs(float(motion[2]))
    return MotionStep(grey, seconds, now, earlier, turn, np.copysign(1, travel[0]) * travel if told else None)
