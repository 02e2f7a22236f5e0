"""Each segment's posteriors of the kinds. They are read from each fresh pass, and handed on by overlap in between."""

import numpy as np

from skyground.arrays import F32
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
