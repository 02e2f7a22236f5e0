"""Which classes each segment has no evidence for."""

from dataclasses import dataclass

import numpy as np

from skyground.arrays import F32, U8, Bool
from skyground.kernels.segments.pooling import count_bins
from skyground.models.classes import CLASS_COUNT, GROUND, SKY
from skyground.stream.pipeline.label.segmenter import Segments
from skyground.stream.pipeline.observe.detail import DOUBTFUL, HIDDEN, PLAIN, SEEN
from skyground.stream.pipeline.observe.scene import Scene

_BINS = np.minimum(np.arange(256), HIDDEN).astype(np.uint8)[None]
_BARRING_SHARES = {DOUBTFUL: 0.3, PLAIN: 0.6, HIDDEN: 0.5}  # of a segment, at that visibility or worse
_BLIND_VOTE = 1e-3  # of a frame's usual weight in the window


@dataclass(frozen=True, eq=False)
class Visibility:
    barred: Bool  # Nx5: the classes for which each segment has no evidence
    unseen: Bool  # N: most of it has come into view since the key frame

    def hides(self, posteriors: F32) -> Bool:
        """The segments whose likeliest class is barred."""
        return np.asarray(self.barred[np.arange(len(posteriors)), posteriors.argmax(axis=1)])

    def as_weights(self, posteriors: F32) -> U8:
        """From 0 to 255, and all zero where the likeliest class is barred."""
        return np.asarray(np.rint(255 * posteriors * ~self.hides(posteriors)[:, None]), np.uint8)

    def discount(self, posteriors: F32) -> F32:
        """What was guessed while blind must not outvote what is seen when the view returns."""
        return np.where(self.hides(posteriors)[:, None], posteriors * np.float32(_BLIND_VOTE), posteriors)


def judge_visibility(segments: Segments, scene: Scene) -> Visibility:
    """Ground that no longer matches what the encoder saw is barred too, until it is seen again."""
    picture, view = scene.picture, scene.view
    barred, unseen = np.zeros((len(segments), CLASS_COUNT), np.bool_), np.zeros(len(segments), np.bool_)
    cells = scene.grid_visibility
    if view:
        cells = np.maximum(cells, view.new_on_ground * np.uint8(DOUBTFUL))
        unseen = np.bincount(segments.half_map[view.residual[2] > 0], minlength=len(segments)) > segments.areas / 8
    if not cells.any():
        return Visibility(barred, unseen)
    counts = count_bins(segments.half_map, len(segments), cells[..., None], _BINS)
    for segment in np.flatnonzero(~counts.any(axis=1)):  # too small to be on the flow grid
        x, y = segments.position_sums[segment] / segments.areas[segment] * picture.grid_size
        counts[segment, cells[int(y), int(x)]] = 1
    or_worse = np.cumsum(counts[:, ::-1], axis=1)[:, ::-1]
    mostly = {level: or_worse[:, level] > share * or_worse[:, SEEN] for level, share in _BARRING_SHARES.items()}
    barred[:] = (mostly[PLAIN] | mostly[HIDDEN])[:, None]
    barred[:, SKY], barred[:, GROUND] = mostly[HIDDEN], mostly[DOUBTFUL]
    return Visibility(barred, unseen)
