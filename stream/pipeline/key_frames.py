"""Running the encoder on key frames, and carrying its view along the flow in between.

A pass is spread over as many frames as the encoder has steps, at a fixed delay, so that no frame costs a whole pass
and the output does not depend on timing. An urgent one is hurried. A first frame waits for all of it, and so does a
slow camera's, which has the time, and would lose more by the delay.
"""

from concurrent.futures import Executor
from dataclasses import dataclass, replace

import cv2
import numpy as np

from skyground.arrays import F32, U8, U64
from skyground.configs.settings import Settings
from skyground.kernels.image.warping import warp_words
from skyground.kernels.segments.boundaries import CHANNELS, COLOURS
from skyground.kernels.segments.staleness import compare_with_key
from skyground.models.classes import OBJECT
from skyground.models.encoder import Encoder
from skyground.models.scaling import resize
from skyground.stream.pipeline.flow import Flow
from skyground.stream.pipeline.picture import Picture
from skyground.stream.pipeline.scene import Scene
from skyground.stream.pipeline.schedule import Decision, Schedule
from skyground.stream.pipeline.spread_pass import SpreadPass

_HURRIED_PACE = 2  # steps a frame
_TRUSTED_MISMATCH = 30  # Lab levels; where the picture has changed more, the old view has no say in the new one
_TRUSTED_OBJECT_MISMATCH = 12  # flow smears a moving object over the background, and the smear must not stay


@dataclass(frozen=True, eq=False)
class CarriedView:
    """On the present frame's flow grid."""

    channels: U64  # hxw, of eight bytes each: the key frame's Lab, and its posteriors
    staleness: F32  # three planes: Lab mismatch, change in lightness, and 1 if outside the key frame
    age_frames: int
    age_seconds: float

    @property
    def posteriors(self) -> U8:
        """hxwx5, from 0 to 255."""
        return self.channels.view(np.uint8).reshape(*self.channels.shape, CHANNELS)[..., COLOURS:]


@dataclass(frozen=True, eq=False)
class _Anchor:
    """A key frame, and the way back to it from the present frame."""

    half_lab: U8
    flow: Flow | None = None
    age: int = 0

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
        return replace(scene, view=self._carrier.advance(scene.picture, None if scene.abrupt else scene.flow, helper))


class _Carrier:
    def __init__(self, encoder: Encoder, settings: Settings) -> None:
        self._encoder, self._pixels = encoder, settings.encoder.pixels
        self._first_pixels = settings.encoder.first_pixels
        self._memory = settings.key_frames.memory
        self._slow_fps = settings.key_frames.slow_fps
        self._last_seconds = float("inf")
        self._schedule = Schedule(settings.key_frames)
        self._channels = np.empty((0, 0), np.uint64)
        self._anchor: _Anchor | None = None
        self._pending: _Pending | None = None

    def advance(self, picture: Picture, flow: Flow | None, helper: Executor | None) -> CarriedView:
        """With no `flow` to carry the old view along, the frame gets a whole pass at once, outside the budget."""
        if self._anchor is None or flow is None:
            tensors = self._encoder.run(picture.original, self._first_pixels)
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
        size = now.half_grey.shape[1], now.half_grey.shape[0]
        posteriors = np.array([resize(plane, size) for plane in self._encoder.posteriors(tensors)])
        if earlier is not None:
            posteriors = _favour_standing_labels(posteriors, earlier, self._memory)
        channels = cv2.merge([anchor.half_lab, *np.rint(255 * posteriors).astype(np.uint8)])
        self._channels, self._anchor = channels.view(np.uint64)[..., 0], anchor
        self._drop_pending()
        return self._carry(anchor, now.half_lab)

    def _carry(self, anchor: _Anchor, half_lab: U8) -> CarriedView:
        flow = anchor.flow or Flow(np.zeros((*half_lab.shape[:2], 2), np.float32), 0.0)
        channels = warp_words(self._channels, flow.vectors)
        return CarriedView(channels, compare_with_key(half_lab, channels, flow.vectors), anchor.age, flow.seconds)


def _favour_standing_labels(posteriors: F32, earlier: CarriedView, memory: float) -> F32:
    """Gives the old view's label a share of each point where the picture still matches.

    Two passes seldom put a boundary in quite the same place, and without this it would twitch at every key frame.
    """
    mismatch, _, outside = earlier.staleness
    labels = earlier.posteriors.argmax(axis=2)
    limits = np.where(labels == OBJECT, _TRUSTED_OBJECT_MISMATCH, _TRUSTED_MISMATCH)
    matching = np.clip(2 - 2 * np.asarray(cv2.blur(mismatch, (5, 5))) / limits, 0, 1)
    trust = (memory * matching * (1 - outside)).astype(np.float32)
    standing = labels == np.arange(len(posteriors))[:, None, None]
    return np.asarray((1 - trust) * posteriors + trust * standing, np.float32)
