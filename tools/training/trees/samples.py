"""A frame's features, kept so that any trees and window can be tried on it without looking again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from skyground.arrays import F32, I32, U8
from skyground.configs.settings import FeatureGroup, Settings
from skyground.kernels.segments.pooling import add_upward, count_bins
from skyground.models.bundle import Bundle
from skyground.models.classes import VERTICAL
from skyground.models.encoder import EncoderSpec
from skyground.models.trees import schema
from skyground.stream.pipeline.label.segmenter import Overlaps
from skyground.stream.pipeline.labeler import Labeler, Trace
from skyground.tools.training.trees.boosting import untrained_trees
from skyground.tools.training.trees.rows import Rows, draw

_LABEL_BINS = np.minimum(np.arange(256), VERTICAL + 1).astype(np.uint8)[None]  # the last holds unlabelled pixels
_UNLABELLED = np.empty((0, VERTICAL + 1), np.float32)
_LEAST_INTEREST = 0.1  # of a region that the encoder has right


@dataclass(frozen=True, eq=False)
class FrameSample:
    groups: tuple[FeatureGroup, ...]
    levels: tuple[float, ...]
    features: F32  # columns x regions
    members: I32  # levels x segments
    areas: F32  # of the segments
    overlaps: Overlaps | None
    truth: F32  # segments x 6: pixels by true label; no rows if the frame is not labelled

    def total(self, sums: F32) -> F32:
        """Sums on segments (NxD) added upward to the regions (RxD)."""
        return add_upward(np.ascontiguousarray(sums), self.members, self.features.shape[1])

    def at(self, levels: Sequence[float]) -> "FrameSample":
        """Only the regions of some of its levels."""
        chosen = self.members[[self.levels.index(level) for level in levels]]
        regions, members = np.unique(chosen, return_inverse=True)
        features = np.ascontiguousarray(self.features[:, regions])
        return replace(self, levels=tuple(levels), features=features, members=members.astype(np.int32))

    def only(self, groups: tuple[FeatureGroup, ...]) -> "FrameSample":
        return replace(self, groups=groups, features=self.features[schema.positions(groups, self.groups)])

    def rows(self, wanted: int, rng: np.random.Generator) -> Rows:
        """A sample of the regions that have true labels, favouring those that the encoder has wrong."""
        counts = self.total(self.truth)
        labelled = counts.sum(axis=1)
        shares = counts / np.maximum(labelled, 1e-9)[:, None]
        interest: F32 | float = 1.0
        if "encoder" in self.groups:
            believed = self.features[schema.positions(["encoder"], self.groups)[:VERTICAL]].T
            interest = _LEAST_INTEREST + np.abs(shares[:, :VERTICAL] - believed).sum(axis=1)
        chosen, weights = draw(labelled, interest, wanted, rng)
        return Rows(self.groups, np.ascontiguousarray(self.features.T[chosen]), shares[chosen], weights)


class FeatureExtractor:
    """A labeler whose trees know nothing yet, set to describe every level that training or labelling needs."""

    def __init__(self, settings: Settings, encoder: EncoderSpec | None, threads: int = 1) -> None:
        self.settings = settings
        self._levels = tuple(sorted({*settings.training.levels, *settings.hierarchy.levels}))
        every_level = settings.changed({"hierarchy": {"levels": self._levels}})
        bundle = Bundle(every_level, untrained_trees(settings.training.features), encoder)
        self.labeler = Labeler(model=bundle, threads=threads)

    def sample(self, trace: Trace, truth: F32 = _UNLABELLED) -> FrameSample:
        """Of one of this labeler's traces."""
        groups, segments = self.settings.training.features, trace.hierarchy.segments
        members = trace.hierarchy.regions.members
        return FrameSample(groups, self._levels, trace.features, members, segments.areas, segments.overlaps, truth)

    def still(self, bgr: U8, labels: U8) -> FrameSample:
        """Its true labels are counted at their own size."""
        self.labeler.reset()
        trace = self.labeler.trace(bgr, 0)
        segments = trace.hierarchy.segments
        enlarged: I32 = np.asarray(cv2.resize(segments.map, labels.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT))
        return self.sample(trace, count_bins(enlarged, len(segments), labels[..., None], _LABEL_BINS)[:, :-1])
