"""Building the tree: which patch of the neighbouring frame each patch takes its labels from."""

from functools import cache
from typing import Any, cast

import cv2
import numpy as np

from skyground.arrays import F32, U8
from skyground.configs.propagation.settings import LinkSettings
from skyground.kernels.propagation.patch_matching import match_patches
from skyground.models.propagation.inference import Links

_PLASTIC = 1.324717957  # multiples of its inverse powers fill the unit square evenly
_BORROWED = [(reach * x, reach * y) for reach in (5, 12) for x, y in ((1, 0), (-1, 0), (0, 1), (0, -1))]  # pixels


def link_pair(earlier: U8, later: U8, position: int, settings: LinkSettings) -> tuple[Links, Links]:
    """The links of `later`'s patches into `earlier`, and those of the reversed video. Pictures are BGR."""
    if settings.search == "window":
        return _search_window(later, earlier, settings), _search_window(earlier, later, settings)
    (back, back_error), (ahead, ahead_error) = _flow(later, earlier, settings), _flow(earlier, later, settings)
    # Links join whole pixels. Rounding up in a share of the frames keeps slow motion from being rounded away.
    dither = np.array([(0.5 + position / _PLASTIC**power) % 1 for power in (1, 2)], np.float32)
    return _follow(back, ahead, back_error, dither, settings), _follow(ahead, back, ahead_error, 1 - dither, settings)


def _search_window(picture: U8, other: U8, settings: LinkSettings) -> Links:
    planes = [np.ascontiguousarray(image.transpose(2, 0, 1)) for image in (picture, other)]
    shifts = np.indices(settings.window).reshape(2, -1).T - np.array(settings.window) // 2
    shifts = shifts[np.argsort((shifts**2).sum(1), kind="stable")]  # nearest first, so that ties go to the least motion
    parents, _ = match_patches(planes[0], planes[1], settings.patch, np.ascontiguousarray(shifts, np.int32))
    return Links(parents, _full_trust(parents.shape))


@cache
def _full_trust(shape: tuple[int, ...]) -> F32:
    return np.ones(shape, np.float32)


@cache
def _grid(height: int, width: int) -> F32:
    return np.ascontiguousarray(np.indices((height, width), np.float32)[::-1].transpose(1, 2, 0))


def _warp(image: Any, flow: Any) -> Any:
    positions, no_second_map = flow + _grid(*flow.shape[:2]), cast(F32, None)
    return cv2.remap(image, positions, no_second_map, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _flow(picture: U8, other: U8, settings: LinkSettings) -> tuple[Any, Any]:
    """Dense optical flow, and each patch's warp residual: its mean squared difference in grey levels."""

    def mismatch(candidate: Any) -> Any:
        difference = cv2.absdiff(picture, _warp(other, candidate)).astype(np.float32)
        squares = cv2.transform(difference * difference, np.full((1, 3), 1 / 3, np.float32))
        return cv2.blur(squares, (settings.patch, settings.patch))

    grey, other_grey = (cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) for image in (picture, other))
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(grey, other_grey, cast(F32, None))
    least, (height, width), margin = mismatch(flow), grey.shape, max(map(max, _BORROWED))
    padded = cv2.copyMakeBorder(flow, margin, margin, margin, margin, cv2.BORDER_REPLICATE)
    to_beat = least * 0.7 - 4  # noise alone must not move a patch off the flow
    # Flow is smeared across the edge of a moving thing, where a patch does better with a neighbour's.
    for x, y in _BORROWED:
        candidate = padded[margin + y : margin + y + height, margin + x : margin + x + width]
        error = mismatch(candidate)
        better = (error < to_beat).view(np.uint8)
        flow, least = cv2.copyTo(candidate, better, flow), cv2.copyTo(error, better, least)
        to_beat = np.minimum(to_beat, error)
    return flow, least


def _follow(flow: Any, opposite: Any, error: Any, dither: Any, settings: LinkSettings) -> Links:
    """A link is trusted as far as its patches look alike and the flow back returns to where it began."""
    half = settings.patch // 2
    centres = np.s_[half : flow.shape[0] - half, half : flow.shape[1] - half]
    miss = (flow + _warp(opposite, flow))[centres]
    doubt = error[centres] / settings.colour_tolerance**2
    doubt += (miss[..., 0] ** 2 + miss[..., 1] ** 2) / settings.return_tolerance**2
    rows, columns = doubt.shape
    target = np.floor(flow[centres] + _grid(rows, columns) + dither).astype(np.int32)
    x, y = target[..., 0].clip(0, columns - 1), target[..., 1].clip(0, rows - 1)
    doubt += ((x - target[..., 0]) ** 2 + (y - target[..., 1]) ** 2) / settings.return_tolerance**2  # left the frame
    return Links(np.asarray(y * columns + x, np.int32), np.asarray(1 / (1 + np.maximum(doubt, 0)), np.float32))
