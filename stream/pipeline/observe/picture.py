"""A frame at the working size, in the colour spaces that the stages share."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral

import cv2
import numpy as np

from skyground.arrays import U8
from skyground.configs.settings import PictureSettings
from skyground.errors import InputError
from skyground.kernels.image.lab import to_lab
from skyground.models.scaling import fit_size, resize

_LARGEST_SIDE = 32_768
_MID_GREY = 0.42
_LEAST_GAMMA = 0.4
_LIGHT_WINDOW, _DARK_OFFSET = (17, 17), 16  # points of the flow grid; grey levels, which keep noise in the dark small


@dataclass(frozen=True, eq=False)
class Picture:
    original: U8  # HxWx3 BGR as it was given; the caller may reuse it once `update` returns
    stamp_ns: int
    bgr: U8  # hxwx3
    lab: U8  # hxwx3, lightly smoothed
    grey: U8  # hxw, never brightened
    half_lab: U8  # on the flow grid, which has half the width and height
    half_grey: U8

    @cached_property
    def quarter_grey(self) -> U8:
        return resize(self.half_grey, (self.size[0] // 4, self.size[1] // 4))

    @cached_property
    def reflectance(self) -> U8:
        """`half_grey` over the light around each point, so that a passing beam or shadow barely changes it."""
        grey = cv2.add(self.half_grey, (_DARK_OFFSET,), dtype=cv2.CV_16S)
        return np.asarray(cv2.divide(grey, cv2.blur(grey, _LIGHT_WINDOW), scale=128, dtype=cv2.CV_8U), np.uint8)

    @cached_property
    def quarter_reflectance(self) -> U8:
        return resize(self.reflectance, (self.size[0] // 4, self.size[1] // 4))

    @property
    def frame_size(self) -> tuple[int, int]:
        return self.original.shape[1], self.original.shape[0]

    @property
    def grid_size(self) -> tuple[int, int]:
        return self.half_grey.shape[1], self.half_grey.shape[0]

    @property
    def size(self) -> tuple[int, int]:
        return self.grey.shape[1], self.grey.shape[0]


def prepare(bgr: U8, stamp_ns: int, settings: PictureSettings) -> Picture:
    """Scales a frame to the working size, keeping its shape."""
    _check(bgr, stamp_ns)
    width, height = fit_size(bgr.shape[1], bgr.shape[0], settings.pixels, multiple=8)
    small = resize(bgr, (width, height))
    grey: U8 = np.asarray(cv2.cvtColor(small, cv2.COLOR_BGR2GRAY))
    if settings.brighten:
        small = _brightened(small, grey)
    lab = to_lab(np.asarray(cv2.GaussianBlur(small, (3, 3), 0.6)))
    half = width // 2, height // 2
    return Picture(bgr, int(stamp_ns), small, lab, grey, resize(lab, half), resize(grey, half))


def _brightened(bgr: U8, grey: U8) -> U8:
    """A gamma curve that lifts a dark picture toward mid-grey. At dusk, a car and the road differ by a few levels."""
    mean_log = np.log((grey[::4, ::4] + 4.0) / 259).mean()
    gamma = np.clip(np.log(_MID_GREY) / min(mean_log, -1e-6), _LEAST_GAMMA, 1)
    return np.asarray(cv2.LUT(bgr, np.rint(255 * np.linspace(0, 1, 256) ** gamma).astype(np.uint8)))


def _check(bgr: object, stamp_ns: object) -> None:
    if not isinstance(stamp_ns, Integral):
        raise InputError(f"stamp_ns must be a whole number of nanoseconds, not {stamp_ns!r}")
    if not isinstance(bgr, np.ndarray):
        raise InputError(f"a frame must be a uint8 HxWx3 numpy array, not {type(bgr).__name__}")
    if bgr.dtype != np.uint8 or bgr.ndim != 3 or bgr.shape[2] != 3 or not bgr.size:
        raise InputError(f"a frame must be a uint8 HxWx3 array of BGR pixels, not {bgr.dtype} of shape {bgr.shape}")
    if max(bgr.shape) > _LARGEST_SIDE:
        raise InputError(f"a frame's sides may be at most {_LARGEST_SIDE} pixels, not {bgr.shape[1]}x{bgr.shape[0]}")
