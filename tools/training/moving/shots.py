"""Short runs of frames in which it is known what moves, and their augmentation."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from skyground.arrays import U8
from skyground.models.scaling import fit_size

UNLABELLED, STILL, MOVING = range(3)
SHOT_FRAMES = 16

_ASPECTS = (4 / 3, 16 / 9, 16 / 9, 3.3)
_PIXELS = 400 * 300
_SWEPT_SHARE = 0.35
_WIDEST_TURN = 0.7  # radians; the mirrored border that stands in for the rest of the scene bears no more


@dataclass(frozen=True, eq=False)
class Shot:
    frames: list[U8]  # HxWx3
    labels: list[U8]  # HxW class ids
    truths: list[U8]  # HxW: UNLABELLED, STILL or MOVING
    rate: float
    driving: bool  # the camera travels fast into the scene
    held_out: bool


def augmented(shot: Shot, rng: Generator) -> Shot:
    """The shot through another lens, of another shape, that may shake, pan and zoom, and in light that may sweep."""
    rows, columns = shot.labels[0].shape
    size = fit_size(round(1000 * rng.choice(_ASPECTS)), 1000, _PIXELS, multiple=8)
    scale = max(size[0] / columns, size[1] / rows) * rng.uniform(1.03, 1.12 if shot.driving else 1.4)
    focal = size[0] * rng.uniform(*((0.6, 1.0) if shot.driving else (0.8, 2.5)))
    mirror = rng.choice((-1, 1))
    # Rates of pitch, yaw and roll, in picture widths a second.
    pan = rng.normal(0, (0.01, 0.05, 0.01) if shot.driving else (0.04, 0.45, 0.02)) * (rng.random() < 0.55)
    shake = rng.normal(0, rng.choice((0, 0.01, 0.02 if shot.driving else 0.06)), (len(shot.frames), 3))
    angles = np.cumsum(pan + shake, axis=0) / shot.rate * size[0] / focal
    angles *= min(_WIDEST_TURN / (np.ptp(angles, axis=0).max() + 1e-9), 1)
    zoom = 0 if shot.driving or rng.random() < 0.8 else rng.normal(0, 0.15)
    # A crop that is much wider than the frame keeps to the middle of the ground's far edge.
    middle = rows / 2 + rng.uniform(0, 0.5) * (rows - size[1] / scale) / 2
    rays = np.array([[mirror * scale, 0, -mirror * scale * columns / 2], [0, scale, -scale * middle], [0, 0, focal]])
    warps = []
    for index, turn in enumerate(angles - angles.mean(axis=0)):
        zoomed = focal * np.exp(zoom * index / shot.rate)
        lens = np.array([[zoomed, 0, size[0] / 2], [0, zoomed, size[1] / 2], [0, 0, 1]])
        warps.append(lens @ cv2.Rodrigues(turn)[0] @ rays)

    def warped(pictures: list[U8], flags: int) -> list[U8]:
        return [
            np.asarray(cv2.warpPerspective(picture, warp, size, flags=flags, borderMode=cv2.BORDER_REFLECT))
            for picture, warp in zip(pictures, warps, strict=True)
        ]

    frames = warped(shot.frames, cv2.INTER_LINEAR)
    return replace(
        shot,
        frames=_swept(frames, shot.rate, rng) if rng.random() < _SWEPT_SHARE else frames,
        labels=warped(shot.labels, cv2.INTER_NEAREST),
        truths=warped(shot.truths, cv2.INTER_NEAREST),
    )


def _swept(frames: list[U8], rate: float, rng: Generator) -> list[U8]:
    """Under headlights or shadows that pass over the scene. They make flow, and move nothing."""
    y, x = np.indices(frames[0].shape[:2], np.float32) / frames[0].shape[1]
    along, pace = x + rng.normal(0, 0.4) * y, rng.choice((-1, 1)) * rng.uniform(0.1, 1.2)  # picture widths, a second
    period, sharpness, phase = rng.uniform(0.4, 1.2), 8 ** rng.random(), rng.random()
    dark, bright = rng.uniform(0.2, 0.8), rng.uniform(0.9, 1.7)
    lit = []
    for index, frame in enumerate(frames):
        wave = np.sin(2 * np.pi * ((along - pace * index / rate) / period + phase))
        gain = dark + (bright - dark) * (0.5 + 0.5 * sharpness * (wave - 0.3)).clip(0, 1)
        lit.append((frame * gain[..., None]).clip(0, 255).astype(np.uint8))
    return lit
