"""Following the camera's pitch as the vehicle brakes and bumps.

The flow's turn is quick but drifts. The direction of travel lies in the ground, and so holds the horizon, but is noisy
and needs motion. A Kalman filter joins the two, and falls back to the calibration when the flow tells nothing.
A lasting offset from the calibration is kept apart: travel measures it, and at rest so does the picture's shift.
"""

import logging
import math
import statistics
from collections import deque
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from skyground.arrays import F32, F64, I32, U8
from skyground.kernels.geometry.pitch_change import corners, fit_motion, least_travel, matched_rays
from skyground.kernels.geometry.ranging import CLEAR, THING
from skyground.stream.geometry.calibration import Camera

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
_REVIEW = 10.0  # seconds of travel over which the calibration's pitch is checked
_MOST_MISFIT = math.radians(2)
_KNOCK = math.radians(4)  # from the calibration's pitch, beyond which no range is given
_KNOCK_SECONDS = 0.6  # of travel, over which that is judged
_JOLT_SECONDS = 0.5  # over which the flow's turns add up to a knock; a ramp tilts a slow vehicle more slowly
_LEAST_RESPONSE = 0.25  # of a phase correlation
_AROUND = np.ones((5, 5), np.uint8)  # a thing, in points of the anchor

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
        self._noise, self._focal = _FLOW_NOISE / camera.lens.fy, camera.lens.fy
        self._taper = cv2.createHanningWindow((width // 2, height // 2), cv2.CV_32F)
        self._calibrated_deg = camera.mounting.pitch_deg
        self._climbs: list[float] = []
        self._reviewed, self._warned = 0.0, False
        self.pitch = 0.0  # radians further down than the calibration says
        self._variance, self._heading = _SWAY**2, 0.0
        self._recent: deque[tuple[float, float]] = deque()  # seconds, and the pitch that travel showed
        self._offset = 0.0  # what lasts of the pitch
        self._jolt = self._tilt = 0.0  # the flow's turns, summed over a moment and over some seconds
        self._jolted = False  # the offset follows those turns
        self._crawl: tuple[U8, F32, float] | None = None  # an earlier picture, and the flow and seconds since
        self._anchor: tuple[U8, U8, float] | None = None  # from the same place: a picture, its roles and its offset

    @property
    def knocked(self) -> bool:
        return abs(self._offset) > _KNOCK

    @property
    def confirmed(self) -> bool:
        """Whether travel has shown the pitch, rightly calibrated or not."""
        return len(self._recent) >= 3

    def advance(
        self,
        flow: "Flow | None",
        picture: "Picture",
        before: "Picture | None",
        segment_map: I32,
        roles: U8,
        coarse: U8,
        creeping: bool,
    ) -> Travel | None:
        """`roles` are the segments', and `coarse` is a quarter-size map of them. None where the flow tells nothing.

        A `creeping` camera is known to move, though one frame may show no parallax.
        """
        kept = math.exp(-flow.seconds / _SETTLING) if flow else 0.0
        rest = self._offset if abs(self._offset) > _MOST_MISFIT else 0.0  # less may be a dive that has ended
        self.pitch = rest + kept * (self.pitch - rest)
        self._variance = kept**2 * self._variance + (1 - kept**2) * _SWAY**2
        travel = (
            self._follow(flow, picture.half_grey, before.half_grey, segment_map, roles) if flow and before else None
        )
        offset, moving = self._offset, bool(travel and (travel.parallax or creeping))
        self._crawl = self._crawl if travel else None
        if moving or not self._crawl:  # at rest, once in each span is enough while the flow holds
            self._measure_offset(picture.quarter_reflectance, coarse, moving)
        if travel is None:  # a knock is too sudden for the flow
            self.pitch += self._offset - offset
        self.pitch = min(max(self.pitch, -_MOST_PITCH), _MOST_PITCH)
        return travel

    def _measure_offset(self, reflectance: U8, roles: U8, moving: bool) -> None:
        """Measures the offset against the anchor, which so shows even a slow sag."""
        response = 0.0
        if self._anchor and not moving:
            then, detail, offset = self._detail(*self._anchor[:2]), self._detail(reflectance, roles), self._anchor[2]
            (across, down), response = cv2.phaseCorrelate(then, detail)
            # A passing shadow gives a peak too, but most of the picture then matches better where it was.
            shifted = np.roll(then, (round(down), round(across)), axis=(0, 1))
            if response > _LEAST_RESPONSE and np.sign(abs(shifted - detail) - abs(then - detail)).mean() <= 0:
                self._offset = offset - math.atan(2 * down / self._focal)
                if self._recent and abs(self._offset - self._recent[-1][1]) > _MOST_MISFIT:
                    self._recent.clear()  # what travel showed is out of date
        if not response > _LEAST_RESPONSE:
            self._anchor = reflectance, roles, self._offset

    def _detail(self, reflectance: U8, roles: U8) -> F32:
        scenery = cv2.erode((roles != THING).view(np.uint8), _AROUND)
        return np.asarray((reflectance - np.float32(128)) * self._taper * scenery, np.float32)

    def _follow(self, flow: "Flow", grey: U8, last_grey: U8, segment_map: I32, roles: U8) -> Travel | None:
        if (fit := self._fit(flow.vectors, grey, last_grey, segment_map, roles)) is None:
            return None
        motion, moving, error, (now, before, under) = fit
        _, turn, _, heading, climb = motion.tolist()
        self.pitch += turn
        self._note_turn(turn, flow.seconds)
        if moving and abs(self._heading) < math.pi / 6:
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

    def _note_turn(self, turn: float, seconds: float) -> None:
        """A quick tilt may be a knock or a hump, so the offset follows it until it is undone or travel judges it."""
        self._jolt = self._jolt * math.exp(-seconds / _JOLT_SECONDS) + turn
        if self._jolted:
            self._offset += turn
            if abs(self._offset) < _MOST_MISFIT:
                self._tilt, self._offset, self._jolted = self._offset, 0.0, False
        else:
            self._tilt = self._tilt * math.exp(-seconds / _REVIEW) + turn
            if min(abs(self._jolt), abs(self._tilt)) > _KNOCK:
                self._offset, self._jolted = self._offset + self._tilt, True
                self._recent.clear()

    def correct(self, measured: float, error: float) -> None:
        if abs(measured) < 1.5 * _MOST_PITCH:
            gain = self._variance / (self._variance + error**2)
            self.pitch += gain * (measured - self.pitch)
            self._variance *= 1 - gain

    def _note_climb(self, measured: float, error: float, seconds: float) -> None:
        self.correct(measured, math.hypot(3 * error, _CLIMB_NOISE / math.sqrt(seconds)))
        if 3 * error < _KNOCK / 2:
            self._recent.append((seconds, measured))
            while len(self._recent) > 3 and sum(span for span, _ in self._recent) > _KNOCK_SECONDS:
                self._recent.popleft()
            if self.confirmed:
                self._offset = statistics.median(pitch for _, pitch in self._recent)
                self._tilt, self._jolted = 0.0, False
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
