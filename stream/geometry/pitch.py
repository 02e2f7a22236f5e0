"""Following the camera's pitch as the vehicle brakes and bumps.

The flow's turn is quick but drifts. The direction of travel lies in the ground, and so holds the horizon, but is noisy
and needs motion. A Kalman filter joins the two, and falls back to the calibration when the flow tells nothing.
"""

import logging
import math
from typing import TYPE_CHECKING

import cv2
import numpy as np

from skyground.arrays import F32, I32, U8, Bool
from skyground.kernels.geometry.pitch_change import fit_motion, matched_rays
from skyground.stream.geometry.calibration import Camera

if TYPE_CHECKING:
    from skyground.stream.pipeline.observe.flow import Flow

_POINTS = 500
_LEAST_POINTS = 40
_FLOW_NOISE = 0.15  # pixels of the flow grid
_WINDOW, _STEPS = (8, 8), (cv2.TERM_CRITERIA_COUNT, 2, 0)  # of the Lucas-Kanade refinement
_LEAST_AGREEMENT = 0.5
_LEAST_PARALLAX = 3.0  # times the noise
_MOST_PITCH = math.radians(4)
_SETTLING = 2.0  # seconds in which a pitch that nothing confirms fades
_SWAY = math.radians(0.6)  # the usual size of the pitch
_CLIMB_NOISE = math.radians(0.3)  # over a second: the body heaves, and the flow's errors are not independent
_REVIEW = 10.0  # seconds of travel over which the calibration's pitch is checked
_MOST_MISFIT = math.radians(2)

_log = logging.getLogger(__name__)


class PitchFollower:
    def __init__(self, camera: Camera) -> None:
        """`camera` is for the flow grid."""
        width, height = camera.lens.width, camera.lens.height
        stride = max(round(math.sqrt(width * height / _POINTS)), 1)
        points = np.mgrid[3 : width - 3 : stride, 3 : height - 3 : stride].reshape(2, -1).T
        rays = camera.rays(points[:, None] + np.array([(0, 0), (0.5, 0), (0, 0.5), (-0.5, 0), (0, -0.5)]))
        rays = np.concatenate([rays[:, :1], rays[:, 1:3] - rays[:, 3:]], axis=1)
        reached = np.isfinite(rays).all(axis=(1, 2))
        self._points, self._rays = np.ascontiguousarray(points[reached], np.int32), rays[reached]
        self._noise = _FLOW_NOISE / camera.lens.fy
        self._calibrated_deg = camera.mounting.pitch_deg
        self._climbs: list[float] = []
        self._reviewed, self._warned = 0.0, False
        self.reset()

    def reset(self) -> None:
        self.pitch = 0.0  # radians further down than the calibration says
        self._variance, self._heading = _SWAY**2, 0.0
        self._last_grey: U8 | None = None

    def advance(self, flow: "Flow | None", grey: U8, segment_map: I32, static: Bool) -> float:
        """`static` says which segments are part of the scenery."""
        last_grey = self._last_grey
        if flow is None or last_grey is None or len(self._points) < _LEAST_POINTS:
            self.reset()
            self._last_grey = grey
            return self.pitch
        self._last_grey = grey
        kept = math.exp(-flow.seconds / _SETTLING)
        self.pitch *= kept
        self._variance = kept**2 * self._variance + (1 - kept**2) * _SWAY**2
        vectors = self._refined(flow.vectors, grey, last_grey)
        now, before = matched_rays(vectors, grey, segment_map, static, self._points, self._rays)
        if len(now) < _LEAST_POINTS:
            return self.pitch
        motion, agreement, parallax, error = fit_motion(now, before, self._heading, self.pitch, self._noise)
        _, turn, _, heading, climb = motion.tolist()
        if not agreement > _LEAST_AGREEMENT:
            self._heading = (self._heading + math.pi / 4 * 3) % math.pi - math.pi / 2  # it may be looking sideways
            return self.pitch
        self.pitch += turn
        if parallax > _LEAST_PARALLAX * self._noise:
            self._heading = (heading + math.pi / 2) % math.pi - math.pi / 2
            if abs(self._heading) < math.pi / 6:
                self._correct(climb / math.cos(heading), error, flow.seconds)
        self.pitch = min(max(self.pitch, -_MOST_PITCH), _MOST_PITCH)
        return self.pitch

    def _refined(self, vectors: F32, grey: U8, last_grey: U8) -> F32:
        """The dense flow is smoothed over what is near and far, which tilts the travel; each point is matched anew."""
        (x, y), points = self._points.T, self._points.astype(np.float32)
        guesses, flags = points + vectors[y, x], cv2.OPTFLOW_USE_INITIAL_FLOW
        matches, _, _ = cv2.calcOpticalFlowPyrLK(
            grey, last_grey, points, guesses, winSize=_WINDOW, maxLevel=0, criteria=_STEPS, flags=flags
        )
        refined = vectors.copy()
        refined[y, x] = matches - points
        return refined

    def _correct(self, measured: float, error: float, seconds: float) -> None:
        if abs(measured) < 1.5 * _MOST_PITCH:
            gain = self._variance / (self._variance + (3 * error) ** 2 + _CLIMB_NOISE**2 / seconds)
            self.pitch += gain * (measured - self.pitch)
            self._variance *= 1 - gain
        self._climbs.append(measured)
        self._reviewed += seconds
        if self._reviewed >= _REVIEW:
            # No check of the file can see a wrong sign, radians given for degrees, or a camera that was knocked.
            misfit = float(np.median(self._climbs))
            if abs(misfit) > _MOST_MISFIT and not self._warned:
                self._warned = True
                _log.warning(
                    "The camera travels as if pitched %.1f degrees down, but its calibration says %.1f, so ranges "
                    "are wrong; run `skyground calibrate`.",
                    self._calibrated_deg + math.degrees(misfit),
                    self._calibrated_deg,
                )
            self._climbs, self._reviewed = [], 0.0
