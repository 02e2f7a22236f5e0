"""What tells a camera at rest from one whose flow has failed: a scenery that does not change."""

import cv2
import numpy as np

from skyground.arrays import F32, U8, Bool
from skyground.models.classes import SKY, UNKNOWN

# Set by hand, and checked on the fixed and the moving training clips.
_SECONDS = 0.2  # of the running mean that a picture is compared with
_MOST_COVERED = 0.05  # a passer-by leaves a trail in the mean
_CELLS, _LEAST_CHANGE = (8, 6), 1.5  # grey levels
_MARK, _MOST_MARKED, _LEAST_SKY = 7, 0.85, 0.15  # grey levels; of the sky, near a mark; and of the picture


class SceneChange:
    def __init__(self) -> None:
        self._mean: F32 | None = None
        self._covered: F32 | float = 0.0  # how much of that mean is not scenery

    def advance(self, grey: U8, scenery: Bool, seconds: float) -> float:
        """The share of the `scenery` that differs from the last moment's. The flow is not used, since marks on the
        glass can hold it still."""
        now = np.asarray(cv2.blur(grey.astype(np.float32), (3, 3)), np.float32)
        change, kept = now - (now if self._mean is None else self._mean), np.float32(np.exp(-seconds / _SECONDS))
        self._mean, self._covered = now - kept * change, np.maximum(kept * self._covered, ~scenery)
        scenery = cv2.erode((self._covered < _MOST_COVERED).view(np.uint8), np.ones((3, 3), np.uint8)).view(np.bool_)
        sample = np.sort(change[::4, ::4], axis=None)
        change = abs(change - sample[len(sample) // 2]) * scenery  # the median is the camera's exposure
        sums, shares = (cv2.resize(each, _CELLS, interpolation=cv2.INTER_AREA) for each in (change, scenery * 1.0))
        return float(np.sum(shares * (sums > _LEAST_CHANGE * shares)) / max(shares.sum(), 1))


def travels_along(grey: U8, labels: U8) -> bool:
    """Whether the detail on the ground may be the camera's own: the pool of its headlights, or rain on its glass.

    Rain shows as sharp detail all over the sky. Clouds and twigs leave some of that plain.
    """
    if np.count_nonzero(labels == UNKNOWN) > labels.size / 2:
        return True
    inner = cv2.erode((labels == SKY).view(np.uint8), np.ones((7, 7), np.uint8)) > 0
    marks = inner & (cv2.absdiff(grey, cv2.blur(grey, (3, 3))) > _MARK)
    near = inner & (cv2.dilate(marks.view(np.uint8), np.ones((11, 11), np.uint8)) > 0)
    return bool(np.count_nonzero(near) > _MOST_MARKED * max(int(np.count_nonzero(inner)), _LEAST_SKY * grey.size))
