"""Objects cut out of labelled pictures, for the recipes that paste them elsewhere."""

from collections.abc import Iterator

import cv2
import numpy as np

from skyground.arrays import U8
from skyground.models.classes import OBJECT


def whole_objects(bgr: U8, labels: U8, least_area: int, least_fill: float) -> Iterator[tuple[slice, slice, U8]]:
    """The rows, columns and BGRA picture of each object that the top and sides do not cut.

    It must cover `least_area` pixels, and the share `least_fill` of its box.
    """
    _, parts, boxes, _ = cv2.connectedComponentsWithStats((labels == OBJECT).astype(np.uint8))
    for part, (left, top, width, height, area) in enumerate(boxes[1:].tolist(), 1):
        whole = top > 0 and left > 0 and left + width < labels.shape[1]
        if whole and area >= max(least_area, least_fill * width * height):
            box = slice(top, top + height), slice(left, left + width)
            yield *box, np.dstack([bgr[box], (parts[box] == part) * np.uint8(255)])
