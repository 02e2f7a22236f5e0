"""The encoder's carried view: pooled on regions and around them, with its age and its residual."""

import cv2
import numpy as np

from skyground.arrays import F32
from skyground.kernels.segments.boundaries import COLOURS
from skyground.kernels.segments.residual import sum_residuals
from skyground.stream.pipeline.label.hierarchy import Regions
from skyground.stream.pipeline.observe.scene import Scene

_SURROUNDINGS = 8  # pixels a cell of the grid on which a region's surroundings are blurred


def carried_view(regions: Regions, scene: Scene) -> list[F32]:
    segments, view = regions.segments, scene.view
    assert view is not None
    summed = segments.sums[:, COLOURS:] / np.float32(255)
    pooled, residuals = (
        regions.mean(summed),
        regions.total(sum_residuals(segments.half_map, len(segments), view.residual)),
    )
    around = cv2.blur((summed / segments.areas[:, None]).take(segments.sampled(_SURROUNDINGS), axis=0), (5, 5))
    ages = np.array([view.age_frames, view.age_seconds], np.float32).repeat(regions.count)
    return [pooled, regions.at_centres(np.asarray(around)), pooled.max(axis=0), ages, residuals[:3] / residuals[3]]
