"""Scatters small things on the ground, which the training sets lack, and flat marks that are not things."""

from collections.abc import Sequence

import cv2
import numpy as np

from skyground.arrays import F32, U8, U16, Bool
from skyground.models.classes import GROUND
from skyground.models.training.viewpoints import log_uniform
from skyground.tools.training.encoder.crowding import Cutout
from skyground.tools.training.encoder.targets import kind_set, labels_of

_SIDE = 48  # pixels: a sprite is drawn at this size, then scaled
_OTHER, _ANY_OBJECT = kind_set(["other"]), kind_set(["other", "person", "vehicle"])
_ROAD_PAINTS = ((235, 235, 235), (235, 235, 235), (60, 200, 230))


def scatter(bgr: U8, sets: U16, texture: U8, cutouts: Sequence[Cutout], rng: np.random.Generator) -> None:
    """Changes the view and its `sets` in place. Some things take their surface from the picture `texture`."""
    ground = labels_of(sets) == GROUND
    places = np.argwhere(cv2.erode(ground.astype(np.uint8), np.ones((5, 5), np.uint8))[::2, ::2]) * 2
    if len(places) < 20:
        return
    depths = (places[:, 0] - places[0, 0] + 8) / (places[-1, 0] - places[0, 0] + 8)  # 0 far, 1 near
    chances = 1 / (depths + 0.15)
    chosen = rng.choice(len(places), rng.integers(2, 9), p=chances / chances.sum())
    for place in chosen[::2]:
        _mark(bgr, ground, places[place], depths[place], rng)
    for place in np.sort(chosen[1::2]):
        borrowed = bool(cutouts) and rng.random() < 0.25
        sprite = cutouts[int(rng.integers(len(cutouts)))][0] if borrowed else _sprite(texture, rng)
        side = (7 + 15 * depths[place]) * log_uniform(rng, 0.55, 2.0)
        aspect = sprite.shape[1] / len(sprite) if borrowed else log_uniform(rng, 0.5, 2.4)
        size = max(round(side * aspect**0.5), 3), max(round(side / aspect**0.5), 3)
        covered = _stand(bgr, np.asarray(cv2.resize(sprite, size, interpolation=cv2.INTER_AREA)), places[place], rng)
        sets[covered > 0.45] = _ANY_OBJECT if borrowed else _OTHER


def _sprite(texture: U8, rng: np.random.Generator) -> U8:
    """BGRA: a box, a ball or tyre, a cone or a lump, lit from above and from one side."""
    top, left = (rng.integers(max(extent - _SIDE, 1)) for extent in texture.shape[:2])
    surface = cv2.resize(texture[top : top + _SIDE, left : left + _SIDE], (_SIDE, _SIDE)).astype(np.float32)
    colour = log_uniform(rng, 20, 230) * np.exp(rng.normal(0, rng.choice([0.05, 0.25, 0.7]), 3))
    surface += rng.choice([0, 0.6, 0.9]) * (colour - surface)
    y, x = np.indices((_SIDE, _SIDE)) / _SIDE
    shape, alpha = rng.integers(4), np.zeros((_SIDE, _SIDE), np.uint8)
    light = 1.25 - 0.6 * y + rng.uniform(-0.4, 0.4) * (x - 0.5)
    if shape == 0:
        outline = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) + rng.normal(0, 0.06, (4, 2))
        sides = np.where(x < rng.random(), rng.uniform(0.5, 1), rng.uniform(0.5, 1))
        light = np.where(y < rng.uniform(0.1, 0.35), rng.uniform(1, 1.4), sides)
    elif shape == 1:
        outline = np.array([[0.4, 0], [0.6, 0], [0.85, 0.9], [1, 1], [0, 1], [0.15, 0.9]])
        surface[np.sin(y * rng.uniform(8, 16)) > rng.uniform(0, 1.5)] = 230
    else:
        angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
        radii = 0.55 * rng.uniform(1 if shape == 2 else 0.55, 1, (12, 1))
        outline = (0.5, 0.58) + radii * np.column_stack([np.cos(angles), np.sin(angles)])
    cv2.fillPoly(alpha, [(outline * _SIDE).astype(np.int32)], (255,))
    return np.dstack([(surface * light[..., None]).clip(0, 255), alpha]).astype(np.uint8)


def _stand(bgr: U8, sprite: U8, foot: Sequence[int], rng: np.random.Generator) -> F32:
    """Draws it in the light of the ground there, with a shadow. Returns how much of each pixel it covers."""
    (y, x), (height, width), size = foot, sprite.shape[:2], bgr.shape[1::-1]
    shift = np.array([[1, 0, x - width // 2], [0, 1, y - height + 1]], np.float32)
    placed = cv2.warpAffine(sprite[..., :3], shift, size, borderMode=cv2.BORDER_REPLICATE)
    cover = np.asarray(cv2.warpAffine(sprite[..., 3], shift, size) / np.float32(255))
    shadow = np.zeros_like(cover)
    axes = round(width * rng.uniform(0.4, 0.9)), max(round(height * rng.uniform(0.05, 0.2)), 1)
    cv2.ellipse(shadow, (int(x + width * rng.uniform(-0.4, 0.4)), int(y)), axes, 0, 0, 360, (rng.uniform(0, 0.6),), -1)
    shaded = (bgr * (1 - cv2.blur(shadow, (3, 3)))[..., None]).astype(np.uint8)
    lit = cv2.convertScaleAbs(placed, alpha=float(np.clip(bgr[y, x].mean() / 110, 0.35, 1.2)))
    soft = cv2.GaussianBlur(cover, (3, 3), 0.5)
    bgr[:] = cv2.blendLinear(shaded, cv2.GaussianBlur(lit, (3, 3), 0.5), 1 - soft, soft)
    return cover


def _mark(bgr: U8, ground: Bool, place: Sequence[int], depth: float, rng: np.random.Generator) -> None:
    """Paint, a drain cover, a repair or a stain: foreshortened, and with the ground's own grain showing through."""
    corners = rng.choice([4, 4, 5, 14])
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False) + rng.choice([np.pi / 4, rng.uniform(0, np.pi)])
    outline = np.column_stack([np.cos(angles), np.sin(angles)]) * (8 + 30 * depth) * log_uniform(rng, 0.5, 1.8)
    painted = rng.random() < 0.4
    if painted:
        outline *= rng.choice([[0.2, 2.5], [2, 0.5], [0.6, 0.6]])
    outline[:, 0] += outline[:, 1] * (place[1] / bgr.shape[1] - 0.5)  # lines lean toward the vanishing point
    outline[:, 1] *= rng.uniform(0.08, 0.2) + 0.2 * depth
    cover = np.zeros(ground.shape, np.uint8)
    cv2.fillPoly(cover, [np.rint(16 * (outline + place[::-1])).astype(np.int32)], (255,), cv2.LINE_AA, 4)
    share = (cover * ground * np.float32(rng.uniform(0.5, 0.95) / 255)).astype(np.float32)
    paint = np.full_like(bgr, _ROAD_PAINTS[rng.integers(len(_ROAD_PAINTS))])
    gain = min(bgr[place[0], place[1]].mean() / 110, 1.1) if painted else log_uniform(rng, 0.35, 1.5)
    bgr[:] = cv2.blendLinear(bgr, cv2.convertScaleAbs(paint if painted else bgr, alpha=gain), 1 - share, share)
