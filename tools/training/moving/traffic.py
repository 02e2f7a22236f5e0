"""Shots of the rendered street, with other traffic and another camera each time."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from skyground.arrays import F32, F64, U8
from skyground.models.classes import GROUND, OBJECT
from skyground.stream.sources.rendered import RenderedDrive
from skyground.stream.sources.rendered import textures as paint
from skyground.tools.training.moving.shots import MOVING, SHOT_FRAMES, STILL, Shot

_FACES = 5  # of a car
_TEXTURE_SIZE = 128
_CUTOUTS = 16
_PER_QUAD = ("_corners", "_sides", "_velocities", "_textures", "_repeats", "_labels", "_anchors", "_backdrop", "_haze")


class Traffic(RenderedDrive):
    """The street's own cars are taken away, and serve as patterns for others. Cut-outs stand in it as boards."""

    def __init__(self, seed: int, cutouts: Sequence[U8], held_out: bool) -> None:
        super().__init__(400, 250, seed=seed)
        self._rng, self._held_out = np.random.default_rng(seed), held_out
        self._street = {name: getattr(self, name) for name in _PER_QUAD}
        self._scenery = np.flatnonzero(self._labels != OBJECT)
        self._cars = np.flatnonzero(self._labels == OBJECT).reshape(-1, _FACES)  # oncoming and parked, by turns
        self._boards: list[tuple[int, float]] = []  # first texel, and width over height
        for choice in self._rng.integers(len(cutouts), size=_CUTOUTS):
            cutout = cutouts[choice]
            self._boards.append((len(self._texels), cutout.shape[1] / cutout.shape[0]))
            square = cv2.resize(cutout, (_TEXTURE_SIZE,) * 2, interpolation=cv2.INTER_AREA).astype(np.float32)
            self._texels = np.concatenate([self._texels, paint.rip_map(square)])
        self._start = self._pace = np.zeros(3)

    def shot(self) -> Shot:
        rng = self._rng
        self.rate = float(rng.choice((10, 10, 10, 15, 24, 30, 60, 60)))
        speed = rng.choice((0, rng.uniform(0.5, 3), rng.uniform(4, 16)), p=(0.07, 0.23, 0.7))
        bearing = (
            rng.normal(0, 0.02) if speed > 3 else rng.choice((0, np.pi / 2, -np.pi / 2, np.pi)) + rng.normal(0, 0.3)
        )
        self._start = np.array([rng.uniform(0, 1.6), -rng.uniform(1.1, 2), rng.uniform(0, 100)])
        self._pace = speed * np.array([np.sin(bearing), 0, np.cos(bearing)])
        self._lens[0, 0] = self._lens[1, 1] = self.width * rng.uniform(0.5, 0.9)
        self._lens[1, 2] = self.height * rng.uniform(0.42, 0.58)
        self._lay_out()
        truth = np.where(self._velocities.any(axis=1), MOVING, STILL) * (self._labels == OBJECT)
        drawn = [self._draw(index)[:2] for index in range(SHOT_FRAMES)]
        labels = [self._labels[seen] for _, seen in drawn]
        frames = list(self._degraded([bgr for bgr, _ in drawn], labels))
        truths = [truth.astype(np.uint8)[seen] for _, seen in drawn]
        return Shot(frames, labels, truths, self.rate, bool(speed > 3), self._held_out)

    def _camera(self, index: int) -> F64:
        return self._start + self._pace * index / self.rate

    def _lay_out(self) -> None:
        rng, street, quads = self._rng, self._street, [{n: self._street[n][self._scenery] for n in _PER_QUAD}]
        for x, z, velocity, is_car in self._places():
            if is_car:
                car = self._cars[2 * rng.integers(len(self._cars) // 2) + (x > self._start[0] - 1.8)]
                thing = {name: street[name][car] for name in _PER_QUAD}
                thing["_corners"] += (x, 0, z) - thing["_corners"][0] * (1, 0, 1)
            else:
                (texel, aspect), height = self._boards[rng.integers(_CUTOUTS)], rng.uniform(1.3, 1.9)
                thing = {name: street[name][self._cars[0, :1]] for name in _PER_QUAD}
                thing["_corners"][0], thing["_textures"][0] = (x, -height, z), (texel, _TEXTURE_SIZE)
                thing["_sides"][0] = (min(aspect * height, 2.4), 0), (0, height), (0, 0)
            thing["_velocities"][:], thing["_anchors"][:] = velocity, z
            quads.append(thing)
        for name in _PER_QUAD:
            setattr(self, name, np.concatenate([part[name] for part in quads]))

    def _places(self) -> Iterator[tuple[float, float, tuple[float, float, float], bool]]:
        """Each thing's left, near end and velocity, and whether it is a car."""
        rng, (x, _, z), speed = self._rng, self._start, self._pace[2]
        for side, left in enumerate((x - rng.uniform(3.4, 6), x + rng.uniform(1.5, 3.5))):
            use = rng.choice(("parked", "driving", "empty"), p=(0.65, 0.25, 0.1))
            oncoming = side == 0 and rng.random() < 0.6
            pace = 0 if use == "parked" else -rng.uniform(5, 14) if oncoming else max(speed + rng.normal(0, 3), 3)
            gap = rng.choice((1, 4, 12)) if use == "parked" else 15
            for along in np.cumsum(4.8 + rng.exponential(gap, 12 * (use != "empty"))) - 6:
                yield left + rng.normal(0, 0.15), z + along, (0, 0, pace), rng.random() < 0.75
        if rng.random() < 0.4:
            lead = max(speed + rng.normal(0, 1), 2)
            yield x - 0.9 + rng.normal(0, 0.3), z + rng.uniform(6, 25), (0, 0, lead), rng.random() < 0.6
        if rng.random() < 0.5:  # a street bends or ends, so what keeps its place far ahead need not be driving
            ahead = z + rng.uniform(25, 60) + 1.6 * max(speed, 0)
            for left in rng.normal(x - 1, 4, rng.integers(2, 7)):
                yield left, ahead + rng.uniform(0, 20), (0, 0, 0), True
        for _ in range(rng.integers(3)):
            crossing = rng.choice((-1, 1)) * rng.uniform(1, 6) * (rng.random() < 0.6)
            yield x + rng.uniform(-5, 5), z + rng.uniform(4, 15) + 1.6 * max(speed, 0), (crossing, 0, 0), False

    def _degraded(self, frames: list[U8], labels: list[U8]) -> Iterator[U8]:
        """What misleads flow on real roads: smooth asphalt, reflections that slide over cars, dim light, and noise."""
        rng = self._rng
        smooth, gain, grain = rng.choice((0, 0.7, 0.97)), rng.uniform(0.5, 1.2), rng.uniform(0.5, 3)
        gloss = paint.noise(rng, 512, 32) * np.float32(rng.choice((0, 8, 20)))
        drift, noise = rng.normal(0, 20 / self.rate), grain * rng.standard_normal((512, self.width, 1), np.float32)
        for index, (frame, found) in enumerate(zip(frames, labels, strict=True)):
            bgr: F32 = frame.astype(np.float32)
            bgr += (np.asarray(cv2.blur(bgr, (41, 15))) - bgr) * (np.float32(smooth) * (found == GROUND))[..., None]
            bgr += (
                np.roll(gloss[: self.height], round(drift * index), 1)[:, : self.width] * (found == OBJECT)[..., None]
            )
            bgr = np.float32(gain) * bgr + noise[rng.integers(512 - self.height) :][: self.height]
            yield bgr.clip(0, 255).astype(np.uint8)
