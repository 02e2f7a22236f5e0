"""Things pasted on a clip, whose labels are exact: some enter and move, and some are small and lie on the ground."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from skyground.arrays import F64, U8, Bool
from skyground.models.training.viewpoints import log_uniform


@dataclass(frozen=True, eq=False)
class _Thing:
    bgra: U8
    foot: F64  # x and y as it enters
    velocity: F64  # pixels a frame
    enters: int


class Paster:
    def __init__(self, cutouts: Sequence[U8], ground: Bool, frames: int, rng: np.random.Generator) -> None:
        """`cutouts` are BGRA, and `ground` is where the clip's first frame has it."""
        places, unit = np.argwhere(ground)[:, ::-1], ground.size**0.5
        self._things = []
        for small in (True, True, False, False) if len(places) and len(cutouts) else ():
            cutout, foot = cutouts[int(rng.integers(len(cutouts)))], rng.choice(places).astype(float)
            side = unit * (log_uniform(rng, 0.02, 0.05) if small else log_uniform(rng, 0.08, 0.3))
            scale = side / (cutout.shape[0] * cutout.shape[1]) ** 0.5
            size = max(round(scale * cutout.shape[1]), 2), max(round(scale * len(cutout)), 2)
            sized = np.asarray(cv2.resize(cutout, size, interpolation=cv2.INTER_AREA), np.uint8)
            velocity = rng.normal(0, (0.05, 0.008)) * side * (0.2 if small else 1)
            self._things.append(_Thing(sized, foot, velocity, 0 if small else int(rng.integers(-frames // 2, frames))))

    def paste(self, bgr: U8, index: int) -> tuple[U8, Bool]:
        """The frame with its things, and where they are."""
        covered, size = np.zeros(bgr.shape[:2], np.bool_), bgr.shape[1::-1]
        for thing in self._things:
            if index >= thing.enters:
                x, y = thing.foot + thing.velocity * (index - max(thing.enters, 0))
                shift = np.array([[1, 0, x - thing.bgra.shape[1] / 2], [0, 1, y - len(thing.bgra)]])
                layer = cv2.warpAffine(thing.bgra, shift, size)
                opaque = layer[..., 3] > 200
                bgr, covered = np.where(opaque[..., None], layer[..., :3], bgr).astype(np.uint8), covered | opaque
        return bgr, covered
