"""Second looks: a crop, encoded at once, laid over the carried view and carried along with it.

They have a layer of their own, so the key frame's view is still blurred only once, and can be worked out ahead.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from skyground.arrays import F32, U8, U64
from skyground.configs.settings import Settings
from skyground.kernels.image.warping import lay_over
from skyground.kernels.segments.staleness import compare_with_key
from skyground.models.classes import OBJECT
from skyground.models.encoder import Encoder
from skyground.stream.pipeline.flow import Flow
from skyground.stream.pipeline.scene import Scene
from skyground.stream.pipeline.view import Box, CarriedView, FreshPass, class_planes, pack

TOKEN = 14  # pixels a side: the unit of a look's size, whatever the net

_LOOK_RENEWAL = 0.3  # a crop tells kinds less well than a whole pass
_FEATHER = 0.12  # of a crop's shorter side: near its edges the encoder lacks context
_CHANGED_MISMATCH = 25  # Lab levels at which the old view has no say in the new one
_OBJECT_MISMATCH = 10  # under which an object that a look found outlasts a key frame


@dataclass(frozen=True)
class Look:
    box: Box
    tokens: tuple[int, int]  # across and down


class SecondLooks:
    def __init__(self, encoder: Encoder | None, settings: Settings) -> None:
        self._encoder, self._settings, self._obstacle_odds = encoder, settings.looks, settings.encoder.obstacle_odds
        self._layer: tuple[U64, U8] | None = None  # channels and their opacity, as of the last look
        self._flow: Flow | None = None  # back to that frame

    def advance(self, scene: Scene, look: Look | None) -> Scene:
        """`look` was chosen on the last frame."""
        view = scene.view
        if view is None or scene.flow is None or scene.abrupt:
            self._layer = None
            return scene
        opacity = np.zeros(view.channels.shape, np.uint8)
        if self._layer:
            self._flow = scene.flow.then(self._flow)
            view, opacity = _laid_over(view, *self._layer, self._flow.vectors, scene)
            if view.fresh and scene.view:
                opacity = self._after_key_frame(view, scene.view, opacity)
                self._layer, self._flow = (view.channels, opacity), None
                view, opacity = _laid_over(scene.view, *self._layer, 0 * scene.flow.vectors, scene)
        if look:
            view = self._take(look, view, opacity, scene)
        return replace(scene, view=view)

    def _after_key_frame(self, looked: CarriedView, key: CarriedView, opacity: U8) -> U8:
        """The layer gives way where the key frame fits the picture better. A small object that only it saw stays."""
        mismatch = np.asarray(cv2.blur(looked.staleness[0], (5, 5)))
        advantage = np.asarray(cv2.blur(key.staleness[0], (5, 5))) - mismatch
        kept = np.clip(self._settings.memory + advantage / _CHANGED_MISMATCH, 0, 1)
        objects = np.ascontiguousarray(looked.planes[..., OBJECT])
        found = (objects > 110) & (np.asarray(cv2.blur(objects, (15, 15))) < 64) & (mismatch < _OBJECT_MISMATCH)
        near = np.asarray(cv2.dilate(found.view(np.uint8), np.ones((3, 3), np.uint8)))
        return np.asarray(opacity * np.maximum(kept, np.float32(self._settings.object_memory) * near), np.uint8)

    def _take(self, look: Look, view: CarriedView, opacity: U8, scene: Scene) -> CarriedView:
        assert self._encoder is not None
        left, top, right, bottom = look.box
        picture, inside = scene.picture, np.s_[top:bottom, left:right]
        scales = np.divide(picture.original.shape[1::-1], picture.grid_size)
        x0, y0, x1, y1 = np.rint(np.multiply(look.box, np.tile(scales, 2))).astype(int)
        x0, y0 = min(x0, picture.original.shape[1] - 1), min(y0, len(picture.original) - 1)
        crop, side = picture.original[y0 : max(y1, y0 + 1), x0 : max(x1, x0 + 1)], self._encoder.spec.multiple
        width, height = (side * max(round(TOKEN * count / side), 1) for count in look.tokens)
        tensors = self._encoder.begin_sized(crop, (width, height)).finish()
        kinds = self._encoder.kind_posteriors(tensors)
        seen = class_planes(kinds, self._encoder.spec.kinds, (right - left, bottom - top), self._obstacle_odds)

        feather, (mismatch, _, outside) = (
            _feather(look.box, picture.grid_size),
            view.staleness[:, top:bottom, left:right],
        )
        changed = np.maximum(np.minimum(np.asarray(cv2.blur(mismatch, (5, 5))) / _CHANGED_MISMATCH, 1), outside)
        old = view.planes[inside].transpose(2, 0, 1) / np.float32(255)
        # A crop lacks context. So where nothing has changed it has a say only about objects, which it sees larger.
        say = np.float32(1 - self._settings.memory) * np.minimum(2 * np.maximum(old[OBJECT], seen[OBJECT]), 1)
        share = feather * np.maximum(changed**2, say)
        channels, staleness = view.channels.copy(), view.staleness.copy()
        core = feather > 0.5
        lab = np.where(core[..., None], picture.half_lab[inside], view.lab[inside])
        channels[inside] = pack(lab, old + share * (seen - old))
        staleness[:, top:bottom, left:right] *= ~core
        opacity[inside] = np.maximum(opacity[inside], np.where(core, 255, 510 * feather))
        self._layer, self._flow = (channels, opacity), None
        fresh = FreshPass(kinds, look.box, np.zeros((*opacity.shape, 2), np.float32), _LOOK_RENEWAL)
        return replace(view, channels=channels, staleness=staleness, fresh=(*view.fresh, fresh))


def _laid_over(view: CarriedView, channels: U64, opacity: U8, flow: F32, scene: Scene) -> tuple[CarriedView, U8]:
    channels, opacity = lay_over(view.channels, channels, opacity, flow)
    staleness = compare_with_key(scene.picture.half_lab, channels, flow)
    staleness[2] = view.staleness[2] * (opacity < 128)
    return replace(view, channels=channels, staleness=staleness), opacity


def _feather(box: Box, size: tuple[int, int]) -> F32:
    """1 inside, falling to 0 at each edge that is not the picture's."""
    reach = _FEATHER * min(box[2] - box[0], box[3] - box[1]) + 1
    ramps = []
    for low, high, end in ((box[1], box[3], size[1]), (box[0], box[2], size[0])):
        at = np.arange(low, high, dtype=np.float32) + 0.5
        ramps.append(
            np.minimum(np.minimum(at - low + reach * (low == 0), high - at + reach * (high == end)) / reach, 1)
        )
    return np.asarray(np.outer(*ramps), np.float32)
