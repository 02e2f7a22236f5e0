"""How likely each segment's carried label is wrong: where the next second look goes, and how sure ground may be."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from skyground.arrays import F32, Bool
from skyground.configs.settings import Settings
from skyground.kernels.segments.boundaries import COLOURS
from skyground.kernels.segments.lineage import inherit
from skyground.models.classes import CLASS_COUNT, GROUND, OBJECT
from skyground.models.encoder import Encoder
from skyground.models.trees import schema
from skyground.models.trees.classifier import Classifier
from skyground.stream.pipeline.hierarchy import Regions
from skyground.stream.pipeline.look_planner import CELL, LookPlanner, Purpose
from skyground.stream.pipeline.scene import Scene
from skyground.stream.pipeline.second_looks import Look
from skyground.stream.pipeline.segmenter import Segments

_CHANGED_MISMATCH = 25  # Lab levels
_MOST_DOUBT = 0.49  # what change takes from the ground's posterior: shadows change too, so the label waits for a look
_SMALL_AREA = 150  # working pixels
_SUDDEN_GAIN = 20  # of a cell, where certain error is 1
_OLDEST = 3.0  # seconds


@dataclass(frozen=True, eq=False)
class Staleness:
    change: F32 | None = None  # N, from 0 to 1: how far each segment has changed since the encoder saw it
    unseen: Bool | None = None  # N: it has come into view since then
    look: Look | None = None  # to be taken on the next frame
    columns: Callable[[], F32] | None = None  # gives `schema.STALENESS` x N, which follow the class trees' columns

    def limit_ground(self, posteriors: F32) -> F32:
        """Changed ground is no longer certain. What it loses goes to objects: that is what appears on it."""
        if self.change is None:
            return posteriors
        lost = np.maximum(posteriors[:, GROUND] + _MOST_DOUBT * self.change - 1, 0)
        limited = posteriors.copy()
        limited[:, GROUND] -= lost
        limited[:, OBJECT] += lost
        return limited


class StalenessJudge:
    def __init__(self, settings: Settings, classifier: Classifier, encoder: Encoder | None) -> None:
        self._classifier, self._settings = classifier, settings.looks
        self._planner = LookPlanner(settings, encoder)
        self._row = {name: row for row, name in enumerate(schema.columns(classifier.groups))}
        # For each segment: seconds since the encoder saw it, and since it saw it zoomed; and its mismatch.
        self._history = np.empty((0, 3), np.float32)
        self._cell_mismatch: F32 = np.empty((0, 0), np.float32)
        self._last = Staleness()

    @property
    def look(self) -> Look | None:
        return self._last.look

    def advance(self, regions: Regions, scene: Scene, features: F32) -> Staleness:
        if scene.view is None:
            return self._last
        segments, row = regions.segments, self._row
        features = features if features.shape[1] == len(segments) else features[:, regions.members[0]]
        pooled = features[row["encoder_pooled_sky"] :][:CLASS_COUNT]
        mismatch = np.fmax(features[row["encoder_mismatch"]], 0)  # NaN on a segment too small to be on the grid
        age, zoom_age, before = self._remember(regions, scene, mismatch)
        outside, rise = np.fmax(features[row["encoder_unseen"]], 0), mismatch - before
        change = np.maximum(1 - np.exp(-np.square(mismatch / _CHANGED_MISMATCH)), outside)
        cells = segments.sampled(CELL)
        sudden = self._leaps(scene.view.staleness[0], cells.shape) * pooled[GROUND].take(cells)

        @cache
        def columns() -> F32:
            uncertainty = 1 - pooled.max(axis=0)
            return np.array([age, zoom_age, rise, _contrast(segments), segments.areas, uncertainty], np.float32)

        look = None
        if purpose := self._planner.due(scene, float(sudden.mean())):
            around = features[row["encoder_around_sky"] :][:CLASS_COUNT]
            if purpose is Purpose.FAR_GROUND:
                gain = np.minimum(zoom_age, 1) * _suspicion(segments, pooled, around[GROUND])
            else:
                trees = self._settings.placement == "trees"
                risk = self._classifier.staleness(np.vstack([features, columns()])) if trees else None
                if risk is None:  # the rule: where the colours have changed, above all near an object
                    near_objects = np.minimum(np.maximum(pooled[OBJECT], 3 * around[OBJECT]), 1)
                    risk = change * (0.25 + 0.75 * near_objects)
                # What is wrong just after a look is ambiguous, and looking again will not help.
                gain = risk * np.maximum(change, np.minimum(age, 1) * self._settings.age_weight)
            gains = gain.take(cells) + (purpose is Purpose.STALE) * _SUDDEN_GAIN * sudden
            look = self._planner.place(purpose, gains.astype(np.float32), pooled[GROUND].take(cells) > 0.5)
        self._last = Staleness(change, outside > 0.5, look, columns if self._planner.enabled else None)
        return self._last

    def _leaps(self, mismatch: F32, shape: tuple[int, ...]) -> Bool:
        """Cells whose mismatch has leapt over the last frame's near them. A large segment's mean would hide that."""
        now, before = np.asarray(cv2.resize(mismatch, shape[::-1], interpolation=cv2.INTER_AREA)), self._cell_mismatch
        self._cell_mismatch = np.asarray(cv2.dilate(now, np.ones((3, 3), np.uint8)), np.float32)
        return np.asarray(now - (before if before.shape == shape else now) > self._settings.sudden)

    def _remember(self, regions: Regions, scene: Scene, mismatch: F32) -> F32:
        """3xN: the history, brought up to this frame but for the mismatch."""
        segments, overlaps, view = regions.segments, regions.segments.overlaps, scene.view
        assert view is not None
        if overlaps is None or scene.flow is None:
            history = np.tile(np.array([0, _OLDEST, 0], np.float32), (len(segments), 1))
        else:
            history = inherit(self._history, overlaps.new, overlaps.old, overlaps.areas, len(segments))
            history[:, :2] = np.minimum(history[:, :2] + scene.flow.seconds, _OLDEST)
        history[:, 0] = np.minimum(history[:, 0], view.age_seconds)
        if self.look and scene.flow and not scene.abrupt:
            left, top, right, bottom = self.look.box
            covered = np.bincount(segments.half_map[top:bottom, left:right].ravel(), minlength=len(segments))
            history[:, : 1 + self._planner.zoomed] *= 1 - np.minimum(4 * covered / segments.areas, 1)[:, None]
        self._history = np.column_stack([history[:, :2], mismatch])
        return history.T


def _contrast(segments: Segments) -> F32:
    """N: the distance of each segment's Lab from that of its surroundings."""
    colours = segments.sums[:, :COLOURS] / segments.areas[:, None]
    around = np.asarray(cv2.blur(colours.take(segments.sampled(CELL), axis=0), (5, 5)))
    column, row = (segments.position_sums / segments.areas[:, None] * around.shape[1::-1]).astype(np.intp).T
    return np.asarray(np.abs(colours - around[row, column]).sum(axis=1))


def _suspicion(segments: Segments, posteriors: F32, ground_around: F32) -> F32:
    """N: how much a segment is like an obstacle too small to be named: amid ground, small, unlike it, or doubted."""
    stands_out = np.minimum(_contrast(segments) / 40, 1) * np.minimum(_SMALL_AREA / segments.areas, 1)
    doubted = np.sqrt(np.minimum(posteriors[OBJECT], 1 - posteriors[OBJECT]).clip(0, 1))
    return np.asarray(ground_around**6 * (0.02 + stands_out * (0.2 + 3 * doubted)), np.float32)
