"""The geometric half of augmentation: where the camera points, how it is rolled and how much it sees."""

from typing import NamedTuple, TypeVar

import cv2
import numpy as np

from skyground.arrays import F32, F64, U8, U16
from skyground.models.classes import GROUND, OBJECT, SKY

ASPECTS = (9 / 16, 3 / 4, 1.0, 4 / 3, 16 / 9, 2.4, 3.3)  # width over height
SMALLEST_BAND = 32  # rows; fewer hold too little to enlarge
DOWN_SHARE, UP_SHARE = 0.1, 0.04
# A thing seldom fills the corners of its box, so a rolled box is drawn round this.
_OCTAGON = np.array([(x * a, y * b) for x in (-1, 1) for y in (-1, 1) for a, b in ((1, 0.5), (0.5, 1))])

Labels = TypeVar("Labels", U8, U16)


class Viewport(NamedTuple):
    """The part of a picture that a view shows, in the picture's pixels."""

    x: float  # of the centre
    y: float
    width: float
    height: float
    roll: float  # radians
    taper: float  # the top edge is 1 - taper times the width, and the bottom 1 + taper


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def random_size(shape: tuple[int, ...], rng: np.random.Generator) -> tuple[int, int]:
    height, width = shape[:2]
    if rng.random() < 0.6:
        return width, height
    new_width = (height * width * rng.choice(ASPECTS)) ** 0.5
    return max(1, round(new_width)), max(1, round(height * width / new_width))


def _place(rng: np.random.Generator, extent: float, start: float, end: float) -> float:
    """A centre that keeps `extent` within start..end or, if it is too long, start..end within it."""
    return float((start + end) / 2 + rng.uniform(-0.5, 0.5) * abs(end - start - extent))


def _looking_ahead(labels: U8, aspect: float, rng: np.random.Generator) -> Viewport:
    rows, columns = labels.shape
    aspect *= log_uniform(rng, 0.85, 1.18)
    # A view wider than the picture either drops rows or runs into mirrored sides.
    height = min(rows, columns * rng.choice([1.0, 1.0, 1.6]) / aspect)
    height /= log_uniform(rng, 1.0, 1.15 if rng.random() < 0.5 else 2.2)
    roll = rng.choice([0.0, 0.06, 0.5], p=[0.45, 0.42, 0.13]) * rng.uniform(-1, 1)
    x, y = _place(rng, height * aspect, 0, columns), _place(rng, height, 0, rows)
    return Viewport(x, y, height * aspect, height, roll, rng.uniform(-0.06, 0.06))


def _looking_down(labels: U8, aspect: float, rng: np.random.Generator) -> Viewport | None:
    """The rows at the bottom that are mostly ground, with their perspective partly undone."""
    rows, columns = labels.shape
    open_rows = ((labels == GROUND) | (labels == OBJECT)).mean(1) > 0.7
    band = int(np.cumprod(open_rows[::-1]).sum())
    if band < SMALLEST_BAND or (labels[-band:] == GROUND).mean() < 0.5:
        return None
    height = band * rng.uniform(0.6, 1.0)
    width = min(columns, height * aspect * log_uniform(rng, 1.0, 2.5))
    roll = rng.uniform(-np.pi, np.pi) if rng.random() < 0.4 else 0.0
    x, y = _place(rng, width, 0, columns), _place(rng, height, rows - band, rows)
    return Viewport(x, y, width, height, roll, rng.uniform(0, 0.35))


def _looking_up(labels: U8, aspect: float, rng: np.random.Generator) -> Viewport | None:
    """The rows above the ground, with uprights leaning together."""
    columns = labels.shape[1]
    band = int(np.cumprod((labels == GROUND).mean(1) < 0.05).sum())
    if band < SMALLEST_BAND or not (labels[:band] == SKY).any():
        return None
    height = min(band * rng.uniform(0.7, 1.0), columns / aspect)
    x = _place(rng, height * aspect, 0, columns)
    return Viewport(x, height / 2, height * aspect, height, rng.uniform(-0.3, 0.3), -rng.uniform(0, 0.25))


def _view_to_picture(viewport: Viewport, size: tuple[int, int], mirrored: bool) -> F64:
    """A homography between pixel edges, not centres."""
    square = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2
    cos, sin = np.cos(viewport.roll), np.sin(viewport.roll)
    corners = (square * size) @ np.array([[cos, sin], [-sin, cos]]) / size
    corners[:, 0] *= (1 + 2 * viewport.taper * corners[:, 1].clip(-0.5, 0.5)) * (-1 if mirrored else 1)
    corners = corners * (viewport.width, viewport.height) + (viewport.x, viewport.y)
    view = (square + 0.5) * size
    return np.asarray(cv2.getPerspectiveTransform(view.astype(np.float32), corners.astype(np.float32)), np.float64)


class View(NamedTuple):
    """What another camera would see of a picture. What lies outside the picture is filled by mirroring."""

    to_picture: F64  # a homography between pixel edges
    size: tuple[int, int]  # width, height
    blur: float  # pixels of the picture

    def of_picture(self, bgr: U8) -> U8:
        smooth = np.asarray(cv2.GaussianBlur(bgr, (3, 3), self.blur), np.uint8) if self.blur else bgr
        return self._warp(smooth, cv2.INTER_LINEAR)

    def of_labels(self, labels: Labels) -> Labels:
        return self._warp(labels, cv2.INTER_NEAREST)

    def of_boxes(self, boxes: F32, shape: tuple[int, ...]) -> F32:
        """9xNx4, unclipped: the boxes of a picture of that shape, and of its eight mirror images."""
        middles, halves = (boxes[:, None, 2:4] + boxes[:, None, :2]) / 2, (boxes[:, None, 2:4] - boxes[:, None, :2]) / 2
        tiles = np.array([(x, y) for x in (0, -1, 1) for y in (0, -1, 1)])[:, None, None]
        corners = middles + halves * _OCTAGON
        points = np.where(tiles, (tiles + 1) * shape[1::-1] - corners, corners)
        seen = np.concatenate([points, np.ones_like(points[..., :1])], axis=3) @ np.linalg.inv(self.to_picture).T
        seen = seen[..., :2] / seen[..., 2:].clip(min=1e-6)
        return np.concatenate([seen.min(axis=2), seen.max(axis=2)], axis=2, dtype=np.float32)

    def _warp(self, picture: Labels, interpolation: int) -> Labels:
        to_edges = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
        matrix, flags = np.linalg.inv(to_edges) @ self.to_picture @ to_edges, interpolation | cv2.WARP_INVERSE_MAP
        return np.asarray(cv2.warpPerspective(picture, matrix, self.size, flags=flags, borderMode=cv2.BORDER_REFLECT))


def random_view(labels: U8, rng: np.random.Generator, size: tuple[int, int]) -> View:
    aspect, draw = size[0] / size[1], rng.random()
    look = _looking_down if draw < DOWN_SHARE else _looking_up if draw < DOWN_SHARE + UP_SHARE else _looking_ahead
    viewport = look(labels, aspect, rng) or _looking_ahead(labels, aspect, rng)
    homography = _view_to_picture(viewport, size, mirrored=rng.random() < 0.5)
    shrink = max(viewport.width / size[0], viewport.height / size[1])
    # The warp only samples. Mild aliasing is left in, as at run time.
    return View(homography, size, 0.33 * shrink if shrink > rng.uniform(1.2, 2.4) else 0)
