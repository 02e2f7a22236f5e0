"""Drawn cutouts, for what no training picture shows: boxes, crates, planks, cones, barrels, lumps and flat marks."""

import cv2
import numpy as np

from skyground.arrays import F64, U8
from skyground.models.training.viewpoints import log_uniform
from skyground.tools.training.encoder.pasting import Cutout

_SIDE = 64  # pixels
_CONE = ((0.42, 0), (0.58, 0), (0.82, 0.9), (1, 0.92), (1, 1), (0, 1), (0, 0.92), (0.18, 0.9))
_BARREL = ((0.08, 0.04), (0.5, 0), (0.92, 0.04), (1, 0.5), (0.95, 0.96), (0.5, 1), (0.05, 0.96), (0, 0.5))
_SQUARE = ((0, 0), (1, 0), (1, 1), (0, 1))
_ORANGE, _PAINTS = (25, 85, 235), ((235, 235, 235), (235, 235, 235), (60, 200, 230))  # BGR


def obstacle(texture: U8, rng: np.random.Generator) -> Cutout:
    """Lit from above and from one side. Some take their surface from the picture `texture`."""
    colour = log_uniform(rng, 20, 230) * np.exp(rng.normal(0, rng.choice([0.05, 0.25, 0.7]), 3))
    y, x = np.indices((_SIDE, _SIDE)) / _SIDE
    shape = rng.choice(
        ["box", "box", "crate", "crate", "plank", "plank", "cone", "barrel", "ball", "lump", "lump", "lump"]
    )
    aspect = log_uniform(rng, 0.9, 1.1) if shape == "ball" else log_uniform(rng, 0.6, 3.5)
    surface, light = _surface(texture, colour, rng), 1.25 - 0.6 * y + rng.uniform(-0.4, 0.4) * (x - 0.5)
    opacity: float | F64 = 255
    if shape == "crate":  # slats, with the ground or the dark inside showing between them
        holes = (np.sin(x * rng.uniform(12, 50)) > -0.3) & (np.sin(y * rng.uniform(8, 30)) > rng.uniform(-1, 0))
        surface[holes] *= rng.uniform(0.2, 0.6)
        opacity = np.where(holes, rng.uniform(130, 255), 255)
    if shape in ("box", "crate"):
        outline = _SQUARE + rng.normal(0, 0.06, (4, 2))
        sides = np.where(x < rng.random(), rng.uniform(0.5, 1), rng.uniform(0.5, 1))
        light = np.where(y < rng.uniform(0.1, 0.35), rng.uniform(1, 1.4), sides)
    elif shape == "plank":  # or a pallet: mostly its top, over a shaded edge with gaps in it
        outline, aspect = _SQUARE + rng.normal(0, (0.08, 0.15), (4, 2)), log_uniform(rng, 2.5, 8)
        edge = rng.uniform(0.3, 0.8) * np.where(np.sin(x * rng.uniform(8, 25)) > rng.uniform(0, 2), 0.3, 1)
        light = np.where(y < rng.uniform(0.4, 0.8), rng.uniform(1, 1.5), edge)
    elif shape in ("cone", "barrel"):
        outline, aspect = np.array(_CONE if shape == "cone" else _BARREL), rng.uniform(0.45, 0.75)
        surface += 0.9 * ((_ORANGE if rng.random() < 0.7 else colour) - surface)
        surface[np.sin(y * rng.uniform(8, 16) - 2) > rng.uniform(0, 1.2)] = 230
        light = 1.1 - 1.3 * (x - rng.uniform(0.3, 0.7)) ** 2
    else:
        outline = _ring(12, 0, rng.uniform(1 if shape == "ball" else 0.55, 1, (12, 1)) * 1.1) + np.array([0, 0.08])
    return Cutout(_shaped(surface * light[..., None], outline, opacity, aspect), "drawn", "other")


def mark(texture: U8, rng: np.random.Generator) -> Cutout:
    """Paint, a drain cover, a repair or a stain: foreshortened, and with the ground's own grain showing through."""
    colour = np.array(_PAINTS[rng.integers(3)]) if rng.random() < 0.4 else np.full(3, log_uniform(rng, 25, 150))
    outline = _ring(rng.choice([4, 4, 5, 14]), rng.choice([np.pi / 4, rng.uniform(0, np.pi)]), np.ones(1))
    surface = (colour + _surface(texture, colour, rng).mean(axis=2, keepdims=True) * (1, 1, 1)) / 2
    return Cutout(_shaped(surface, outline, rng.uniform(80, 200), log_uniform(rng, 2.5, 9)), "mark", None)


def _ring(corners: int, turn: float, radii: F64) -> F64:
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False) + turn
    return np.asarray(0.5 + 0.5 * radii * np.column_stack([np.cos(angles), np.sin(angles)]))


def _surface(texture: U8, colour: F64, rng: np.random.Generator) -> F64:
    top, left = (rng.integers(max(extent - _SIDE, 1)) for extent in texture.shape[:2])
    surface = cv2.resize(texture[top : top + _SIDE, left : left + _SIDE], (_SIDE, _SIDE)).astype(np.float32)
    return np.asarray(surface + rng.choice([0, 0.6, 0.9]) * (colour - surface))


def _shaped(surface: F64, outline: F64, opacity: float | F64, aspect: float) -> U8:
    alpha = np.zeros((_SIDE, _SIDE), np.uint8)
    cv2.fillPoly(alpha, [(outline * _SIDE).astype(np.int32)], (1,))
    bgra = np.dstack([surface.clip(0, 255), alpha * opacity]).astype(np.uint8)
    return np.asarray(cv2.resize(bgra, (_SIDE, round(_SIDE / aspect))))
