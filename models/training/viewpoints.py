"""The geometric half of augmentation: where the camera points, how it is rolled and how much it sees."""

from typing import NamedTuple, TypeVar

import cv2
import numpy as np

from skyground.arrays import F64, U8, U16
from skyground.models.classes import GROUND, OBJECT, SKY

ASPECTS = (9 / 16, 3 / 4, 1.0, 4 / 3, 16 / 9, 2.4, 3.3)  # width over height
SMALLEST_BAND = 32  # rows; fewer hold too little to enlarge
DOWN_SHARE, UP_SHARE = 0.1, 0.04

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


def _looking_closely(labels: U8, aspect: float, share: float, rng: np.random.Generator) -> Viewport:
    """A `share` of the picture's area, most often around an object or the far edge of the ground."""
    rows, columns = labels.shape
    height = min((share * labels.size / aspect) ** 0.5, rows, columns / aspect)
    coarse = labels[::4, ::4]
    far_ground = (coarse == GROUND) & ((coarse == GROUND).cumsum(axis=0) < len(coarse) / 8)
    places = np.argwhere([coarse == OBJECT, far_ground, coarse >= 0][rng.choice(3, p=[0.45, 0.4, 0.15])])
    y, x = (4 * rng.choice(places) if len(places) else (rows / 2, columns / 2)) + rng.normal(0, height / 5, 2)
    x, y = (
        float(np.clip(at, half, end - half))
        for at, half, end in ((x, height * aspect / 2, columns), (y, height / 2, rows))
    )
    return Viewport(x, y, height * aspect, height, rng.uniform(-0.04, 0.04), 0)


def _view_to_picture(viewport: Viewport, size: tuple[int, int], mirrored: bool) -> F64:
    """A homography between pixel edges, not centres."""
    square = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2
    cos, sin = np.cos(viewport.roll), np.sin(viewport.roll)
    corners = (square * size) @ np.array([[cos, sin], [-sin, cos]]) / size
    corners[:, 0] *= (1 + 2 * viewport.taper * corners[:, 1].clip(-0.5, 0.5)) * (-1 if mirrored else 1)
    corners = corners * (viewport.width, viewport.height) + (viewport.x, viewport.y)
    view = (square + 0.5) * size
    return np.asarray(cv2.getPerspectiveTransform(view.astype(np.float32), corners.astype(np.float32)), np.float64)


def _warp(picture: Labels, homography: F64, size: tuple[int, int], interpolation: int) -> Labels:
    to_edges = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
    matrix = np.linalg.inv(to_edges) @ homography @ to_edges
    flags = interpolation | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpPerspective(picture, matrix, size, flags=flags, borderMode=cv2.BORDER_REFLECT))


def random_view(
    bgr: U8, labels: U8, moved: Labels, rng: np.random.Generator, size: tuple[int, int], share: float | None = None
) -> tuple[U8, Labels]:
    """A view of the picture and of `moved`, chosen by the `labels`. With a `share` of the area, it is a crop.

    `size` is (width, height). What lies outside the picture is filled by mirroring.
    """
    aspect, draw = size[0] / size[1], rng.random()
    look = _looking_down if draw < DOWN_SHARE else _looking_up if draw < DOWN_SHARE + UP_SHARE else _looking_ahead
    viewport = _looking_closely(labels, aspect, share, rng) if share else look(labels, aspect, rng)
    viewport = viewport or _looking_ahead(labels, aspect, rng)
    homography = _view_to_picture(viewport, size, mirrored=rng.random() < 0.5)
    shrink = max(viewport.width / size[0], viewport.height / size[1])
    if shrink > rng.uniform(1.2, 2.4):  # the warp only samples; mild aliasing is left in, as at run time
        bgr = np.asarray(cv2.GaussianBlur(bgr, (3, 3), 0.33 * shrink), np.uint8)
    return _warp(bgr, homography, size, cv2.INTER_LINEAR), _warp(moved, homography, size, cv2.INTER_NEAREST)
