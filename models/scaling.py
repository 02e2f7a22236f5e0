"""Bringing pictures of any size to the size that a model works at."""

from typing import TypeVar, cast

import cv2

from skyground.arrays import F32, U8

Pixels = TypeVar("Pixels", U8, F32)

_WIDEST_ASPECT = 6  # a thinner strip is squeezed to this, so that its short side stays usable


def fit_size(width: int, height: int, pixels: int, multiple: int) -> tuple[int, int]:
    """A width and height of about the same shape and about `pixels` in area, both multiples of `multiple`."""
    aspect = min(max(width / height, 1 / _WIDEST_ASPECT), _WIDEST_ASPECT)
    cells, stretch = pixels / multiple**2, max(aspect, 1 / aspect)
    short = max(round((cells / stretch) ** 0.5), 1)
    long = short if width == height else max(round(min(cells / short, short * stretch)), 1)
    return (long * multiple, short * multiple) if aspect >= 1 else (short * multiple, long * multiple)


def resize(picture: Pixels, size: tuple[int, int]) -> Pixels:
    """Halves while that is not too far, then interpolates: nearly as clean as INTER_AREA, and far cheaper."""
    scaled: cv2.typing.MatLike = picture
    while scaled.shape[1] >= 2 * size[0] and scaled.shape[0] >= 2 * size[1]:
        scaled = cv2.resize(scaled, (scaled.shape[1] // 2, scaled.shape[0] // 2))
    return cast(Pixels, scaled if scaled is not picture and scaled.shape[1::-1] == size else cv2.resize(scaled, size))
