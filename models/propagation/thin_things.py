"""Keeping what is painted too thin for the working size, such as a pole or a wire.

Each is propagated as a wider band, under one id of its own, and is found again inside that band at the frame's own
size, by how its pixels look.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from skyground.arrays import F32, I64, U8, Bool
from skyground.models.classes import UNKNOWN

_LEAST_LENGTH = 5  # times the width that counts as thin; anything shorter is a corner or a speck
_LOOKS = (12, 6, 6, 11)  # bins of lightness, of the two colour axes, and of contrast with the surroundings
_CONTRAST_EDGES = (-60, -35, -20, -10, -4, 4, 10, 20, 35, 60)
_COLOUR_EDGES = (-20, -8, 0, 8, 20)
_LEAST_BAND = 0.15  # of the marginals


def least_width(shape: tuple[int, ...], pixels: int, width: float) -> int:
    """`width` pixels of a picture of `pixels`, as an odd number of those of one of `shape`."""
    return 2 * int(width * max(shape[0] * shape[1] / pixels, 1) ** 0.5 / 2) + 1


def thin_parts(painted: Bool, void: Bool, side: int) -> Bool:
    """What is long, and narrower than `side`. A stroke on void is a scribble, and says nothing of its thing's width."""
    thick = cv2.morphologyEx((painted | void).astype(np.uint8), cv2.MORPH_OPEN, np.ones((side, side), np.uint8))
    _, parts, boxes, _ = cv2.connectedComponentsWithStats((painted & (thick == 0)).astype(np.uint8))
    return np.asarray((parts > 0) & (boxes[:, 2:4].max(axis=1) >= _LEAST_LENGTH * side)[parts])


def widened(mask: Bool, side: int) -> Bool:
    return np.asarray(cv2.dilate(mask.astype(np.uint8), np.ones((side, side), np.uint8)) > 0)


class ThinThings:
    def __init__(self, classes: Sequence[int], working_pixels: int, width: float) -> None:
        """Thin is under `width` pixels of a picture of `working_pixels`."""
        self.band_id = min(set(range(UNKNOWN + 1)) - set(classes))
        self._classes, self._working_pixels, self._width = np.array(classes, np.uint8), working_pixels, width
        self._counts = np.zeros((math.prod(_LOOKS), len(classes) + 1))  # the last is for what lies beside a thin thing

    def __bool__(self) -> bool:
        return bool(self._counts.any())

    def learn(self, bgr: U8, labels: U8) -> None:
        """From a key, at its own size."""
        thin, band = self._find(labels)
        if thin.any():
            columns = np.where(thin, np.searchsorted(self._classes, labels), len(self._classes))
            np.add.at(self._counts, (self._looks(bgr, band), columns[band]), 1)

    def banded(self, labels: U8) -> U8:
        return np.where(self._find(labels)[1], np.uint8(self.band_id), labels)

    def restore(self, bgr: U8, band: F32, labels: U8, confidence: F32) -> None:
        """Changes `labels` and `confidence`, which were decided without the band, whose marginal is `band`."""
        band = np.asarray(cv2.resize(band, labels.shape[::-1]))
        inside = band > 0.5
        if inside.any() and not inside.all():  # the other marginals say little there, so take what lies next to it
            _, nearest = cv2.distanceTransformWithLabels(
                inside.astype(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
            )
            labels[inside] = labels[~inside][nearest[inside].astype(np.intp) - 1]
        near = band > _LEAST_BAND
        chances = self._chances()[self._looks(bgr, near)]
        thin, likeliest = 1 - chances[:, -1], self._classes[chances[:, :-1].argmax(axis=1)]
        found = thin > np.maximum(1 - band[near], 0.5)  # the less sure the band, the surer its look must be
        labels[near] = np.where(found, likeliest, labels[near])
        confidence[near] = np.where(found, chances[:, :-1].max(axis=1), confidence[near] + band[near] * (1 - thin))

    def _side(self, shape: tuple[int, ...]) -> int:
        return least_width(shape, self._working_pixels, self._width)

    def _find(self, labels: U8) -> tuple[Bool, Bool]:
        """The thin things, and their bands."""
        side, void, thin = self._side(labels.shape), labels == UNKNOWN, np.zeros(labels.shape, bool)
        for label in self._classes:
            thin |= thin_parts(labels == label, void, side)
        return thin, widened(thin, side + 2) & ~void

    def _looks(self, bgr: U8, where: Bool) -> I64:
        lab = np.asarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2Lab))
        around = cv2.medianBlur(np.ascontiguousarray(lab[..., 0]), min(2 * self._side(bgr.shape) + 1, 255))
        lightness, a, b = lab[where].astype(np.intp).T
        colours = (np.digitize(axis - 128, _COLOUR_EDGES) for axis in (a, b))
        contrast = np.digitize(lightness - around[where], _CONTRAST_EDGES)
        return np.asarray(np.ravel_multi_index((lightness * _LOOKS[0] // 256, *colours, contrast), _LOOKS))

    def _chances(self) -> F32:
        """For each look. One that the keys seldom show goes by its contrast alone."""
        counts = self._counts.reshape(-1, _LOOKS[-1], self._counts.shape[1])
        by_contrast = counts.sum(axis=0) + (np.arange(counts.shape[2]) == len(self._classes))
        counts = counts + 2 * by_contrast / by_contrast.sum(axis=1, keepdims=True)
        return np.asarray((counts / counts.sum(axis=2, keepdims=True)).reshape(self._counts.shape), np.float32)
