"""Running the encoder on key frames, and carrying its view along the flow in between.

A pass comes into use a fixed time after its frame, so the output does not depend on timing. Until then it is spread
over the frames that go by, or left to a helper thread. A camera too slow to give two frames in that time gets
it at once.
"""

import math
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace

import numpy as np

from skyground.arrays import F32
from skyground.configs.settings import Settings
from skyground.kernels.geometry.box_flow import follow_boxes
from skyground.models.encoder import Encoder, Pass
from skyground.stream.pipeline.observe.flow import Flow
from skyground.stream.pipeline.observe.picture import Picture
from skyground.stream.pipeline.observe.scene import Scene
from skyground.stream.pipeline.observe.schedule import Schedule
from skyground.stream.pipeline.observe.view import CarriedView, KeyFrameView, carry, read_pass

_LEAST_NEW = 0.0012  # of the picture: so much that is new on the ground calls for a pass


@dataclass
class _Pending:
    work: Pass
    picture: Picture
    earlier: CarriedView | None = None  # the old view of that picture
    handed_over: Future[dict[str, F32]] | None = None
    flow: Flow | None = None  # from the present frame back to `picture`
    age_frames: int = 0


class KeyFrames:
    def __init__(self, encoder: Encoder | None, settings: Settings) -> None:
        self._encoder, self._sizes, self._settings = encoder, settings.encoder, settings
        self._key: KeyFrameView | None = None
        self._flow: Flow | None = None  # back to the key frame
        self._age_frames = 0
        self._outdated = False  # by an abrupt change, for which no pass could be paid yet
        self._pending: _Pending | None = None
        self._schedule = Schedule(self._settings.key_frames)

    def advance(self, scene: Scene, helper: Executor | None = None) -> Scene:
        """A `helper` of one thread runs the encoder between frames. It changes nothing but the time taken."""
        picture, step, latency = scene.picture, scene.flow, self._settings.key_frames.latency_s
        if self._encoder is None:
            return scene
        self._outdated |= scene.abrupt
        if self._key is None or step is None or (self._outdated and self._schedule.spend(urgent=True)):
            self._outdated = False
            # Only a first frame gets more pixels. If a late one did, a machine that fell behind would stay there.
            pixels = self._sizes.first_pixels if scene.first else self._sizes.pixels
            work = self._encoder.begin(picture.original, pixels)
            self._schedule = self._schedule if step else Schedule(self._settings.key_frames)
            return replace(scene, view=self._adopt(_Pending(work, picture), picture))

        self._flow, self._age_frames = step.then(self._flow), self._age_frames + 1
        frames_left = 0.0
        if pending := self._pending:
            pending.flow, pending.age_frames = step.then(pending.flow), pending.age_frames + 1
            frames_left = (latency - pending.flow.seconds) // step.seconds
        if pending and frames_left < 1:  # first, so that the next pass can start on this frame
            view, pending = self._adopt(pending, picture), None
        else:
            view = carry(self._key, self._flow, self._age_frames, picture)
        new_on_ground = int(np.count_nonzero(view.new_on_ground)) > _LEAST_NEW * view.new_on_ground.size
        if self._schedule.is_due(step.seconds, view.changed, new_on_ground, busy=pending is not None):
            work = self._encoder.begin(picture.original, self._sizes.pixels, view.sky)
            pending = self._pending = _Pending(work, picture, view, helper.submit(work.finish) if helper else None)
            if (frames_left := latency // step.seconds) < 2:
                return replace(scene, view=self._adopt(pending, picture))
        if pending and not pending.handed_over:
            for _ in range(math.ceil(len(pending.work.steps) / (frames_left + 1))):
                pending.work.step()
        return replace(scene, view=view)

    def _adopt(self, pending: _Pending, now: Picture) -> CarriedView:
        assert self._encoder
        tensors = pending.handed_over.result() if pending.handed_over else pending.work.finish()
        self._key, found = read_pass(self._encoder, tensors, pending.picture, pending.earlier, self._settings)
        self._flow, self._age_frames, self._pending = pending.flow, pending.age_frames, None
        if found and pending.flow:
            found = replace(found, boxes=follow_boxes(found.boxes, pending.flow.vectors)[0])
        return replace(carry(self._key, self._flow, self._age_frames, now), fresh=True, detections=found)
