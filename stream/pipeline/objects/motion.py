"""Each segment's probability of moving over the ground."""

import math

import numpy as np
import treelite

from skyground.arrays import F32, I32, I64
from skyground.errors import ModelError
from skyground.kernels.segments.lineage import inherit
from skyground.models.trees.scorers import BitmaskScorer
from skyground.stream.pipeline.label.segmenter import Overlaps, Segments
from skyground.stream.pipeline.objects.motion_features import COLUMNS, describe_motion
from skyground.stream.pipeline.observe.scene import Scene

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
            self._sums = np.float32(keep) * inherit(self._sums, overlaps.new, overlaps.old, overlaps.areas, count)
        sums = self._sums[objects]
        sums[:, 0] += margins
        sums[:, 1] += 1
        self._sums[objects] = sums
        moving = np.zeros(count, np.float32)
        moving[objects] = 1 / (1 + np.exp(-sums[:, 0] / sums[:, 1]))
        return moving


class Motion:
    """One camera's frames, in order. Only objects are judged: every other class is still."""

    def __init__(self, trees: treelite.Model) -> None:
        if trees.num_feature != len(COLUMNS):
            raise ModelError(f"the motion trees read {trees.num_feature} columns, and there are {len(COLUMNS)}")
        self._scorer = BitmaskScorer(trees)
        self._window = MotionWindow()

    def advance(self, scene: Scene, segments: Segments, posteriors: F32, owners: I32) -> F32:
        """N probabilities, given the Nx5 class `posteriors`. With no flow they are NaN, and history starts again."""
        if scene.flow is None:
            self._window = MotionWindow()
            return np.full(len(segments), np.nan, np.float32)
        objects, features = describe_motion(scene, segments, posteriors.argmax(axis=1), owners)
        margins = self._scorer.margins(features)[0]
        return self._window.add(segments.overlaps, len(segments), objects, margins, scene.flow.seconds)
