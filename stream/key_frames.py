"""Running the encoder on key frames, and carrying its view along the flow in between.

A pass is spread over as many frames as the encoder has steps, at a fixed delay, so that no frame costs a whole pass
and the output does not depend on timing. Only a first frame waits for all of it.
"""

from dataclasses import dataclass, replace
from typing import cast

import cv2
import numpy as np

from skyground.arrays import F32, U8
from skyground.configs.settings import Settings
from skyground.kernels.staleness import compare_with_key
from skyground.models.encoder import Encoder, Pass
from skyground.models.scaling import resize
from skyground.stream.flow import Flow, sample
from skyground.stream.picture import Picture
from skyground.stream.schedule import Schedule

_TRUSTED_MISMATCH = 12  # Lab levels; where the picture has changed more, the old view has no say in the new one


@dataclass(frozen=True, eq=False)
class CarriedView:
    """On the present frame's flow grid."""

    planes: tuple[U8, U8]  # the first four posteriors and the fifth, from 0 to 255; OpenCV is quickest on 4 and on 1
    staleness: F32  # four planes: Lab mismatch, change in lightness, 1 if outside the key frame, and 1
    age_frames: int
    age_seconds: float


@dataclass(frozen=True, eq=False)
class _Anchor:
    """A key frame, and the way back to it from the present frame."""

    half_lab: U8
    flow: Flow | None = None
    age: int = 0

    def followed(self, step: Flow) -> "_Anchor":
        return replace(self, flow=step.then(self.flow), age=self.age + 1)


@dataclass(frozen=True, eq=False)
class _Pending:
    work: Pass
    anchor: _Anchor
    earlier: CarriedView | None  # the old view on the same frame


class KeyFrames:
    def __init__(self, encoder: Encoder, settings: Settings) -> None:
        self._encoder, self._pixels = encoder, settings.encoder.pixels
        self._memory = settings.key_frames.memory
        self._schedule = Schedule(settings.key_frames)
        self._planes: list[U8] = []
        self._anchor: _Anchor | None = None
        self._pending: _Pending | None = None

    def advance(self, picture: Picture, flow: Flow | None) -> CarriedView:
        if self._anchor is None or flow is None:
            work = self._encoder.begin(picture.original, self._pixels)
            work.finish()
            return self._adopt(_Pending(work, _Anchor(picture.half_lab), None), picture)

        self._anchor = self._anchor.followed(flow)
        if self._pending is not None:
            self._pending = replace(self._pending, anchor=self._pending.anchor.followed(flow))
            if self._pending.work.step():
                self._schedule.wait()
                return self._adopt(self._pending, picture)
        view = self._carry(self._anchor, picture.half_lab)
        if self._pending is not None:
            self._schedule.wait()
        elif self._schedule.is_due(view.staleness[..., 0], view.age_frames):
            self._pending = _Pending(
                self._encoder.begin(picture.original, self._pixels), _Anchor(picture.half_lab), view
            )
            if self._pending.work.step():
                return self._adopt(self._pending, picture)
        return view

    def _adopt(self, pending: _Pending, picture: Picture) -> CarriedView:
        size = picture.half_grey.shape[1], picture.half_grey.shape[0]
        posteriors = np.rint(255 * self._encoder.posteriors(pending.work.tensors)).astype(np.uint8)
        self._planes = [resize(cast(U8, cv2.merge(list(part))), size) for part in (posteriors[:4], posteriors[4:])]
        if pending.earlier is not None:
            mismatch, _, outside, _ = cv2.split(pending.earlier.staleness)
            matching = np.clip(2 - 2 * np.asarray(cv2.blur(mismatch, (5, 5))) / _TRUSTED_MISMATCH, 0, 1)
            trust = (self._memory * matching * (1 - outside)).astype(np.float32)
            self._planes = [
                cast(U8, cv2.blendLinear(old, new, trust, 1 - trust))
                for old, new in zip(pending.earlier.planes, self._planes, strict=True)
            ]
        self._anchor, self._pending = pending.anchor, None
        return self._carry(self._anchor, picture.half_lab)

    def _carry(self, anchor: _Anchor, half_lab: U8) -> CarriedView:
        flow = anchor.flow or Flow(np.zeros((*half_lab.shape[:2], 2), np.float32), 0.0)
        four, fifth, key_lab = (sample(planes, flow.source) for planes in (*self._planes, anchor.half_lab))
        return CarriedView((four, fifth), compare_with_key(half_lab, key_lab, flow.source), anchor.age, flow.seconds)
