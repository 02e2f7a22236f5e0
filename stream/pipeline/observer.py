"""From a frame to described regions: every stage before the trees. Labelling and training both go through it."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np

from skyground.arrays import F32, U8, Bool
from skyground.configs.settings import FeatureGroup, Settings
from skyground.models.encoder import Encoder
from skyground.models.trees.schema import MOTION_GROUPS
from skyground.stream.pipeline.evidence import Blindness, judge_segments
from skyground.stream.pipeline.features.describe import describe
from skyground.stream.pipeline.hierarchy import Hierarchy, Regions
from skyground.stream.pipeline.key_frames import KeyFrames
from skyground.stream.pipeline.picture import Picture, prepare
from skyground.stream.pipeline.scene import Scene, SceneTracker
from skyground.stream.pipeline.segmenter import Segmenter, Segments


@dataclass(frozen=True, eq=False)
class Observation:
    scene: Scene
    hierarchy: Hierarchy
    regions: Regions
    features: F32  # columns x regions
    blindness: Blindness

    @property
    def unseen(self) -> Bool:
        """For each segment: the picture holds no evidence there for any class."""
        return np.asarray(self.blindness.barred.all(axis=1))

    @property
    def segments(self) -> Segments:
        return self.regions.segments


class Observer:
    """The four parts of `observe` share no state, so each may be on a different frame."""

    def __init__(self, settings: Settings, groups: Sequence[FeatureGroup], encoder: Encoder | None) -> None:
        self.on_stage: Callable[[str], None] = lambda stage: None  # told as each stage ends, for timing
        self._settings, self._groups, self._encoder = settings, groups, encoder
        self._tracker = SceneTracker(settings.flow, with_lags=bool(set(MOTION_GROUPS) & set(groups)))
        self._key_frames: KeyFrames | None = None
        self._segmenter = Segmenter(settings.segmenter)

    def reset(self) -> None:
        self._tracker.reset()

    def observe(self, bgr: U8, stamp_ns: int, helper: Executor | None = None) -> Observation:
        """A `helper` of one thread runs the encoder between frames. It changes nothing but the time taken."""
        return self.divide(self.encode(self.follow(self.prepare(bgr, stamp_ns)), helper))

    def prepare(self, bgr: U8, stamp_ns: int) -> Picture:
        picture = prepare(bgr, stamp_ns, self._settings.picture)
        self.on_stage("picture")
        return picture

    def follow(self, picture: Picture) -> Scene:
        scene = self._tracker.advance(picture)
        self.on_stage("flow")
        return scene

    def encode(self, scene: Scene, helper: Executor | None = None) -> Scene:
        if self._encoder and scene.flow is None:
            self._key_frames = KeyFrames(self._encoder, self._settings)
        if self._key_frames:
            view = self._key_frames.advance(scene.picture, None if scene.jolted else scene.flow, helper)
            scene = replace(scene, view=view)
        self.on_stage("encoder")
        return scene

    def divide(self, scene: Scene) -> Observation:
        segments = self._segmenter.advance(scene.picture, scene.flow, scene.view.channels if scene.view else None)
        self.on_stage("segmenter")
        hierarchy = Hierarchy(segments, scene.picture, scene.flow)
        regions = hierarchy.regions(self._settings.hierarchy.levels)
        self.on_stage("hierarchy")
        features = describe(regions, scene, self._groups)
        blindness = judge_segments(scene.picture, scene.grades, segments)
        self.on_stage("features")
        return Observation(scene, hierarchy, regions, features, blindness)
