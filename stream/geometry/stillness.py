"""What tells a camera at rest from one whose flow has failed: a scenery that does not change."""

import math

import cv2
import numpy as np

from skyground.arrays import F32, I32, U8, Bool
from skyground.kernels.image.change import changed_share
from skyground.models.classes import SKY, UNKNOWN

# Set by hand, and checked on the fixed and the moving training clips.
_SECONDS = 0.2  # of the running mean that a picture is compared with
_MARK, _MOST_MARKED, _LEAST_SKY = 7, 0.85, 0.15  # grey levels; of the sky, near a mark; and of the picture


class SceneChange:
    def __init__(self) -> None:
        self._means: tuple[F32, F32] | None = None

    def advance(self, grey: U8, scenery: Bool, seconds: float) -> float:
        """The share of the `scenery` that differs from the last moment's. The flow is not used, since marks on the
        glass can hold it still."""
        now = np.asarray(cv2.boxFilter(grey, cv2.CV_32F, (3, 3)), np.float32)
        self._means = self._means or (now.copy(), np.zeros_like(now))
        return changed_share(now, scenery, *self._means, np.float32(math.exp(-seconds / _SECONDS)))


def detail_moves_with_camera(grey: U8, segment_labels: U8, segment_map: I32) -> bool:
    """Whether the detail on the ground may be the camera's own: the pool of its headlights, or rain on its glass.

    Rain shows as sharp detail all over the sky. Clouds and twigs leave some of that plain.
    """
    labels = segment_labels.take(segment_map[1::2, 1::2])  # `grey` is half the size of the map
    if np.count_nonzero(labels == UNKNOWN) > labels.size / 2:
        return True
    inner = cv2.erode((labels == SKY).view(np.uint8), np.ones((7, 7), np.uint8)) > 0
    if np.count_nonzero(inner) <= _MOST_MARKED * _LEAST_SKY * grey.size:
        return False
    marks = inner & (cv2.absdiff(grey, cv2.blur(grey, (3, 3))) > _MARK)
    near = inner & (cv2.dilate(marks.view(np.uint8), np.ones((11, 11), np.uint8)) > 0)
    return bool(np.count_nonzero(near) > _MOST_MARKED * max(int(np.count_nonzero(inner)), _LEAST_SKY * grey.size))
