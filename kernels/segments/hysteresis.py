"""Which class each pixel is given before segments form on it. See `boundaries` for what the arrays hold."""

import numpy as np

from skyground.arrays import F32, I32, I64, U64
from skyground.kernels.jit import inline, kernel
from skyground.kernels.segments.boundaries import CHANNELS, COLOURS
from skyground.kernels.segments.runs import find_set


@inline
def _posterior(word: np.uint64, label: int) -> np.uint32:
    return np.uint32(word >> np.uint64(8 * (COLOURS + label)) & np.uint64(255))


@kernel
def apply_hysteresis(channels: U64, panoptic: I32, segments: I32, owned: I32, classes: I64, odds: F32) -> None:
    """Updates `channels` and `panoptic`, so that they agree on each pixel's class.

    A pixel keeps the class of its segment's `owned` id, unless another is `odds[old, new]` times as likely. To keep it,
    the two posteriors change places. An id's class is `classes[id % len(classes)]`.
    """
    width, words, ids, rows = panoptic.shape[1], channels.reshape(-1), panoptic.reshape(-1), segments.reshape(-1)
    steps = np.array([0, -1, 1, -width, width, -width - 1, -width + 1, width - 1, width + 1])  # to look for an id
    likeliest, contested = np.empty(len(ids), np.uint8), np.empty(len(ids), np.uint8)
    for index in range(len(ids)):
        best = np.uint32(0)  # the posterior, over three bits of its class
        for label in range(CHANNELS - COLOURS):
            best = max(best, np.uint32(_posterior(words[index], label) * 8 + label))
        likeliest[index] = best & 7
    owned_classes = classes[owned % len(classes)].astype(np.uint8)
    for index in range(len(ids)):
        row = np.uint32(rows[index])
        contested[index] = (ids[index] != owned[row]) | (likeliest[index] != owned_classes[row])
    for index in find_set(contested):
        old, new, word = owned_classes[rows[index]], likeliest[index], words[index]
        if old != new and _posterior(word, new) < odds[old, new] * _posterior(word, old):
            swap = np.uint64(_posterior(word, new) ^ _posterior(word, old))
            words[index] ^= swap << np.uint64(8 * (COLOURS + old)) | swap << np.uint64(8 * (COLOURS + new))
            new = old
        for step in steps:
            other = ids[min(max(index + step, 0), len(ids) - 1)]
            if classes[other % len(classes)] == new:
                ids[index] = other
                break
        else:
            ids[index] = owned[rows[index]] if old == new else ids[index]
