"""From the trees' margins on regions to posteriors on segments."""

import numpy as np

from skyground.arrays import F32, I32
from skyground.models.classes import SOLID
from skyground.models.encoder import softmax

_FLOOR = np.float32(1e-3)  # the encoder's posteriors are bytes, so smaller ones arrive as zero


def as_margins(posteriors: F32) -> tuple[F32, F32]:
    """The main and the sub-vertical logits, 3xR each, that stand for 5xR `posteriors`."""
    shares = posteriors + _FLOOR
    return np.log(np.add.reduceat(shares, [0, 1, SOLID])), np.log(shares[SOLID:])


def as_probabilities(main: F32, sub_vertical: F32, homogeneity: F32) -> tuple[F32, F32]:
    """From margins of 3xR, 3xR and 1xR: five posteriors (5xR), and the probability of holding a single class (R)."""
    shares = softmax(main)
    posteriors = np.concatenate([shares[:SOLID], shares[SOLID] * softmax(sub_vertical)])
    return posteriors, 1 / (1 + np.exp(np.minimum(-homogeneity[0], 20)))


def fuse_levels(posteriors: F32, homogeneity: F32, members: I32, temperature: float) -> F32:
    """Nx5: the mean over the regions that hold each segment, weighted by their homogeneity, and then tempered."""
    fused = (posteriors * homogeneity).take(members, axis=1).sum(axis=1)
    fused = (fused / fused.max(axis=0)) ** np.float32(1 / temperature)
    return np.ascontiguousarray((fused / fused.sum(axis=0)).T)
