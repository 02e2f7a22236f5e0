"""Seeded batches of augmented pictures. Every batch has one shape, and the shapes vary."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from skyground.arrays import U8
from skyground.models.training.augment import augment
from skyground.tools.training.encoder.crowding import crowd, find_cutouts, patch
from skyground.tools.training.encoder.network import PATCH

LabelledView = tuple[U8, U8]  # a BGR picture and its labels

ASPECTS = (0.6, 1.0, 4 / 3, 4 / 3, 4 / 3, 16 / 9, 16 / 9, 2.4, 3.3)
CROWDED_SHARE = 0.35
PATCHED_SHARE = 0.2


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

    examples: Sequence[LabelledView]
    weight: float
    gives_cutouts: bool = True


class Batches:
    """Batch i depends on the seed and i alone, whichever thread makes it."""

    def __init__(self, pools: Sequence[Pool], count: int, pictures: int, tokens: Sequence[int], seed: int) -> None:
        self._pools, self._count, self._pictures, self._tokens, self._seed = pools, count, pictures, tokens, seed
        self._chances = np.array([pool.weight for pool in pools]) / sum(pool.weight for pool in pools)
        self._cutouts = list(find_cutouts(each for pool in pools if pool.gives_cutouts for each in pool.examples))

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        rng = np.random.default_rng([self._seed, index])
        size = size_for(rng.choice(self._tokens), rng.choice(ASPECTS))
        pictures, labels = zip(*(self._view(size, rng) for _ in range(self._pictures)), strict=True)
        return torch.from_numpy(np.stack(pictures)), torch.from_numpy(np.stack(labels))

    def _draw(self, rng: np.random.Generator) -> LabelledView:
        examples = self._pools[rng.choice(len(self._pools), p=self._chances)].examples
        return examples[int(rng.integers(len(examples)))]

    def _view(self, size: tuple[int, int], rng: np.random.Generator) -> LabelledView:
        bgr, labels = self._draw(rng)
        if rng.random() < PATCHED_SHARE:
            bgr = patch(bgr, labels, self._draw(rng), rng)
        if rng.random() < CROWDED_SHARE:
            bgr, labels = crowd(bgr, labels, self._cutouts, rng)
        return augment(bgr, labels, rng, size)
