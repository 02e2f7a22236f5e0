"""From a frame to described regions: every stage before the trees. Labelling and training both go through it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from skyground.arrays import F32, U8, Bool
from skyground.configs.settings import FeatureGroup, Settings
from skyground.errors import InputError
from skyground.models.encoder import Encoder
from skyground.models.schema import MOTION_GROUPS
from skyground.stream import evidence
from skyground.stream.features.describe import describe
from skyground.stream.features.scene import Scene
from skyground.stream.flow import Flow, FlowTracker
from skyground.stream.hierarchy import Hierarchy, Regions
from skyground.stream.key_frames import KeyFrames
from skyground.stream.picture import Picture, prepare
from skyground.stream.segmenter import Segmenter, Segments

_LONGEST_GAP_NS = 10**9  # from here on, flow cannot be trusted to bridge two frames
_CUT_SHARE = 0.3  # of the picture, unexplained by the last one: a new scene
_JOLT_SHARE = 0.12  # the same scene, but too changed to carry the encoder's view into
_NOMINAL_SECONDS = 1 / 30  # between frames with equal stamps, until a real interval has been seen


@dataclass(frozen=True, eq=False)
class Observation:
    scene: Scene
    hierarchy: Hierarchy
    regions: Regions
    features: F32  # columns x regions
    unseen: Bool  # for each segment: the picture holds no evidence there

    @property
    def segments(self) -> Segments:
        return self.regions.segments


class Observer:
    def __init__(self, settings: Settings, groups: Sequence[FeatureGroup], encoder: Encoder | None) -> None:
        self.on_stage: Callable[[str], None] = lambda stage: None  # told as each stage ends, for timing
        self._settings, self._groups, self._encoder = settings, groups, encoder
        self._segmenter = Segmenter(settings.segmenter)
        self.reset()

    def reset(self) -> None:
        self._flow = FlowTracker(self._settings.flow)
        self._segmenter = Segmenter(self._settings.segmenter, self._segmenter.next_id)
        self._key_frames = KeyFrames(self._encoder, self._settings) if self._encoder else None
        self._last: Picture | None = None
        self._stamp_ns, self._seconds, self._blank = 0, _NOMINAL_SECONDS, False

    def observe(self, bgr: U8, stamp_ns: int) -> Observation:
        if not isinstance(stamp_ns, Integral):
            raise InputError(f"stamp_ns must be a whole number of nanoseconds, not {stamp_ns!r}")
        picture = prepare(bgr, self._settings.picture)
        blank = evidence.is_blank(picture, self._blank)
        self.on_stage("picture")
        flow, jolted = self._follow(picture, int(stamp_ns), blank)
        flows = self._flow.lagged() if set(MOTION_GROUPS) & set(self._groups) else {}
        self.on_stage("flow")
        view = self._key_frames.advance(picture, None if jolted else flow) if self._key_frames else None
        self.on_stage("encoder")
        segments = self._segmenter.advance(picture, flow, view.planes if view else None)
        self.on_stage("segmenter")
        hierarchy = Hierarchy(segments, picture, flow)
        regions = hierarchy.regions(self._settings.hierarchy.levels)
        self.on_stage("hierarchy")
        scene = Scene(picture, flows, view)
        features = describe(regions, scene, self._groups)
        unseen = np.ones(len(segments), np.bool_) if blank else evidence.unlit_segments(picture, segments)
        self.on_stage("features")
        return Observation(scene, hierarchy, regions, features, unseen)

    def _follow(self, picture: Picture, stamp_ns: int, blank: bool) -> tuple[Flow | None, bool]:
        """The flow back to the last frame, and whether it was a jolt. None, with history forgotten, after a break."""
        last, gap_ns, flow, changed = self._last, stamp_ns - self._stamp_ns, None, 0.0
        same_view = last and last.original.shape == picture.original.shape and blank == self._blank
        if last and same_view and 0 <= gap_ns < _LONGEST_GAP_NS:
            self._seconds = gap_ns / 1e9 or self._seconds
            flow = self._flow.advance(picture, self._seconds)
            changed = evidence.changed_share(last, picture, flow) if flow and not blank else 0.0
        if flow is None or changed > _CUT_SHARE:
            flow = None
            self.reset()
            self._flow.advance(picture, 0)
        self._last, self._stamp_ns, self._blank = picture, stamp_ns, blank
        return flow, changed > _JOLT_SHARE
