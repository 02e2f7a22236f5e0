"""The encoder's carried view: pooled on regions, inpainted where it has gone stale, and its residual."""

import cv2
import numpy as np

from skyground.arrays import F32
from skyground.kernels.segments.boundaries import COLOURS
from skyground.kernels.segments.residual import inpaint, sum_residuals
from skyground.stream.pipeline.label.hierarchy import Regions
from skyground.stream.pipeline.observe.scene import Scene

_SURROUNDINGS = 8  # pixels a cell of the grid on which a region's surroundings are blurred


def carried_view(regions: Regions, scene: Scene) -> list[F32]:
    segments, view = regions.segments, scene.view
    assert view is not None
    summed = segments.sums[:, COLOURS:] / np.float32(255)
    residuals = sum_residuals(segments.half_map, len(segments), view.residual)
    inpainted = regions.mean(inpaint(segments.sums, segments.position_sums, segments.areas, residuals))
    around = cv2.blur((summed / segments.areas[:, None]).take(segments.sampled(_SURROUNDINGS), axis=0), (5, 5))
    ages = np.array([view.age_frames, view.age_seconds], np.float32).repeat(regions.count)
    region_residuals = regions.total(residuals)
    return [
        inpainted,
        regions.mean(summed),
        regions.at_centres(np.asarray(around)),
        inpainted.max(axis=0),
        ages,
        region_residuals[:3] / region_residuals[3],
    ]
