"""The encoder's view, as carried from the last key frame, and the signs that it has gone stale."""

import cv2
import numpy as np

from skyground.arrays import F32
from skyground.kernels import pooling
from skyground.models.classes import CLASS_COUNT
from skyground.stream.features.scene import Scene
from skyground.stream.hierarchy import Regions

_SURROUNDINGS = 8  # pixels a cell of the grid on which a region's surroundings are blurred


def carried_view(regions: Regions, scene: Scene) -> list[F32]:
    segments, view = regions.segments, scene.view
    assert view is not None
    posteriors = regions.mean(segments.sums[:, 3:]) / 255

    cells = segments.sampled(_SURROUNDINGS)
    coarse = (segments.sums[:, 3:] / (255 * segments.areas[:, None])).take(cells, axis=0)
    column, row = (regions.positions[:, 0] * np.array(cells.shape[::-1])[:, None]).astype(np.intp)
    around = (
        np.asarray(cv2.blur(coarse, (5, 5)), np.float32)
        .reshape(-1, CLASS_COUNT)
        .take(row * cells.shape[1] + column, axis=0)
    )

    ages = np.broadcast_to(np.array([[view.age_frames], [view.age_seconds]], np.float32), (2, regions.count))
    signs = regions.total(pooling.sum_values(segments.half_map, len(segments), view.staleness))
    return [posteriors, around.T, posteriors.max(axis=0), ages, signs[:3] / signs[3]]
