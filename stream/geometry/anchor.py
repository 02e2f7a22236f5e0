"""How far a camera at rest has turned since an earlier picture from the same place."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from skyground.arrays import F32, U8
from skyground.kernels.geometry.ranging import THING

if TYPE_CHECKING:
    from skyground.stream.pipeline.observe.picture import Picture

# Set by hand, and checked on rendered drives and the fixed training clips.
_LEAST_RESPONSE = 0.25  # of a phase correlation
_AROUND = np.ones((5, 5), np.uint8)  # a thing, in quarter-size points
_LEAST_MATCHES, _MOST_ZOOM = 15, 0.2  # corners that agree; and their change of scale


class Anchor(NamedTuple):
    picture: "Picture"
    roles: U8  # a quarter-size map of them
    pitch: float  # radians from the calibration's
    roll: float

    def shift(self, now: "Anchor", taper: F32) -> float | None:
        """In points of the flow grid, downward. It is fine and quick, but needs a picture that has only shifted.

        None if they are of different scenes, and NaN if only a part has moved.
        """
        then, detail = self._detail(taper), now._detail(taper)
        (across, down), response = cv2.phaseCorrelate(then, detail)
        if not response > _LEAST_RESPONSE:
            return None
        # A passing shadow gives a peak too, but most of the picture then matches better where it was.
        shifted = np.roll(then, (round(down), round(across)), axis=(0, 1))
        return 2 * down if np.sign(abs(shifted - detail) - abs(then - detail)).mean() <= 0 else math.nan

    def shift_and_roll(self, now: "Anchor") -> tuple[float, float] | None:
        """The same, and radians, after a turn of any kind."""
        (first, known), (second, found) = self._corners(), now._corners()
        if min(len(first), len(second)) < _LEAST_MATCHES:
            return None
        matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(known, found)
        pairs = np.array([(first[each.queryIdx].pt, second[each.trainIdx].pt) for each in matches])
        then, here = np.ascontiguousarray((pairs - np.divide(now.picture.size, 2)).swapaxes(0, 1)) / 2
        turn, agree = cv2.estimateAffinePartial2D(then, here, ransacReprojThreshold=2)
        if turn is None or agree.sum() < _LEAST_MATCHES or abs(math.hypot(*turn[0, :2]) - 1) > _MOST_ZOOM:
            return None
        return float(turn[1, 2]), math.atan2(turn[1, 0], turn[0, 0])

    def _scenery(self) -> U8:
        return np.asarray(cv2.erode((self.roles != THING).view(np.uint8), _AROUND), np.uint8)

    def _corners(self) -> tuple[Sequence[cv2.KeyPoint], U8]:
        orb = cv2.ORB.create(400, nlevels=2, edgeThreshold=16, fastThreshold=10)
        points, descriptors = orb.detectAndCompute(
            self.picture.grey, cv2.resize(255 * self._scenery(), self.picture.size)
        )
        return points, np.asarray(descriptors)

    def _detail(self, taper: F32) -> F32:
        return np.asarray((self.picture.quarter_reflectance - np.float32(128)) * taper * self._scenery(), np.float32)
