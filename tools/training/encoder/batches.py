"""Seeded batches of augmented views. Every batch has one shape, and the shapes vary."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from skyground.models.training.augment import random_conditions
from skyground.models.training.viewpoints import log_uniform, random_view
from skyground.tools.training.encoder.crowding import crowd, find_cutouts, patch
from skyground.tools.training.encoder.network import PATCH
from skyground.tools.training.encoder.obstacles import scatter
from skyground.tools.training.encoder.targets import TargetPicture, labels_of

ASPECTS = (0.6, 1.0, 4 / 3, 4 / 3, 4 / 3, 4 / 3, 16 / 9, 16 / 9, 2.4, 3.3)
CROP_ASPECTS = (1.0, 1.0, 1.5, 2.0, 3.0)
CROP_TOKENS = (36, 49, 49, 64, 90, 130)
KEY_FRAME_TOKENS = 260  # a crop shows the picture at one to two times this scale
CROP_SHARE = 0.25  # of batches, which then hold twice the pictures
CROWDED_SHARE, PATCHED_SHARE, SCATTERED_SHARE = 0.3, 0.1, 0.3


def size_for(tokens: int, aspect: float) -> tuple[int, int]:
    """The (width, height) of about that many tokens."""
    rows = max(1, round((tokens / aspect) ** 0.5))
    return PATCH * max(1, round(tokens / rows)), PATCH * rows


def to_rgb(bgr: Tensor) -> Tensor:
    """From NxHxWx3 bytes to the net's input."""
    return bgr.flip(3).permute(0, 3, 1, 2) / 255


@dataclass(frozen=True)
class Pool:
    """Pictures from one source, and how often it is drawn from, relative to the others."""

    pictures: Sequence[TargetPicture]
    weight: float
    gives_cutouts: bool = True


class Batches:
    """Batch i depends on the seed and i alone, whichever thread makes it."""

    def __init__(self, pools: Sequence[Pool], pictures: int, tokens: Sequence[int], seed: int) -> None:
        self._pools, self._pictures, self._tokens, self._seed = pools, pictures, tokens, seed
        self._chances = np.array([pool.weight for pool in pools]) / sum(pool.weight for pool in pools)
        self._cutouts = list(find_cutouts(each for pool in pools if pool.gives_cutouts for each in pool.pictures))

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        """NxHxWx3 BGR, and NxHxW sets of kinds."""
        rng = np.random.default_rng([self._seed, index])
        if rng.random() < CROP_SHARE:
            tokens = min(rng.choice(CROP_TOKENS), max(self._tokens))
            size = size_for(tokens, rng.choice(CROP_ASPECTS))
            shares = [tokens / KEY_FRAME_TOKENS / log_uniform(rng, 1, 4) for _ in range(2 * self._pictures)]
            views = [self._view(size, rng, share) for share in shares]
        else:
            size = size_for(rng.choice(self._tokens), rng.choice(ASPECTS))
            views = [self._view(size, rng) for _ in range(self._pictures)]
        pictures, sets = map(np.stack, zip(*views, strict=True))
        return torch.from_numpy(pictures), torch.from_numpy(sets.astype(np.int16))

    def _draw(self, rng: np.random.Generator) -> TargetPicture:
        pictures = self._pools[rng.choice(len(self._pools), p=self._chances)].pictures
        return pictures[int(rng.integers(len(pictures)))]

    def _view(self, size: tuple[int, int], rng: np.random.Generator, share: float | None = None) -> TargetPicture:
        bgr, sets = self._draw(rng)
        if rng.random() < PATCHED_SHARE:
            bgr = patch(bgr, sets, self._draw(rng), rng)
        if rng.random() < CROWDED_SHARE:
            bgr, sets = crowd(bgr, sets, self._cutouts, rng)
        bgr, sets = random_view(bgr, labels_of(sets), sets, rng, size, share)
        if rng.random() < SCATTERED_SHARE:
            scatter(bgr, sets, self._draw(rng)[0], self._cutouts, rng)
        return random_conditions(bgr, labels_of(sets), rng), sets
