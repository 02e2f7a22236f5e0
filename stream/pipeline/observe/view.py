"""What the encoder saw in a key frame, and that view carried along the flow onto a later frame."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import cv2
import numpy as np

from skyground.arrays import F32, I32, I64, U8, U64, Bool
from skyground.configs.settings import Settings
from skyground.kernels.image.warping import blend_warped, warp_packed
from skyground.kernels.segments.boundaries import CHANNELS, COLOURS, carry_map
from skyground.kernels.segments.residual import compare_with_key, outside_range
from skyground.models.boxes import Detections, window
from skyground.models.classes import CLASS_COUNT, GROUND, OBJECT, SKY
from skyground.models.encoder import Encoder
from skyground.models.scaling import resize
from skyground.stream.pipeline.observe.flow import Flow
from skyground.stream.pipeline.observe.picture import Picture

# Colours are in Lab levels, and lengths in points of the flow grid.
_MATCHING = 25  # where the picture has changed more, the old view has little say in the new one
_OBJECT_WEIGHT = 16
_NEW_COLOUR = 14  # beyond any that the key frame had near by
_NEAR_BY = np.ones((9, 13), np.uint8)
_SMALLEST_NEW = np.ones((3, 3), np.uint8)
_SURE, _SKY_MARGIN = 200, np.ones((5, 5), np.uint8)  # a posterior, in 255ths


@dataclass(frozen=True, eq=False)
class KeyFrameView:
    kinds: F32  # hxwxK posteriors, on the encoder's own grid
    panoptic: I32  # at the working size: the likeliest kind, plus K times the number, from 2, of the box that holds it
    channels: U64  # on the flow grid, of eight bytes each: Lab, and the five classes' posteriors
    colour_range: U8  # on the flow grid: the least Lab near each point, and then the most


@dataclass(frozen=True, eq=False)
class CarriedView:
    key: KeyFrameView
    vectors: F32  # the flow back to the key frame
    channels: U64
    residual: F32  # three planes: Lab distance from the key frame, change in lightness, and 1 if outside it
    new_on_ground: Bool  # ground whose colour the key frame had nowhere near, however the flow has slipped
    age_frames: int
    age_seconds: float
    fresh: bool = False  # it comes into use on this frame
    detections: Detections | None = None  # of a fresh view with a box head, carried to this frame's working pixels

    @property
    def panoptic(self) -> I32:
        return carry_map(self.key.panoptic, self.vectors)

    @property
    def posteriors(self) -> F32:
        """hxwx5, on the flow grid."""
        return np.asarray(_bytes(self.channels)[..., COLOURS:] / 255, np.float32)

    @property
    def sky(self) -> Bool:
        """On the flow grid: well within what was surely sky and plain, and still looks as it did.

        What fades in never differs much from the last key frame, but its outline shows.
        """
        planes = _bytes(self.channels)
        outlines = cv2.morphologyEx(planes[..., :COLOURS].copy(), cv2.MORPH_GRADIENT, _SMALLEST_NEW)
        plain = cv2.inRange(outlines, (0,) * COLOURS, (_NEW_COLOUR,) * COLOURS) > 0
        clear = plain & (planes[..., COLOURS + SKY] > _SURE) & (self.residual[0] < _NEW_COLOUR)
        return np.asarray(cv2.erode(clear.view(np.uint8), _SKY_MARGIN)).view(np.bool_)

    @property
    def changed(self) -> float:
        """The share of the picture that is new, or no longer matches. Objects count for more: the flow loses them."""
        differs = (self.residual[0] > _MATCHING) | (self.residual[2] > 0)
        objects = (_bytes(self.channels)[..., COLOURS + OBJECT] > 127) & (self.residual[0] > _MATCHING / 2)
        return float((np.count_nonzero(differs) + _OBJECT_WEIGHT * np.count_nonzero(objects)) / differs.size)


def read_pass(
    encoder: Encoder, tensors: Mapping[str, F32], picture: Picture, earlier: CarriedView | None, settings: Settings
) -> tuple[KeyFrameView, Detections | None]:
    """The `earlier` view of the same `picture` keeps a share wherever it still matches."""
    planes, classes = encoder.kind_posteriors(tensors), np.array(list(encoder.spec.kinds.values()))
    detections = encoder.detect(tensors, planes, picture.size)
    if settings.encoder.obstacle_odds != 1:
        _favour_obstacles(planes, classes, settings.encoder.obstacle_odds)
    size = planes.shape[:0:-1]
    if earlier is None or earlier.key.kinds.shape[1::-1] != size:
        kinds, likeliest = np.ascontiguousarray(planes.transpose(1, 2, 0)), planes.argmax(axis=0).astype(np.int32)
    else:
        distance, _, outside = earlier.residual
        matching = np.clip(2 - 2 * np.asarray(cv2.blur(distance, (5, 5))) / _MATCHING, 0, 1) * (1 - outside)
        # The flow smears a moving object over what is behind it, and the smear must not stay.
        matching *= settings.key_frames.memory * (1 - _bytes(earlier.channels)[..., COLOURS + OBJECT] / np.float32(255))
        scale = np.diag(np.divide(size, picture.grid_size))
        flow = np.asarray(cv2.transform(resize(earlier.vectors, size), scale), np.float32)
        shares = resize(matching, size) * (1 - planes[classes == OBJECT].sum(axis=0) ** 2)  # nor may it hide a new one
        kinds, likeliest = blend_warped(planes, earlier.key.kinds, flow, shares)

    panoptic = np.asarray(cv2.resize(likeliest, picture.size, interpolation=cv2.INTER_NEAREST_EXACT))
    if detections and encoder.spec.boxes:
        nearest_first = np.argsort(-detections.boxes[:, 3])
        for number, index in enumerate(nearest_first, 2):
            inside = panoptic[window(detections.boxes[index])]
            inside[inside == detections.kinds[index]] += number * len(planes)
        features, owners = tensors[encoder.spec.boxes.features][0], panoptic[::2, ::2] // len(planes)
        embeddings = _pooled(features, owners, len(nearest_first) + 2)[nearest_first.argsort() + 2]
        detections = replace(detections, embeddings=embeddings)

    by_class = 255 * np.eye(CLASS_COUNT, dtype=np.float32)[classes].T
    levels = cv2.convertScaleAbs(resize(np.asarray(cv2.transform(kinds, by_class), np.float32), picture.grid_size))
    lab = picture.half_lab
    colour_range = np.dstack([cv2.erode(lab, _NEAR_BY), cv2.dilate(lab, _NEAR_BY)]).astype(np.uint8)
    return KeyFrameView(kinds, panoptic, np.dstack([lab, levels]).view(np.uint64)[..., 0], colour_range), detections


def carry(key: KeyFrameView, flow: Flow | None, age_frames: int, picture: Picture) -> CarriedView:
    """`flow` leads from `picture` back to the key frame. With none, they are the same."""
    flow = flow or Flow(np.zeros((*key.channels.shape, 2), np.float32), 0.0)
    channels = warp_packed(key.channels, flow.vectors)
    residual, exposure = compare_with_key(picture.half_lab, channels, flow.vectors)
    ground = (_bytes(channels)[..., COLOURS + GROUND] > 127) & (residual[0] > _NEW_COLOUR)
    new = outside_range(picture.half_lab, key.colour_range, flow.vectors, ground, exposure, _NEW_COLOUR)
    if new.any():  # the pool of the vehicle's own headlights stays where it was in the picture
        new = outside_range(picture.half_lab, key.colour_range, 0 * flow.vectors, new > 0, exposure, _NEW_COLOUR)
    patches = np.asarray(cv2.morphologyEx(new, cv2.MORPH_OPEN, _SMALLEST_NEW)).view(np.bool_)
    return CarriedView(key, flow.vectors, channels, residual, patches, age_frames, flow.seconds)


def _pooled(features: F32, owners: I32, count: int) -> F32:
    """For each number in the map `owners`, the unit mean of the Cxhxw `features`. Tokens that it fills count most."""
    tokens = np.arange(features[0].size, dtype=np.int32).reshape(features.shape[1:])
    under = cv2.resize(tokens, owners.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    filled = np.bincount((owners * tokens.size + under).ravel(), minlength=count * tokens.size).astype(np.float32)
    sums = np.einsum("nt,ct->nc", filled.reshape(count, -1) ** 2, features.reshape(len(features), -1))
    return np.asarray(sums / (np.linalg.norm(sums, axis=1, keepdims=True) + 1e-9))


def _favour_obstacles(planes: F32, classes: I64, odds: float) -> None:
    """In place. A small thing amid open ground fills little of a token, and the encoder doubts it."""
    around = cv2.blur(planes[classes == GROUND].sum(axis=0), (planes.shape[2] // 8 | 1, planes.shape[1] // 9 | 1))
    planes[classes == OBJECT] *= 1 + (odds - 1) * np.asarray(cv2.pow(around, 10))
    planes /= planes.sum(axis=0)


def _bytes(channels: U64) -> U8:
    return channels.view(np.uint8).reshape(*channels.shape, CHANNELS)
