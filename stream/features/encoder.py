"""The encoder's carried view: pooled on regions, mended where it has gone stale, and the signs of that."""

import cv2
import numpy as np

from skyground.arrays import F32
from skyground.kernels.pooling import sum_values
from skyground.kernels.staleness import vote_by_likeness
from skyground.stream.hierarchy import Regions
from skyground.stream.scene import Scene
from skyground.stream.segmenter import Segments

_SURROUNDINGS = 8  # pixels a cell of the grid on which a region's surroundings are blurred
_HALF_DOUBT = 32  # the Lab mismatch at which a segment's carried posteriors count for half
_ALIKE = np.array([15, 7.5, 7.5, 0.07, 0.047], np.float32)[:, None]  # L, a, b, and x and y as shares of the picture


def carried_view(regions: Regions, scene: Scene) -> list[F32]:
    segments, view = regions.segments, scene.view
    assert view is not None
    pooled = segments.sums[:, 3:] / (255 * segments.areas[:, None])
    signs = sum_values(segments.half_map, len(segments), view.staleness)
    mended = regions.mean((_mend(pooled, signs, segments) * segments.areas).T)
    around = cv2.blur(pooled.take(segments.sampled(_SURROUNDINGS), axis=0), (5, 5))
    ages = np.repeat(np.array([[view.age_frames], [view.age_seconds]], np.float32), regions.count, axis=1)
    region_signs = regions.total(signs)
    return [
        mended,
        regions.mean(segments.sums[:, 3:]) / np.float32(255),
        regions.at_centres(np.asarray(around)),
        mended.max(axis=0),
        ages,
        region_signs[:3] / region_signs[3],
    ]


def _mend(pooled: F32, signs: F32, segments: Segments) -> F32:
    """5xN. A segment that the key frame did not show takes its classes from nearby ones of its colour that it did."""
    mismatch, _, unseen = signs[:, :3].T / np.maximum(signs[:, 3], 1)
    doubt = np.maximum(mismatch**2 / (mismatch**2 + _HALF_DOUBT**2), unseen)
    traits = np.vstack([segments.sums[:, :3].T, segments.position_counts[:, -2:].T]) / segments.areas / _ALIKE
    posteriors, voices = np.ascontiguousarray(pooled.T), np.sqrt(segments.areas) * (1 - doubt)
    mended = (1 - doubt) * posteriors + doubt * vote_by_likeness(np.ascontiguousarray(traits), voices, posteriors)
    return np.asarray(np.where(mended.any(axis=0), mended, posteriors))  # there may be nobody to ask
