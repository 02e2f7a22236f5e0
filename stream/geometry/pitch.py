"""Following the camera's pitch as the vehicle brakes and bumps.

The flow's turn is quick but drifts. The direction of travel lies in the ground, and so holds the horizon, but is noisy
and needs motion. A Kalman filter joins the two, and falls back to the calibration when the flow tells nothing.
"""

import logging
import math
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from skyground.arrays import F32, F64, I32, U8
from skyground.kernels.geometry.pitch_change import corners, fit_motion, least_travel, matched_rays
from skyground.kernels.geometry.ranging import CLEAR, THING
from skyground.stream.geometry.calibration import Camera
from skyground.stream.geometry.offset import MOST_MISFIT, REVIEW, Offset

if TYPE_CHECKING:
    from skyground.stream.pipeline.observe.flow import Flow
    from skyground.stream.pipeline.observe.picture import Picture

_POINTS = 500
_LEAST_POINTS = 40
_FLOW_NOISE = 0.15  # pixels of the flow grid
_WINDOW, _STEPS = (8, 8), (cv2.TERM_CRITERIA_COUNT, 2, 0)  # of the Lucas-Kanade refinement
_LEAST_AGREEMENT, _GOOD_AGREEMENT = 0.5, 0.75  # shares of the points; from rendered drives
_MOST_HEADING = math.radians(100)  # past a right angle, or a side camera's speed would keep changing its sign
_LEAST_PARALLAX = 3.0  # times the noise
_CRAWL_SECONDS = 0.3  # over which the flow is summed to find the heading, when one frame shows no parallax
_MOST_PITCH = math.radians(4)
_SETTLING = 4.0  # seconds in which a pitch that nothing confirms fades; fitted on rendered drives and fixed cameras
_SWAY = math.radians(0.6)  # the usual size of the pitch
_CLIMB_NOISE = math.radians(0.3)  # over a second: the body heaves, and the flow's errors are not independent
_CREEP = 0.05  # metres a second, from which the ground's slide is not taken for a sagging camera
_SLOW = 0.3  # metres a second, under which a jolt is measured against the picture before it
_SUDDEN_TILT = math.radians(0.7)  # of pitch or roll, in a frame

_log = logging.getLogger(__name__)


class Travel(NamedTuple):
    """The camera's motion since the last frame, all but its length. Angles are radians."""

    yaw: float
    rotation: F64  # 3x3, from a ray now to the same in the last frame
    heading: float  # of the line of travel, left of ahead
    parallax: bool  # the scenery shows that it has a length
    least: float  # its length is at least this, in camera heights; negative in reverse
    pitch: float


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
        self.pitch = 0.0  # radians further down than the calibration says
        self._variance, self._heading = _SWAY**2, 0.0
        self.offset = Offset(camera.lens)  # what lasts of the pitch
        self._crawl: tuple[U8, F32, float] | None = None  # an earlier picture, and the flow and seconds since
        self._standing = False

    def advance(
        self,
        flow: "Flow | None",
        picture: "Picture",
        before: "Picture | None",
        segment_map: I32,
        roles: U8,
        coarse: U8,
        speed: float,
    ) -> Travel | None:
        """`roles` are the segments', and `coarse` is a quarter-size map of them. None where the flow tells nothing.

        `speed` is the last frame's, or NaN.
        """
        kept = math.exp(-flow.seconds / _SETTLING) if flow else 0.0
        rest = self.offset.pitch if abs(self.offset.pitch) > MOST_MISFIT else 0.0
        self.pitch = rest + kept * (self.pitch - rest)
        self._variance = kept**2 * self._variance + (1 - kept**2) * _SWAY**2
        # People who walk by can pass for parallax, which must not talk a standing camera out of a knock.
        stays = self._standing and math.isnan(speed) and bool(self.offset.knocked or self.offset.steady)
        standing = self._standing = speed < _CREEP or stays
        travel = None
        if flow and before:
            travel = self._follow(flow, picture.half_grey, before.half_grey, segment_map, roles)
        lasting, moving = self.offset.pitch, bool(travel and not standing and (travel.parallax or speed > _CREEP))
        jolt = travel is None or bool(abs(travel.rotation[2, :2]).max() > _SUDDEN_TILT)
        self._crawl = None if jolt else self._crawl
        slow, due = standing or speed < _SLOW, not self._crawl  # once in each span is enough while the flow holds
        self.offset.note_picture(picture, coarse, jolt=jolt, slow=slow, moving=moving, due=due)
        if travel is None:  # a knock is too sudden for the flow
            self.pitch += self.offset.pitch - lasting
        self.pitch = min(max(self.pitch, -_MOST_PITCH), _MOST_PITCH)
        return travel

    def _follow(self, flow: "Flow", grey: U8, last_grey: U8, segment_map: I32, roles: U8) -> Travel | None:
        if (fit := self._fit(flow.vectors, grey, last_grey, segment_map, roles)) is None:
            return None
        motion, moving, error, (now, before, under) = fit
        _, turn, _, heading, climb = motion.tolist()
        self.pitch += turn
        self.offset.note_turn(turn, flow.seconds)
        if moving and not self._standing and abs(self._heading) < math.pi / 6:
            self._note_climb(climb / math.cos(heading), error, flow.seconds)
        first, vectors, seconds = self._crawl or (last_grey, 0, 0.0)
        self._crawl = None if moving else (first, vectors + flow.vectors, seconds + flow.seconds)
        if self._crawl and self._crawl[2] > _CRAWL_SECONDS:
            self._fit(self._crawl[1], grey, first, segment_map, roles)
            self._crawl = None
        ground = (roles[under] == CLEAR) & (now[:, 2] < -_MOST_PITCH / 2) & moving
        line, rotation = np.array([math.cos(self._heading), math.sin(self._heading), 0]), cv2.Rodrigues(motion[:3])[0]
        least = least_travel(now, before, ground, line, rotation @ line, self._noise)
        return Travel(float(motion[2]), np.asarray(rotation), self._heading, moving, least, self.pitch)

    def _fit(
        self, vectors: F32, grey: U8, last_grey: U8, segment_map: I32, roles: U8
    ) -> tuple[F64, bool, float, tuple[F64, F64, I32]] | None:
        """The motion, whether it shows parallax, the climb's error, and the matched rays. Parallax sets the heading."""
        chosen, (points, guesses) = corners(vectors, grey, segment_map, roles < THING, self._points)
        if len(chosen) < _LEAST_POINTS:
            return None
        # The dense flow is smoothed over what is near and far, which tilts the travel; each point is matched anew.
        matches, _, _ = cv2.calcOpticalFlowPyrLK(
            grey,
            last_grey,
            points,
            guesses,
            winSize=_WINDOW,
            maxLevel=0,
            criteria=_STEPS,
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )
        now, before, _ = rays = matched_rays(self._rays, chosen, self._points, np.asarray(matches), segment_map)
        if len(now) < _LEAST_POINTS:
            return None
        fit = fit_motion(now, before, self._heading, self.pitch, self._noise)
        if not fit[1] > _GOOD_AGREEMENT:  # it may be looking across the line that the fit started from
            across = fit_motion(now, before, self._heading + math.pi / 2, self.pitch, self._noise)
            fit = across if across[1] > _GOOD_AGREEMENT else fit
        motion, agreement, parallax, error = fit
        if not agreement > _LEAST_AGREEMENT:
            return None
        if moving := parallax > _LEAST_PARALLAX * self._noise:
            heading = float(motion[3])
            self._heading = heading if abs(heading) < _MOST_HEADING else math.remainder(heading, math.pi)
        return motion, moving, error, rays

    def correct(self, measured: float, error: float) -> None:
        if abs(measured) < 1.5 * _MOST_PITCH:
            gain = self._variance / (self._variance + error**2)
            self.pitch += gain * (measured - self.pitch)
            self._variance *= 1 - gain

    def _note_climb(self, measured: float, error: float, seconds: float) -> None:
        self.correct(measured, math.hypot(3 * error, _CLIMB_NOISE / math.sqrt(seconds)))
        self.offset.note_climb(measured, error, seconds)
        self._climbs.append(measured)
        self._reviewed += seconds
        if self._reviewed >= REVIEW:
            # No check of the file can see a wrong sign, radians given for degrees, or a camera that was knocked.
            misfit = float(np.median(self._climbs))
            if abs(misfit) > MOST_MISFIT and not self._warned:
                self._warned = True
                _log.warning(
                    "The camera travels as if pitched %.1f degrees down, but its calibration says %.1f, so ranges "
                    "are wrong; run `skyground calibrate`.",
                    self._calibrated_deg + math.degrees(misfit),
                    self._calibrated_deg,
                )
            self._climbs, self._reviewed = [], 0.0
