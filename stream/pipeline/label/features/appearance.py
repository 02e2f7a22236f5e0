"""Colour, texture, location and shape."""

from functools import cache

import cv2
import numpy as np

from skyground.arrays import F32, U8
from skyground.kernels.segments import pooling
from skyground.models.scaling import resize
from skyground.stream.pipeline.label.hierarchy import Regions
from skyground.stream.pipeline.observe.scene import Scene

_BYTES = np.arange(256)
_HUE_AND_SATURATION_BINS = np.array([_BYTES * 5 // 256, 5 + np.digitize(_BYTES, (24, 72))], np.uint8)
_NEARBY = 4  # cells of 8 pixels
_FILTER_RADIUS = 5  # pixels


def lab(regions: Regions, scene: Scene) -> list[F32]:
    """What the segmenter has summed already, so this group costs no pass over the pixels."""
    segments = regions.segments
    sums = segments.sums[:, :3]
    means = regions.mean(sums)
    whole_picture = sums.sum(axis=0)[:, None] / segments.map.size  # its exposure and tint
    return [means, means - whole_picture, regions.mean((segments.variances * segments.areas)[:, None])]


def colour(regions: Regions, scene: Scene) -> list[F32]:
    segments, bgr = regions.segments, scene.picture.bgr
    hsv: U8 = np.asarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2HSV_FULL))
    return [
        regions.mean(pooling.sum_values(segments.map, len(segments), bgr))[::-1],
        regions.mean(pooling.sum_values(segments.map, len(segments), hsv)),
        regions.mean(pooling.count_bins(segments.map, len(segments), hsv, _HUE_AND_SATURATION_BINS)),
    ]


def texture(regions: Regions, scene: Scene) -> list[F32]:
    segments, bank = regions.segments, _filter_bank()
    grey = cv2.cvtColor(scene.picture.bgr, cv2.COLOR_BGR2GRAY).astype(np.float32)
    responses = np.abs(np.asarray(cv2.merge([cv2.filter2D(grey, -1, taps) for taps in bank]), np.float32))
    strongest = responses.argmax(axis=2, keepdims=True).astype(np.uint8)
    one_bin_a_filter = np.minimum(_BYTES, len(bank) - 1).astype(np.uint8)[None]
    return [
        regions.mean(pooling.sum_values(segments.map, len(segments), responses)),
        regions.mean(pooling.count_bins(segments.map, len(segments), strongest, one_bin_a_filter)),
    ]


def surroundings(regions: Regions, scene: Scene) -> list[F32]:
    """Colour and edge strength near the region, and along its column and row. A patch of grey says little alone."""
    picture = scene.picture
    edges = [np.abs(cv2.Sobel(picture.lab[..., 0], cv2.CV_32F, dx, 1 - dx, scale=1 / 8)) for dx in (1, 0)]
    cells = resize(np.dstack([picture.lab, *edges]), (picture.size[0] // 8, picture.size[1] // 8))
    near = np.asarray(cv2.GaussianBlur(cells, (0, 0), 1.5), np.float32)
    rows = np.arange(len(cells))
    depth = (rows + 1)[:, None, None]
    views = (
        cv2.GaussianBlur(cells, (0, 0), 3),
        near[np.maximum(rows - _NEARBY, 0)],
        near[np.minimum(rows + _NEARBY, rows[-1])],
        near.cumsum(axis=0) / depth,
        (near[::-1].cumsum(axis=0) / depth)[::-1],
        np.broadcast_to(cells.mean(axis=1, keepdims=True), cells.shape),
    )
    return [regions.at_centres(np.dstack(views).astype(np.float32))]


def location(regions: Regions, scene: Scene) -> list[F32]:
    positions = regions.positions
    area = regions.areas / np.float32(scene.picture.grey.size)
    extents = positions[:, 2] - positions[:, 1]
    members = regions.total(np.ones((len(regions.segments), 1), np.float32))
    return [positions, area, members, extents, area / extents.prod(axis=0)]


@cache
def _filter_bank() -> list[F32]:
    """Six edge and six bar filters, a Gaussian and two Laplacians, each of zero mean and unit absolute sum."""
    y, x = np.mgrid[-_FILTER_RADIUS : _FILTER_RADIUS + 1, -_FILTER_RADIUS : _FILTER_RADIUS + 1]
    edges, bars = [], []
    for angle in np.radians(range(0, 180, 30)):
        along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
        envelope = np.exp(-((along / 2.4) ** 2 + (across / 0.8) ** 2) / 2)
        edges.append(across * envelope)
        bars.append(((across / 0.8) ** 2 - 1) * envelope)
    squared = x**2 + y**2
    laplacians = [(squared / sigma**2 - 2) * np.exp(-squared / (2 * sigma**2)) for sigma in (0.7, 1.5)]
    centred = [taps - taps.mean() for taps in (*edges, *bars, np.exp(-squared / 8), *laplacians)]
    return [(taps / np.abs(taps).sum()).astype(np.float32) for taps in centred]
