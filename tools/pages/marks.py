"""What the page's tools draw, and which pixels of a frame that covers. Pixel (0, 0) has its centre at (0.5, 0.5)."""

import itertools
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeInt, StrictInt

from skyground.arrays import Bool
from skyground.configs.loading import Section
from skyground.errors import InputError
from skyground.models.picture_files import MAX_SIDE
from skyground.stream.result import Result

WIDEST_BRUSH = 256  # pixels
MOST_POINTS = 20_000

_Coordinate = Annotated[float, Field(ge=-1e6, le=1e6)]
_Points = Annotated[tuple[tuple[_Coordinate, _Coordinate], ...], Field(min_length=1, max_length=MOST_POINTS)]


class _Drawn(Section):
    points: _Points
    within: tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt, NonNegativeInt] = (0, 0, MAX_SIDE, MAX_SIDE)

    def _clipped(self, covered: Bool) -> Bool:
        """To the left, top, right and bottom of what was on screen, so that nothing is painted unseen."""
        left, top, right, bottom = self.within
        covered[:top] = covered[bottom:] = covered[:, :left] = covered[:, right:] = False
        return covered


class Stroke(_Drawn):
    tool: Literal["brush"] = "brush"
    width: Annotated[float, Field(ge=1, le=WIDEST_BRUSH)]

    def cover(self, result: Result) -> Bool:
        """The pixels whose centres are within half the width of the line."""
        covered = np.zeros((result.height, result.width), bool)
        points, reach, size = np.array(self.points[:1] + self.points), self.width / 2, covered.shape[::-1]
        for start, end in itertools.pairwise(points):
            left, top = np.clip(np.minimum(start, end) - reach, 0, size).astype(int)
            right, bottom = np.clip(np.maximum(start, end) + reach + 1, 0, size).astype(int)
            x, y = np.arange(left, right) + 0.5 - start[0], np.arange(top, bottom)[:, None] + 0.5 - start[1]
            dx, dy = end - start
            along = np.clip((x * dx + y * dy) / (dx * dx + dy * dy or 1), 0, 1)
            covered[top:bottom, left:right] |= (x - along * dx) ** 2 + (y - along * dy) ** 2 <= reach**2
        return self._clipped(covered)


class Polygon(_Drawn):
    tool: Literal["polygon"] = "polygon"

    def cover(self, result: Result) -> Bool:
        """The pixels whose centres are inside. OpenCV's fill would add those that the outline touches."""
        turns = np.zeros((result.height, result.width + 1), np.int16)
        for (x0, y0), (x1, y1) in itertools.pairwise(self.points + self.points[:1]):
            rows = np.arange(*np.clip(np.ceil([min(y0, y1) - 0.5, max(y0, y1) - 0.5]), 0, result.height).astype(int))
            crossings = x0 + (rows + 0.5 - y0) / (y1 - y0 or 1) * (x1 - x0)
            turns[rows, np.clip(np.ceil(crossings - 0.5), 0, result.width).astype(int)] += 1 if y1 > y0 else -1
        return self._clipped(turns.cumsum(axis=1, dtype=np.int16)[:, :-1] != 0)


class Segments(Section):
    tool: Literal["segments"] = "segments"
    segments: tuple[StrictInt, ...] = ()  # rows of the frame's segment table

    def cover(self, result: Result) -> Bool:
        count = len(result.segment_ids)
        if not all(0 <= segment < count for segment in self.segments):
            raise InputError(f"this frame has segments 0 to {count - 1} only")
        return result.paint(np.isin(np.arange(count), self.segments))


Mark = Annotated[Stroke | Polygon | Segments, Field(discriminator="tool")]
