"""A frame as it follows from the last one: its flow, and the encoder's view carried onto it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from skyground.arrays import F32, U8
from skyground.configs.settings import FlowSettings
from skyground.kernels.image.contrast import unexplained_share
from skyground.kernels.image.warping import warp_grey
from skyground.stream.pipeline.observe.detail import HIDDEN, SEEN, black_patches, cell_visibility
from skyground.stream.pipeline.observe.flow import Flow, FlowTracker
from skyground.stream.pipeline.observe.picture import Picture
from skyground.stream.pipeline.observe.view import CarriedView

_LONGEST_GAP_NS = 10**9  # from here on, flow cannot be trusted to bridge two frames
_SHORTEST_GAP_NS = 10**6  # stamps any closer are repeated, or are a counter, and tell no frame rate
_NOMINAL_SECONDS = 1 / 30  # between frames, until a real interval has been seen
_QUICK_SECONDS = 0.06
_STEADY_SHARE = 0.03
_CUT_SHARE = 0.3  # of the picture, unexplained by the last one: a new scene
_ABRUPT_SHARE = 0.12  # the same scene, but too changed to carry the encoder's view into


@dataclass(frozen=True, eq=False)
class Scene:
    picture: Picture
    visibility: U8  # of each cell of a coarse grid
    flow: Flow | None  # back to the last frame; None where history starts again
    flows: Mapping[int, Flow]  # by lag; one that the history does not reach is absent
    abrupt: bool  # too changed to carry the encoder's view into
    timed: bool  # the stamps have shown a frame rate
    first: bool  # no frame came before it
    before: Picture | None  # the frame that `flow` leads back to
    view: CarriedView | None = None  # the encoder's, once it has been carried here

    @cached_property
    def grid_visibility(self) -> U8:
        """On the flow grid, with large black patches hidden too."""
        points = np.asarray(
            cv2.resize(self.visibility, self.picture.grid_size, interpolation=cv2.INTER_NEAREST), np.uint8
        )
        if (black := black_patches(self.picture.half_grey)) is not None:
            points[black] = HIDDEN
        return points


class SceneTracker:
    """It knows nothing of the encoder or of segments, and so can run ahead of them."""

    def __init__(self, settings: FlowSettings) -> None:
        self._settings = settings
        self._flow = FlowTracker(settings)
        self._last: Picture | None = None
        self._visibility: U8 | None = None
        self._judged = False
        self._seconds, self._timed, self._blank = _NOMINAL_SECONDS, False, False

    def advance(self, picture: Picture) -> Scene:
        flow, before = self._follow(picture)
        changed = 1.0 if before is None else unexplained_share(picture.quarter_grey, before)
        last, was_blank = self._visibility, self._blank
        # A cover changes the picture, so the visibility of a steady view can stand for one more frame.
        steady = flow is not None and flow.seconds < _QUICK_SECONDS and changed < _STEADY_SHARE
        self._judged = last is None or not (steady and self._judged)
        visibility = cell_visibility(picture, last if changed <= _CUT_SHARE else None, before) if self._judged else last
        assert visibility is not None
        blank = bool((visibility == HIDDEN).all())
        abrupt = flow is not None and not blank and changed > _ABRUPT_SHARE
        if flow and last is not None and last.any():
            # A blur can clear with little change in level, and the encoder's view of it must not be carried on.
            abrupt |= bool(((last == HIDDEN) & (visibility == SEEN)).mean() > _ABRUPT_SHARE)
        if flow is None or blank != was_blank or (changed > _CUT_SHARE and not blank):
            flow, self._flow, self._judged, self._seconds = None, FlowTracker(self._settings), False, _NOMINAL_SECONDS
            self._flow.advance(picture, 0)
        earlier = self._last if flow else None
        scene = Scene(picture, visibility, flow, self._flow.lagged(), abrupt, self._timed, not self._last, earlier)
        self._last, self._visibility, self._blank = picture, visibility, blank
        return scene

    def _follow(self, picture: Picture) -> tuple[Flow | None, F32 | None]:
        """The flow back to the last frame, and that frame's `quarter_grey` carried along it. A break has neither."""
        last = self._last
        same_size = last and last.original.shape == picture.original.shape
        gap_ns = picture.stamp_ns - last.stamp_ns if last else -1
        self._timed |= gap_ns >= _SHORTEST_GAP_NS
        if last and same_size and 0 <= gap_ns < _LONGEST_GAP_NS:
            self._seconds = gap_ns / 1e9 if gap_ns >= _SHORTEST_GAP_NS else self._seconds
            if flow := self._flow.advance(picture, self._seconds):
                return flow, warp_grey(last.quarter_grey, flow.coarse.vectors)
        return None, None
