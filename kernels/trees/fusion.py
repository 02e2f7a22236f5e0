"""From the trees' margins on regions to posteriors on segments."""

import numpy as np

from skyground.arrays import F32, I32, I64, U8
from skyground.kernels.jit import inline, kernel

_VERTICAL = 2  # the main class that the sub-vertical ones share out
_CLASSES = 5
_FLOOR = 1e-3  # the encoder's posteriors are bytes, so smaller ones arrive as zero


@kernel
def as_margins(posteriors: F32) -> tuple[F32, F32]:
    """The main and the sub-vertical logits, 3xR each, that stand for 5xR `posteriors`."""
    count = posteriors.shape[1]
    main, sub_vertical = np.empty((3, count), np.float32), np.empty((3, count), np.float32)
    for region in range(count):
        vertical = np.float32(0)
        for label in range(_CLASSES):
            share = posteriors[label, region] + np.float32(_FLOOR)
            if label < _VERTICAL:
                main[label, region] = np.log(share)
            else:
                sub_vertical[label - _VERTICAL, region] = np.log(share)
                vertical += share
        main[_VERTICAL, region] = np.log(vertical)
    return main, sub_vertical


@inline
def _softmax(a: np.float32, b: np.float32, c: np.float32) -> tuple[np.float32, np.float32, np.float32]:
    top = max(a, b, c)
    a, b, c = np.exp(a - top), np.exp(b - top), np.exp(c - top)
    return a / (a + b + c), b / (a + b + c), c / (a + b + c)


@kernel
def as_probabilities(main: F32, sub_vertical: F32, homogeneity: F32) -> tuple[F32, F32]:
    """From margins of 3xR, 3xR and 1xR: five posteriors (5xR), and the probability of holding a single class (R)."""
    count = main.shape[1]
    posteriors, single = np.empty((_CLASSES, count), np.float32), np.empty(count, np.float32)
    for at in range(count):
        posteriors[0, at], posteriors[1, at], vertical = _softmax(main[0, at], main[1, at], main[2, at])
        for label, share in enumerate(_softmax(sub_vertical[0, at], sub_vertical[1, at], sub_vertical[2, at])):
            posteriors[_VERTICAL + label, at] = vertical * share
        single[at] = 1 / (1 + np.exp(min(-homogeneity[0, at], np.float32(20))))
    return posteriors, single


@kernel
def fuse_levels(posteriors: F32, homogeneity: F32, members: I32, temperature: float) -> F32:
    """Nx5: the mean over the regions that hold each segment, weighted by their homogeneity, and then tempered."""
    fused = np.empty((members.shape[1], _CLASSES), np.float32)
    for segment in range(len(fused)):
        top = total = np.float32(0)
        for label in range(_CLASSES):
            weighted = np.float32(0)
            for level in range(len(members)):
                weighted += homogeneity[members[level, segment]] * posteriors[label, members[level, segment]]
            fused[segment, label], top = weighted, max(top, weighted)
        for label in range(_CLASSES):
            fused[segment, label] = (fused[segment, label] / top) ** np.float32(1 / temperature)
            total += fused[segment, label]
        for label in range(_CLASSES):
            fused[segment, label] /= total
    return fused


@kernel
def likeliest_within(kinds: F32, classes: I64, weights: U8) -> U8:
    """Nx2: of the `kinds` (NxK) whose class has the most `weights` (Nx5), the likeliest, and its share in 255ths."""
    chosen = np.empty((len(kinds), 2), np.uint8)
    for segment in range(len(kinds)):
        label, best, most, total = weights[segment].argmax(), 0, 0.0, 0.0
        for kind in range(len(classes)):
            share = (kinds[segment, kind] + 1e-12) * (classes[kind] == label)
            best, most, total = kind if share > most else best, max(share, most), total + share
        chosen[segment, 0], chosen[segment, 1] = best, round(255 * most / total)
    return chosen
