"""Each segment's kind. It is read from each fresh encoder pass, and passes from segment to segment in between."""

import numpy as np

from skyground.arrays import F32, U8, Bool
from skyground.kernels.segments.lineage import inherit
from skyground.kernels.segments.pooling import sum_pass
from skyground.kernels.trees.fusion import likeliest_within
from skyground.models.kinds import Kinds
from skyground.stream.pipeline.scene import Scene
from skyground.stream.pipeline.segmenter import Segments


class KindTracker:
    def __init__(self, kinds: Kinds) -> None:
        self._classes = np.array(list(kinds.values()))
        self._posteriors = np.empty((0, len(kinds)), np.float32)

    def share_of(self, chosen: Bool, label: int) -> F32:
        """N: the share of the `chosen` kinds (K) within one class, on the last frame. 0 where nothing is known."""
        within = self._posteriors[:, self._classes == label]
        return np.asarray(within[:, chosen[self._classes == label]].sum(axis=1) / (within.sum(axis=1) + 1e-12))

    def advance(self, segments: Segments, scene: Scene, weights: U8) -> U8:
        """Nx2: the likeliest kind within each segment's likeliest class, and its share of that class, from 0 to 255."""
        if overlaps := segments.overlaps:
            held = inherit(self._posteriors, overlaps.new, overlaps.old, overlaps.areas, len(segments))
        else:
            held = np.zeros((len(segments), len(self._classes)), np.float32)
        for fresh in scene.view.fresh if scene.view else ():
            sums = sum_pass(segments.map, len(segments), fresh.kinds, fresh.box, fresh.flow)
            sums *= np.float32(fresh.renewal) / np.maximum(segments.areas[:, None] / 4, sums.sum(axis=1, keepdims=True))
            held += sums - held * sums.sum(axis=1, keepdims=True)
        self._posteriors = held
        return likeliest_within(held, self._classes, weights)
