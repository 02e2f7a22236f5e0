"""The encoder's carried view: pooled on regions, inpainted where it has gone stale, and the signs of that."""

import cv2
import numpy as np

from skyground.arrays import F32
from skyground.kernels.segments.boundaries import COLOURS
from skyground.kernels.segments.staleness import inpaint, sum_signs
from skyground.stream.pipeline.hierarchy import Regions
from skyground.stream.pipeline.scene import Scene

_SURROUNDINGS = 8  # pixels a cell of the grid on which a region's surroundings are blurred


def carried_view(regions: Regions, scene: Scene) -> list[F32]:
    segments, view = regions.segments, scene.view
    assert view is not None
    summed = segments.sums[:, COLOURS:] / np.float32(255)
    signs = sum_signs(segments.half_map, len(segments), view.staleness)
    inpainted = regions.mean(inpaint(segments.sums, segments.position_sums, segments.areas, signs))
    around = cv2.blur((summed / segments.areas[:, None]).take(segments.sampled(_SURROUNDINGS), axis=0), (5, 5))
    ages = np.array([view.age_frames, view.age_seconds], np.float32).repeat(regions.count)
    region_signs = regions.total(signs)
    return [
        inpainted,
        regions.mean(summed),
        regions.at_centres(np.asarray(around)),
        inpainted.max(axis=0),
        ages,
        region_signs[:3] / region_signs[3],
    ]
