"""Decision trees on pixel tests, grown from soft labels.

A test reads two bytes at fixed offsets from a pixel, in a flat array of padded pictures, and is five integers:
the two offsets, the second byte's sign (0 leaves it out), whether to take the absolute value, and a threshold.
A tree is a complete binary heap of tests: node n goes to 2n + 1, or to 2n + 2 where the response is greater.
"""

import numpy as np

from skyground.arrays import F32, F64, I32, I64, U8
from skyground.kernels.jit import inline, kernel

_NO_SPLIT = 1 << 20  # no response is greater, so a node that was not split sends everything left
_MOST_SPLIT_SAMPLES = 400  # the most samples that choose a node's test; all of them fill the leaves


@inline
def _respond(pixels: U8, at: int, first: int, second: int, sign: int, absolute: int) -> int:
    response = int(pixels[np.uint64(at + first)]) + sign * int(pixels[np.uint64(at + second)])
    return abs(response) if absolute else response


@inline
def _entropy(sums: F64) -> float:
    """The entropy of summed soft labels, times their mass."""
    total, mass = 0.0, 0.0
    for value in sums:
        if value > 1e-9:
            total -= value * np.log(np.float32(value))
            mass += value
    return total + mass * np.log(np.float32(mass)) if mass > 0 else 0.0


@kernel
def best_test(
    pixels: U8, places: I64, labels: F32, tests: I32, cuts: int, gain: float, rng: np.random.Generator
) -> tuple[int, int]:
    """The row of `tests`, and the threshold, with the greatest information gain; row -1 if that is below `gain`."""
    count, classes = labels.shape
    responses = np.empty((len(tests), count), np.int16)
    for sample in range(count):  # outermost, so that a sample's patch is fetched from memory once
        for t in range(len(tests)):
            first, second, sign, absolute = tests[t, 0], tests[t, 1], tests[t, 2], tests[t, 3]
            responses[t, sample] = _respond(pixels, places[sample], first, second, sign, absolute)
    whole = labels.sum(0).astype(np.float64)
    least, chosen, chosen_threshold = _entropy(whole) - gain * whole.sum(), -1, 0
    thresholds, bins = np.empty(cuts, np.int16), np.empty(count, np.uint8)
    sums, left, right = np.empty((cuts + 1, classes), np.float32), np.empty(classes), np.empty(classes)
    for t in range(len(tests)):
        row = responses[t]
        for cut in range(cuts):  # the responses of random samples, by insertion sort
            value, slot = row[int(rng.random() * count)], cut
            while slot and thresholds[slot - 1] > value:
                thresholds[slot] = thresholds[slot - 1]
                slot -= 1
            thresholds[slot] = value
        bins[:] = 0
        for threshold in thresholds:
            for sample in range(count):
                bins[sample] += row[sample] > threshold
        sums[:] = 0
        for sample in range(count):
            for label in range(classes):
                sums[bins[sample], label] += labels[sample, label]
        left[:] = 0
        for cut in range(cuts):
            for label in range(classes):
                left[label] += sums[cut, label]
                right[label] = whole[label] - left[label]
            remaining = _entropy(left) + _entropy(right)
            if remaining < least:
                least, chosen, chosen_threshold = remaining, t, thresholds[cut]
    return chosen, chosen_threshold


@kernel
def grow_tree(
    pixels: U8,
    places: I64,
    labels: F32,
    pool: I32,
    depth: int,
    tries: int,
    cuts: int,
    gain: float,
    rng: np.random.Generator,
) -> tuple[I32, F32]:
    """Grows a tree on the samples at `places` (S, in random order) with soft `labels` (SxL).

    Each node tries `tries` tests from `pool` at `cuts` thresholds each, and splits if that gains `gain` nats a sample.
    Returns the tests ((2**depth - 1)x5) and each leaf's normalised sum of labels ((2**depth)xL).
    """
    inner = 2**depth - 1
    tests = np.zeros((inner, 5), np.int32)
    tests[:, 4] = _NO_SPLIT
    order = np.arange(len(places))
    bounds = np.zeros((2 * inner + 1, 2), np.int64)  # each node's stretch of `order`
    bounds[0, 1] = len(places)
    settled = np.zeros(2 * inner + 1, np.bool_)
    for node in range(inner):
        start, stop = bounds[node]
        members, middle = order[start:stop], stop
        if not settled[node] and len(members) >= 8:
            offset = int(rng.random() * (len(pool) - tries + 1))
            tried, sampled = pool[offset : offset + tries], members[:_MOST_SPLIT_SAMPLES]
            row, threshold = best_test(pixels, places[sampled], labels[sampled], tried, cuts, gain, rng)
            if row >= 0:
                first, second, sign, absolute = tried[row, 0], tried[row, 1], tried[row, 2], tried[row, 3]
                greater = np.empty(len(members), np.bool_)
                for i in range(len(members)):
                    greater[i] = _respond(pixels, places[members[i]], first, second, sign, absolute) > threshold
                middle = stop - greater.sum()
                order[start:stop] = np.concatenate((members[~greater], members[greater]))
                tests[node, :4], tests[node, 4] = tried[row], threshold
        settled[2 * node + 1] = middle == stop
        bounds[2 * node + 1], bounds[2 * node + 2] = (start, middle), (middle, stop)
    leaves = np.full((inner + 1, labels.shape[1]), 1e-9, np.float32)
    for leaf in range(inner + 1):
        for member in order[bounds[inner + leaf, 0] : bounds[inner + leaf, 1]]:
            for label in range(labels.shape[1]):
                leaves[leaf, label] += labels[member, label]
        leaves[leaf] /= leaves[leaf].sum()
    return tests, leaves


@kernel
def predict(pixels: U8, places: I64, tests: I32, leaves: F32) -> F32:
    """The mean leaf (HxWxL) of the trees `tests` (TxNx5) and `leaves` (Tx(N+1)xL), at `places` (HxW)."""
    (height, width), (trees, inner, _), classes = places.shape, tests.shape, leaves.shape[2]
    mean = np.zeros((height, width, classes), np.float32)
    nodes = np.empty(width, np.uint32)
    for tree in range(trees):
        test, shares = tests[tree], leaves[tree] / np.float32(trees)
        for y in range(height):
            nodes[:] = 0
            while nodes[0] < inner:  # a row descends in lockstep, so that its loads overlap
                for x in range(width):
                    n = nodes[x]
                    response = _respond(pixels, places[y, x], test[n, 0], test[n, 1], test[n, 2], test[n, 3])
                    nodes[x] = 2 * n + 1 + (response > test[n, 4])
            for x in range(width):
                leaf = np.uint32(nodes[x] - inner)
                for label in range(classes):
                    mean[y, x, label] += shares[leaf, label]
    return mean
