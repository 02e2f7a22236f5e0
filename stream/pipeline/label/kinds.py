"""Each segment's posteriors of the kinds. They are read from each fresh pass, and handed on by overlap in between."""

import numpy as np

from skyground.arrays import F32, I64, U8
from skyground.kernels.segments.lineage import inherit
from skyground.kernels.segments.pooling import sample_runs
from skyground.models.classes import CLASS_COUNT
from skyground.stream.pipeline.label.segmenter import Segments
from skyground.stream.pipeline.observe.scene import Scene


class KindPosteriors:
    def __init__(self) -> None:
        self._last: F32 = np.empty((0, 0), np.float32)

    def advance(self, segments: Segments, scene: Scene) -> F32:
        """NxK. With no encoder, the kinds are the classes, and nothing more is known of them."""
        view, overlaps = scene.view, segments.overlaps
        if view is None:
            return np.ones((len(segments), CLASS_COUNT), np.float32)
        if overlaps and not view.fresh:
            self._last = inherit(self._last, overlaps.new, overlaps.old, overlaps.areas, len(segments))
        else:
            self._last = (
                sample_runs(*segments.runs, len(segments), view.key.kinds, view.vectors) / segments.areas[:, None]
            )
        return self._last


def likeliest_within(kinds: F32, classes: I64, weights: U8) -> U8:
    """Nx2: of the `kinds` (NxK) whose class has the most `weights` (Nx5), the likeliest, and its share in 255ths."""
    shares = (kinds.T + np.float32(1e-12)) * (classes[:, None] == weights.argmax(axis=1))
    return np.column_stack([shares.argmax(0), np.rint(255 * shares.max(0) / shares.sum(0))]).astype(np.uint8)
