"""The camera's motion over the ground, from the ground's own texture.

The flow gives the turn and the line of travel, but no length. So the near ground is warped to a top view, and slid
along that line until it matches an earlier one.
"""

import cmath
import math

import cv2
import numpy as np

from skyground.arrays import F32, F64, I32, I64, U8, Bool
from skyground.kernels.geometry.top_view import correlate_rows
from skyground.stream.geometry.calibration import Camera
from skyground.stream.geometry.local_map import Ego
from skyground.stream.geometry.pitch import PitchFollower, Travel

# Set by hand, and checked on rendered drives and the training clips.
_ROWS, _COLUMNS = 128, 64  # of the top view, whose rows run ahead
_WINDOW, _MOST_CONTRAST = 11, 8  # rows over which light is taken out, which hides lane lines too; and grey levels
_MOST_SPEED = 45.0  # metres a second that the match looks for
_ACCELERATION = 2.0  # metres a second squared
_LEAST_PEAK, _LONE_PEAK = 4.0, 7.0  # standard errors: where a match is expected, and elsewhere
_LEAD = 1.5  # of the best match over the next
_HALF_ERROR = 1.0  # rows, between the shifts of the near and the far half
_LONGEST_COAST = 0.6  # seconds with no match
# A slide of less than a row reads short, so a slow camera looks back, by at most these rows, seconds or radians.
_LEAST_SLIDE, _LONGEST_LAG, _MOST_TURN = 3.0, 0.3, 0.05
_MOST_CHANGE, _LEAST_TURN = 0.05, 0.05  # of the scenery, for a camera at rest; and radians a second that explain more
_LEAST_CALM = 0.1  # seconds with no such change, before a camera whose motion was lost is believed to be at rest
_TURN_SECONDS, _USUAL_SECONDS = 0.15, 0.4
_UNTURNED = np.eye(3)


class Odometer:
    def __init__(self, camera: Camera, follower: PitchFollower) -> None:
        """`camera` is for the working size. The `follower` is told what the ground shows of the pitch."""
        self._follower = follower
        lens, height = camera.lens, camera.mounting.height_m
        column = camera.rays(np.column_stack([np.full(lens.height, lens.cx), np.arange(lens.height)]))
        ahead = height * column[column[:, 2] < 0, 0] / -column[column[:, 2] < 0, 2]
        near = max(ahead.min(), 0.0)
        self._cell = (min(max(2.5 * near, near + 5 * height), ahead.max()) - near) / _ROWS
        self._height, wide = height, 2 * self._cell
        # From a cell's column, row and 1 to its ray.
        self._rays = np.array([[0, self._cell, near], [wide, 0, -wide * _COLUMNS / 2], [0, 0, -height]])
        self._cells = np.linalg.inv(self._rays)
        cells = np.dstack([*np.indices((_ROWS, _COLUMNS))[::-1], np.ones((_ROWS, _COLUMNS))])
        pixels = np.nan_to_num(camera.pixels((cells @ self._rays.T)[..., :2]), nan=-1)
        self._pixels, self._places = pixels.astype(np.float32), np.rint(pixels).astype(np.int64) @ (1, lens.width)
        self._in_view = ((pixels >= 0) & (pixels <= (lens.width - 1, lens.height - 1))).all(axis=2)
        # An error in the pitch stretches far ground the most, so that has less say.
        self._weights = (math.hypot(near, height) / np.linalg.norm(cells @ self._rays.T, axis=2)).astype(np.float32)
        self._place, self._yaw = 0j, 0.0
        self.reset()

    def reset(self) -> None:
        self._tops: list[tuple[F32, F64, float]] = []  # newest first, each with the rotation and the seconds since
        self._usual, self._frames = np.zeros((_ROWS, _COLUMNS), np.float32), 0
        self._speed = self._yaw_rate = self._heading = 0.0
        self._variance = self._coasted = self._calm = math.inf

    def measure(
        self, grey: U8, segment_map: I32, ground: Bool, travel: Travel | None, changed: float, seconds: float
    ) -> Ego | None:
        """`ground` says which segments are, and `changed` is from `SceneChange`. None while motion cannot be told."""
        top, known = self._top_view(grey, segment_map, ground, seconds), self._coasted <= _LONGEST_COAST
        earlier = self._look_back(travel.rotation, seconds, known) if travel else []
        self._tops = [(top, _UNTURNED, 0.0), *earlier]
        self._variance += _ACCELERATION**2 * seconds * max(seconds, 0.1)
        self._coasted, self._calm = self._coasted + seconds, 0 if changed > _MOST_CHANGE else self._calm + seconds
        if travel and earlier:
            before, rotation, lag = earlier[-1]
            self._heading, rate = travel.heading, travel.yaw / seconds
            self._yaw_rate += (rate - self._yaw_rate) * (min(seconds / _TURN_SECONDS, 1) if known else 1)
            speed = self._match(*self._aligned(top, before, rotation, travel), travel, lag, known)
            # Rain or dirt on the glass matches itself, as if the camera stood still.
            unexplained = not self._calm and (travel.parallax or abs(self._yaw_rate) < _LEAST_TURN)
            half_row = self._cell / 2 / seconds * (not known and self._calm < _LEAST_CALM)
            if speed is not None and abs(speed) >= max(half_row, unexplained * self._height / 6):
                noise = (0.2 * self._cell / lag) ** 2 + (0.05 * speed) ** 2
                gain = self._variance / (self._variance + noise) if known else 1.0
                self._speed, self._variance, self._coasted = self._speed + gain * (speed - self._speed), gain * noise, 0
        if self._coasted > _LONGEST_COAST:
            return None
        turn = travel.yaw if travel else self._yaw_rate * seconds
        self._yaw = math.remainder(self._yaw + turn, math.tau)
        self._place += cmath.rect(self._speed * seconds, self._yaw + self._heading)
        return Ego(float(self._speed), float(self._yaw_rate), (self._place.real, self._place.imag, self._yaw))

    def _look_back(self, turn: F64, seconds: float, known: bool) -> list[tuple[F32, F64, float]]:
        """The earlier top views, one frame on, and up to the one that is to be matched."""
        kept = []
        for top, rotation, lag in self._tops:
            kept.append((top, rotation @ turn, lag := lag + seconds))
            slide, turned = abs(self._speed) * lag / self._cell, abs(self._yaw_rate) * lag
            if not known or slide > _LEAST_SLIDE or lag > _LONGEST_LAG - seconds or turned > _MOST_TURN:
                break
        return kept

    def _top_view(self, grey: U8, segment_map: I32, ground: Bool, seconds: float) -> F32:
        """Two planes: the ground's detail; and the same without what stays put in the picture while the camera moves,
        as do lane lines, its own shadow, marks on the glass and the traces of compression."""
        top = cv2.remap(grey.astype(np.float32), self._pixels, None, cv2.INTER_LINEAR)
        detail, self._frames = top - cv2.blur(top, (1, _WINDOW)), self._frames + 1
        cv2.accumulateWeighted(detail, self._usual, max(1 / self._frames, min(seconds / _USUAL_SECONDS, 0.5)))
        seen = (ground.take(segment_map.take(self._places, mode="clip")) & self._in_view).view(np.uint8)
        planes = np.array([detail, detail - self._usual]).clip(-_MOST_CONTRAST, _MOST_CONTRAST)
        return np.asarray(planes * (self._weights * cv2.erode(seen, np.ones((_WINDOW, 3), np.uint8))), np.float32)

    def _aligned(self, top: F32, before: F32, rotation: F64, travel: Travel) -> tuple[list[F32], list[F32]]:
        """Both top views made level, and turned so that the travel only slides their rows."""
        cos, sin = math.cos(travel.heading), math.sin(travel.heading)
        ahead = (float(self._rays[0, 2]) + self._cell * _ROWS / 2) / self._height  # it turns about its middle
        turn = np.array([[cos, -sin, (cos - 1) * ahead], [sin, cos, sin * ahead], [0, 0, 1]])
        rays = cv2.Rodrigues(np.array([0, -travel.pitch, 0]))[0] @ turn @ self._rays
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        used = 2 if travel.parallax else 1  # at rest, the second plane holds only the shadows of passers-by

        def warped(planes: F32, homography: F64) -> list[F32]:
            return [
                np.asarray(cv2.warpPerspective(each, homography, (_COLUMNS, _ROWS), flags=flags))
                for each in planes[:used]
            ]

        return warped(top, self._cells @ rays), warped(before, self._cells @ rotation @ rays)

    def _match(self, now: list[F32], then: list[F32], travel: Travel, seconds: float, known: bool) -> float | None:
        """The speed at which two top views agree, if one stands out."""
        most = min(math.ceil(_MOST_SPEED * seconds / self._cell), 3 * _ROWS // 4)
        shifts = np.arange(-(most // 2), most + 1)
        found = np.array([correlate_rows(*pair, -(most // 2), most) for pair in zip(now, then, strict=True)])
        speeds, sums, scores = shifts * self._cell / seconds, found[-1, 0], found[:, 0] / np.sqrt(found[:, 1] + 1)
        peaks = np.minimum(scores.mean(axis=0), _LEAD * scores.min(axis=0))  # the true one shows in both planes
        # The shadows of traffic match too, at a speed that is too low or in the wrong direction.
        least = travel.least * (len(self._tops) - 1) * self._height / self._cell  # rows, over the frames looked back
        peaks[shifts * np.sign(least) < int(abs(least))] = 0
        spread = math.sqrt(self._variance + (self._cell / seconds) ** 2 + (0.08 * self._speed) ** 2)
        best = int((peaks * (abs(speeds - self._speed) < 3 * spread if known else 1)).argmax())
        rival = peaks[abs(shifts - shifts[best]) > _WINDOW // 2].max(initial=0)
        if peaks[best] < (max(_LEAST_PEAK, rival / _LEAD) if known else max(_LONE_PEAK, _LEAD * rival)):
            return None
        shift = _subpixel_peak(shifts[best - 1 : best + 2], sums[best - 1 : best + 2])
        if shift is None or shift * least < least**2:
            return None
        if abs(shift) > _WINDOW / 2:
            self._check_pitch(now[0], then[0], int(shifts[best]))
        return shift * self._cell / seconds

    def _check_pitch(self, now: F32, then: F32, shift: int) -> None:
        """If the camera looks further down than was thought, the far half seems to slide further than the near."""
        shifts, found = np.arange(shift - 4, shift + 5), []
        rows = (_ROWS - abs(shift)) // 2
        for first in max(-shift, 0), max(-shift, 0) + rows:
            sums, squares = correlate_rows(now[first : first + rows], then, first + shift - 4, first + shift + 4)
            best = sums.argmax()
            if sums[best] > _LEAST_PEAK * math.sqrt(squares[best]):
                found.append(_subpixel_peak(shifts[best - 1 : best + 2], sums[best - 1 : best + 2]))
        if len(found) == 2 and found[0] and found[1]:
            radians = self._height / (2 * rows * self._cell * shift)  # for each row of difference
            self._follower.correct(self._follower.pitch + (found[1] - found[0]) * radians, _HALF_ERROR * abs(radians))


def _subpixel_peak(shifts: I64, sums: F64) -> float | None:
    """Of the parabola through a peak and its two neighbours, if it has both and its top lies between them."""
    if len(sums) < 3:
        return None
    low, middle, high = sums.tolist()
    offset = (high - low) / max(4 * middle - 2 * low - 2 * high, 1e-9)
    return int(shifts[1]) + offset if abs(offset) <= 1 else None
