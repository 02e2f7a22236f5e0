"""What the encoder has seen, as the later stages take it."""

from dataclasses import dataclass

import cv2
import numpy as np

from skyground.arrays import F32, U8, U64
from skyground.kernels.segments.boundaries import CHANNELS, COLOURS
from skyground.models.classes import CLASS_COUNT, GROUND, OBJECT, SKY
from skyground.models.kinds import Kinds
from skyground.models.scaling import resize

Box = tuple[int, int, int, int]  # left, top, right, bottom, on the flow grid

_OPEN_GROUND = (21, 13)  # grid points across and down
_TONES = (
    0,
    0.6,
    0.3,
    0.15,
    0.45,
    1,
    0.8,
    0.9,
)  # of a class's kinds in turn, placed so that likely neighbours lie apart


@dataclass(frozen=True, eq=False)
class FreshPass:
    """A pass that comes into use on this frame."""

    kinds: F32  # Kxhxw posteriors
    box: Box  # what they cover, in the frame that the encoder saw
    flow: F32  # back to that frame
    renewal: float = 0.6  # its weight against the kinds that a segment held


@dataclass(frozen=True, eq=False)
class CarriedView:
    """On the present frame's flow grid."""

    channels: U64  # hxw, of eight bytes each: the Lab that the encoder saw, and the five planes of `class_planes`
    staleness: F32  # three planes: Lab mismatch, change in lightness, and 1 if outside the key frame
    age_frames: int
    age_seconds: float
    fresh: tuple[FreshPass, ...] = ()
    busy: bool = False  # the next frame will run a part of a key frame's pass

    @property
    def lab(self) -> U8:
        return self.channels.view(np.uint8).reshape(*self.channels.shape, CHANNELS)[..., :COLOURS]

    @property
    def planes(self) -> U8:
        """hxwx5, from 0 to 255."""
        return self.channels.view(np.uint8).reshape(*self.channels.shape, CHANNELS)[..., COLOURS:]

    @property
    def posteriors(self) -> F32:
        """5xhxw."""
        posteriors = self.planes.transpose(2, 0, 1).astype(np.float32, order="C") / np.float32(255)
        posteriors[SKY] = np.maximum(1 - posteriors[SKY + 1 :].sum(axis=0), 0)
        return posteriors


def class_planes(posteriors: F32, kinds: Kinds, size: tuple[int, int], obstacle_odds: float) -> F32:
    """5xhxw class posteriors of `size`, from those of `kinds`.

    The sky's is what the others leave, so its plane also carries a tone for each kind. That is what parts the segments
    of a road from those of its pavement, at no cost a frame.
    """
    planes, ranks = np.zeros((CLASS_COUNT, *posteriors.shape[1:]), np.float32), [0] * CLASS_COUNT
    for posterior, label in zip(posteriors, kinds.values(), strict=True):
        planes[label] += posterior
        if label != SKY and (tone := _TONES[ranks[label] % len(_TONES)]):
            planes[SKY] += np.float32(tone) * posterior
        ranks[label] += 1
    planes = np.array([resize(plane, size) for plane in planes])
    if obstacle_odds != 1:  # a small thing amid open ground fills little of a token, and the encoder doubts it
        ground, objects = planes[GROUND], planes[OBJECT]
        raised = objects * (1 + (obstacle_odds - 1) * np.asarray(cv2.blur(ground, _OPEN_GROUND)) ** 10)
        moved = (ground + objects) * raised / (ground + raised + 1e-6) - objects
        planes[GROUND], planes[OBJECT] = (ground - moved).clip(0, 1), (objects + moved).clip(0, 1)
    return planes


def pack(lab: U8, planes: F32) -> U64:
    return np.asarray(cv2.merge([lab, *np.rint(255 * planes).astype(np.uint8)])).view(np.uint64)[..., 0]
