"""labelme's own files: a JSON file of shapes for each picture."""

import io
import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from pydantic import Base64Bytes, BaseModel, Field, FiniteFloat, PositiveInt

from skyground.arrays import Bool
from skyground.models.labelsets.shapes import Shape, find_picture, polygons_cover

_log = logging.getLogger(__name__)

_NO_AREA = ("point", "points", "line", "linestrip")
_ANGLES = np.linspace(0, 2 * np.pi, 180, endpoint=False)
_UNIT_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


class _Shape(BaseModel):
    label: str
    points: list[tuple[FiniteFloat, FiniteFloat]] = Field(min_length=1)
    shape_type: str | None = None  # a polygon, in old files
    mask: Base64Bytes | None = None  # a PNG that covers the box of `points`

    def cover(self, size: tuple[int, int]) -> Bool:
        points = np.array(self.points)
        (left, top), (right, bottom) = points.min(0), points.max(0)
        if self.mask:
            whole = Image.new("L", size[::-1])
            whole.paste(Image.open(io.BytesIO(self.mask), formats=["PNG"]).convert("L"), (int(left), int(top)))
            return np.asarray(whole) > 0
        if self.shape_type == "rectangle":
            points = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
        elif self.shape_type == "circle":  # its centre, and a point on it
            points = points[0] + np.hypot(right - left, bottom - top) * _UNIT_CIRCLE
        return polygons_cover([points], size)


class LabelmeFile(BaseModel):
    drawn: list[_Shape] = Field(alias="shapes")
    picture: str = Field(alias="imagePath")
    height: PositiveInt = Field(alias="imageHeight")
    width: PositiveInt = Field(alias="imageWidth")

    def shapes(self, path: Path) -> Iterator[tuple[Path, Shape]]:
        """Each with its picture. A later shape lies on top, as in labelme."""
        size = self.height, self.width
        for layer, shape in enumerate(self.drawn):
            if shape.shape_type in _NO_AREA:
                _log.warning("%s: the %s of %r has no area, and is left out", path, shape.shape_type, shape.label)
            else:
                picture = find_picture(path, self.picture, [path.parent])
                yield picture, Shape(path, shape.label, size, partial(shape.cover, size), layer)
