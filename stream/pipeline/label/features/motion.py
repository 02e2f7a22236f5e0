"""The motion features of the first paper's Table 3, against frames j-1, j-3 and j-5.

All are rates, in picture sizes a second, so that cameras of any frame rate read alike and dropped frames do no harm.
"""

from collections.abc import Callable

import cv2
import numpy as np

from skyground.arrays import F32, I32
from skyground.configs.settings import FeatureGroup
from skyground.kernels.segments import pooling
from skyground.models.trees.schema import GROUPS, LAGS, SOBEL_SIZES
from skyground.stream.pipeline.label.hierarchy import Regions
from skyground.stream.pipeline.observe.flow import Flow
from skyground.stream.pipeline.observe.scene import Scene

_SOBEL_GAINS = {3: 8, 5: 128, 7: 2048}  # each kernel's response to a slope of 1


def flow(regions: Regions, scene: Scene) -> list[F32]:
    """Histograms of direction, weighted by magnitude, over the region's area."""
    return _each_lag("flow", regions, scene, lambda flow: _directions(regions, flow.vectors))


def flow_gradient(regions: Regions, scene: Scene) -> list[F32]:
    """The same for the flow's differentials in x and in y, at three kernel sizes."""

    def measure(flow: Flow) -> F32:
        differentials = [
            np.asarray(cv2.Sobel(flow.vectors, -1, dx, dy, ksize=size, scale=1 / _SOBEL_GAINS[size]), np.float32)
            for size in SOBEL_SIZES
            for dx, dy in ((1, 0), (0, 1))
        ]
        return np.vstack([_directions(regions, differential) for differential in differentials])

    return _each_lag("flow_gradient", regions, scene, measure)


def displacement(regions: Regions, scene: Scene) -> list[F32]:
    """Mean flow above the frame's least; and how far the region's centroid and percentiles have moved.

    A percentile's shift is read from a straight-line fit of the region's flow against position. Unlike a difference
    of two histograms, that resolves shifts of under a pixel, and ignores splits and merges.
    """
    segments = regions.segments

    def measure(flow: Flow) -> F32:
        sums = regions.total(pooling.flow_moments(_map_under(regions, flow.vectors), len(segments), flow.vectors))
        return pooling.fit_shifts(np.ascontiguousarray(sums), regions.positions, 2 / flow.vectors.size)

    return _each_lag("displacement", regions, scene, measure)


def _each_lag(group: FeatureGroup, regions: Regions, scene: Scene, measure: Callable[[Flow], F32]) -> list[F32]:
    def rate(flow: Flow | None) -> F32:
        if flow is None:
            return np.full((len(GROUPS[group]) // len(LAGS), regions.count), np.nan, np.float32)
        # A differential is a ratio of lengths already, and needs no picture size.
        size = 1 if group == "flow_gradient" else (flow.vectors.size / 2) ** 0.5
        return measure(flow) / np.float32(size * flow.seconds)

    return [rate(scene.flows.get(lag)) for lag in LAGS]


def _directions(regions: Regions, vectors: F32) -> F32:
    segments = _map_under(regions, vectors)
    pixels_a_point = regions.segments.map.size / segments.size
    return regions.mean(pixels_a_point * pooling.sum_directions(segments, len(regions.segments), vectors))


def _map_under(regions: Regions, vectors: F32) -> I32:
    return regions.segments.sampled(len(regions.segments.map) // len(vectors))
