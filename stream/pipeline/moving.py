"""Each segment's probability of moving over the ground."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import treelite

from skyground import models
from skyground.arrays import F32, I64, U8
from skyground.kernels.geometry.motion_cues import carry_sums
from skyground.models.trees.scorers import BitmaskScorer, Scorer
from skyground.stream.pipeline.features.ego_motion import describe_motion
from skyground.stream.pipeline.flow import Flow
from skyground.stream.pipeline.picture import Picture
from skyground.stream.pipeline.segmenter import Overlaps, Segments

SHIPPED_TREES = Path(models.__file__).parent / "weights" / "motion" / "moving.tl"

_MEMORY_SECONDS = 0.3


class MotionWindow:
    """The running mean of the trees' margins. As in `Window`, history passes to a segment from those it overlaps.

    Only objects leave history, so the road that a car drives onto does not make it seem slower.
    """

    def __init__(self) -> None:
        self._sums = np.zeros((0, 2), np.float32)  # of margins, and of their weights

    def add(self, overlaps: Overlaps | None, count: int, objects: I64, margins: F32, seconds: float) -> F32:
        """The probabilities of `count` segments, given the `margins` of the `objects` among them."""
        if overlaps is None or not len(self._sums):
            self._sums = np.zeros((count, 2), np.float32)
        else:
            keep = math.exp(-seconds / _MEMORY_SECONDS)
            self._sums = carry_sums(self._sums, overlaps.new, overlaps.old, overlaps.areas, count, keep)
        sums = self._sums[objects]
        sums[:, 0] += margins
        sums[:, 1] += 1
        self._sums[objects] = sums
        moving = np.zeros(count, np.float32)
        moving[objects] = 1 / (1 + np.exp(-sums[:, 0] / sums[:, 1]))
        return moving


class Motion:
    """One camera's frames, in order. Only objects are judged: every other class is still."""

    def __init__(self, scorer: Scorer | None = None) -> None:
        self._scorer = scorer or BitmaskScorer(treelite.Model.deserialize_bytes(SHIPPED_TREES.read_bytes()))
        self._window = MotionWindow()
        self._before: U8 | None = None

    def advance(self, picture: Picture, flows: Mapping[int, Flow], segments: Segments, posteriors: F32) -> F32:
        """N probabilities, given the Nx5 class `posteriors`. With no `flows` they are NaN, and history starts again."""
        before, self._before = self._before, picture.quarter_grey
        if before is None or not flows:
            self._window = MotionWindow()
            return np.full(len(segments), np.nan, np.float32)
        objects, features = describe_motion(picture.quarter_grey, before, flows, segments, posteriors)
        margins = self._scorer.margins(features)[0]
        return self._window.add(segments.overlaps, len(segments), objects, margins, flows[1].seconds)
