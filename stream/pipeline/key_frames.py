"""Running the encoder on key frames, and carrying its view along the flow in between.

A pass is spread over as many frames as the encoder has steps, at a fixed delay, so that no frame costs a whole pass
and the output does not depend on timing. An urgent one is hurried. A first frame waits for all of it, and so does a
slow camera's, which has the time, and would lose more by the delay.
"""

from concurrent.futures import Executor
from dataclasses import dataclass, replace

import cv2
import numpy as np

from skyground.arrays import F32, U8
from skyground.configs.settings import Settings
from skyground.kernels.image.warping import warp_words
from skyground.kernels.segments.staleness import compare_with_key
from skyground.models.classes import OBJECT, SKY
from skyground.models.encoder import Encoder
from skyground.stream.pipeline.flow import Flow
from skyground.stream.pipeline.picture import Picture
from skyground.stream.pipeline.scene import Scene
from skyground.stream.pipeline.schedule import Decision, Schedule
from skyground.stream.pipeline.spread_pass import SpreadPass
from skyground.stream.pipeline.view import CarriedView, FreshPass, class_planes, pack

_HURRIED_PACE = 2  # steps a frame
_TRUSTED_MISMATCH = 30  # Lab levels; where the picture has changed more, the old view has no say in the new one
_TRUSTED_OBJECT_MISMATCH = 12  # flow smears a moving object over the background, and the smear must not stay


@dataclass(frozen=True, eq=False)
class _Anchor:
    """A key frame, and the way back to it from the present frame."""

    half_lab: U8
    flow: Flow | None = None
    age: int = 0

    @property
    def vectors(self) -> F32:
        return self.flow.vectors if self.flow else np.zeros((*self.half_lab.shape[:2], 2), np.float32)

    def followed(self, step: Flow) -> "_Anchor":
        return _Anchor(self.half_lab, step.then(self.flow), self.age + 1)


@dataclass(frozen=True, eq=False)
class _Pending:
    work: SpreadPass
    anchor: _Anchor
    earlier: CarriedView  # the old view on the same frame


class KeyFrames:
    def __init__(self, encoder: Encoder | None, settings: Settings) -> None:
        self._encoder, self._settings = encoder, settings
        self._carrier: _Carrier | None = None

    def advance(self, scene: Scene, helper: Executor | None = None) -> Scene:
        """A `helper` of one thread runs the encoder between frames. It changes nothing but the time taken."""
        if self._encoder is None:
            return scene
        if self._carrier is None or scene.flow is None:
            self._carrier = _Carrier(self._encoder, self._settings)
        view = self._carrier.advance(scene.picture, None if scene.abrupt else scene.flow, helper)
        return replace(scene, view=replace(view, busy=self._carrier.busy))


class _Carrier:
    def __init__(self, encoder: Encoder, settings: Settings) -> None:
        self._encoder, self._pixels = encoder, settings.encoder.pixels
        self._first_pixels = settings.encoder.first_pixels
        self._abrupt_pixels = round(self._pixels * settings.encoder.abrupt_scale)
        self._obstacle_odds = settings.encoder.obstacle_odds
        self._memory = settings.key_frames.memory
        self._slow_fps = settings.key_frames.slow_fps
        self._last_seconds = float("inf")
        self._schedule = Schedule(settings.key_frames)
        self._channels = np.empty((0, 0), np.uint64)
        self._anchor: _Anchor | None = None
        self._pending: _Pending | None = None

    @property
    def busy(self) -> bool:
        return self._pending is not None or self._schedule.due_next

    def advance(self, picture: Picture, flow: Flow | None, helper: Executor | None) -> CarriedView:
        """With no `flow` to carry the old view along, the frame gets a whole pass at once, outside the budget."""
        if self._anchor is None or flow is None:
            tensors = self._encoder.run(picture.original, self._abrupt_pixels if self._anchor else self._first_pixels)
            return self._adopt(tensors, _Anchor(picture.half_lab), None, picture)

        self._anchor = self._anchor.followed(flow)
        view = self._carry(self._anchor, picture.half_lab)
        decision = self._schedule.review(view.staleness[0], flow.seconds, busy=self._pending is not None)
        slow = min(flow.seconds, self._last_seconds) * self._slow_fps > 1  # one dropped frame is no slow camera
        self._last_seconds = flow.seconds
        if decision is not Decision.WAIT:
            work = self._encoder.begin(picture.original, self._pixels)
            pace = len(work.steps) if slow else _HURRIED_PACE if decision is Decision.URGENT else 1
            self._drop_pending()
            self._pending = _Pending(SpreadPass(work, pace, helper), _Anchor(picture.half_lab), view)
        elif self._pending is not None:
            self._pending = replace(self._pending, anchor=self._pending.anchor.followed(flow))
        else:
            return view
        if not self._pending.work.advance():
            return view
        return self._adopt(self._pending.work.tensors, self._pending.anchor, self._pending.earlier, picture)

    def _drop_pending(self) -> None:
        if self._pending is not None:
            self._pending.work.abandon()
        self._pending = None

    def _adopt(
        self, tensors: dict[str, F32], anchor: _Anchor, earlier: CarriedView | None, now: Picture
    ) -> CarriedView:
        size, kinds = now.grid_size, self._encoder.kind_posteriors(tensors)
        planes = class_planes(kinds, self._encoder.spec.kinds, size, self._obstacle_odds)
        if earlier is not None:
            planes = _favour_standing_labels(planes, earlier, self._memory)
        self._channels, self._anchor = pack(anchor.half_lab, planes), anchor
        self._drop_pending()
        return replace(self._carry(anchor, now.half_lab), fresh=(FreshPass(kinds, (0, 0, *size), anchor.vectors),))

    def _carry(self, anchor: _Anchor, half_lab: U8) -> CarriedView:
        channels, seconds = warp_words(self._channels, anchor.vectors), anchor.flow.seconds if anchor.flow else 0.0
        return CarriedView(channels, compare_with_key(half_lab, channels, anchor.vectors), anchor.age, seconds)


def _favour_standing_labels(planes: F32, earlier: CarriedView, memory: float) -> F32:
    """Gives the old view's label a share of each point where the picture still matches.

    Two passes seldom put a boundary in quite the same place, and without this it would twitch at every key frame.
    """
    mismatch, _, outside = earlier.staleness
    posteriors = earlier.posteriors
    standing = (posteriors == posteriors.max(axis=0)).astype(np.float32)
    standing /= standing.sum(axis=0)
    limits = np.where(standing[OBJECT], np.float32(_TRUSTED_OBJECT_MISMATCH), np.float32(_TRUSTED_MISMATCH))
    matching = np.clip(2 - 2 * np.asarray(cv2.blur(mismatch, (5, 5))) / limits, 0, 1)
    standing[SKY] += np.maximum(earlier.planes[..., SKY] / np.float32(255) - posteriors[SKY], 0)  # its kind's tone
    return np.asarray(planes + memory * matching * (1 - outside) * (standing.clip(0, 1) - planes), np.float32)
