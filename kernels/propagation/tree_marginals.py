"""Sum-product on a forest whose nodes are the patches of successive frames.

Each of a frame's N patches has one parent in the frame before. The link's potential, for parent class m and child
class l, is `trust * table[m, l] + (1 - trust) / L`. Arrays are class-major, and the loops run along one row of
patches, so that they vectorise and stay in the first-level cache.
"""

import numpy as np

from skyground.arrays import F32, F64, I32
from skyground.kernels.jit import inline, kernel

# A product of this many messages, each at least 1e-6, is still a normal float64. Larger families are summed as logs.
_MOST_FACTORS = 40
_LEAST_LOG = -600.0
_LEAST_BELIEF = 1e-20  # keeps float32 arithmetic clear of slow subnormal numbers


@inline
def _cross_links(table: F32, source: F32, first: int, mass: F32, trust: F32, out: F32) -> None:
    """`out[a] = sum over b of potential[a, b] * source[b]` for the row at `first`; `mass` is the sum of `source`."""
    classes, width = out.shape
    share = np.float32(1 / classes)
    for a in range(classes):
        # Measured from an entry off the diagonal, the paper's own tables have a single term in each row.
        base, target = table[a, a - 1], out[a]
        for x in range(width):
            target[x] = (share + trust[x] * (base - share)) * mass[x]
        for b in range(classes):
            weight = table[a, b] - base
            if weight != 0:
                row = source[b, first : first + width]
                for x in range(width):
                    target[x] += weight * trust[x] * row[x]


@kernel
def collect(beliefs: F32, parents: I32, trust: F32, table: F32, inbox: F64) -> None:
    """Fills `inbox` (LxN) with the product of the messages that each parent gets from its children's `beliefs`."""
    classes, (height, width) = len(beliefs), parents.shape
    children = np.zeros(height * width, np.int32)
    for node in parents.ravel():
        children[node] += 1
    crowded = np.flatnonzero(children > _MOST_FACTORS)
    inbox[:] = 1
    messages, ones = np.empty((classes, width), np.float32), np.ones(width, np.float32)
    for y in range(height):
        _cross_links(table, beliefs, y * width, ones, trust[y], messages)
        for x in range(width):
            parent = np.uint32(parents[y, x])
            if children[parent] > _MOST_FACTORS:
                for label in range(classes):
                    inbox[label, parent] += np.log(messages[label, x])
            else:
                for label in range(classes):
                    inbox[label, parent] *= messages[label, x]
    for crowd in crowded:
        largest = inbox[:, crowd].max()
        for label in range(classes):
            inbox[label, crowd] = np.exp(max(inbox[label, crowd] - largest, _LEAST_LOG))


@kernel
def believe(inbox: F64, evidence: F32, top: int, left: int, width: int, beliefs: F32) -> None:
    """`beliefs` (LxN): each node's inbox times the `evidence` (LxHxW) at pixel (top, left) of its patch, normalised."""
    classes, nodes = beliefs.shape
    scale = np.empty(width, np.float64)
    for y in range(nodes // width):
        first, last = y * width, (y + 1) * width
        scale[:] = 0
        for label in range(classes):
            support, seen = inbox[label, first:last], evidence[label, top + y, left : left + width]
            for x in range(width):
                scale[x] += support[x] * seen[x]
        for x in range(width):
            scale[x] = 1 / scale[x]
        for label in range(classes):
            support, seen = inbox[label, first:last], evidence[label, top + y, left : left + width]
            target = beliefs[label, first:last]
            for x in range(width):
                target[x] = max(support[x] * seen[x] * scale[x], _LEAST_BELIEF)


@kernel
def distribute(above: F32, parents: I32, trust: F32, table: F32, beliefs: F32, pairs: F64) -> None:
    """Turns a frame's `beliefs` (LxN) into marginals in place, given the marginals of the frame `above`.

    Unless it is empty, `pairs` (LxLxW) gains the trust-weighted pairwise marginals of parent and child, by column.
    """
    classes, (height, width) = len(beliefs), parents.shape
    transposed, share = np.ascontiguousarray(table.T), np.float32(1 / classes)
    cavity, messages = np.empty((classes, width), np.float32), np.empty((classes, width), np.float32)
    ones, mass = np.ones(width, np.float32), np.empty(width, np.float32)
    for y in range(height):
        first, last, row, weight = y * width, (y + 1) * width, parents[y], trust[y]
        _cross_links(table, beliefs, first, ones, weight, messages)
        mass[:] = 0
        for label in range(classes):
            source, target, sent = above[label], cavity[label], messages[label]
            for x in range(width):
                target[x] = source[np.uint32(row[x])]
            for x in range(width):
                target[x] /= sent[x]  # what the parent would believe without this child
                mass[x] += target[x]
        for a in range(len(pairs)):
            for b in range(classes):
                total, lean, left, right = pairs[a, b], table[a, b] - share, cavity[a], beliefs[b, first:last]
                for x in range(width):
                    total[x] += weight[x] * left[x] * (weight[x] * lean + share) * right[x]
        _cross_links(transposed, cavity, 0, mass, weight, messages)
        for label in range(classes):
            target, received = beliefs[label, first:last], messages[label]
            for x in range(width):
                target[x] = max(target[x] * received[x], np.float32(_LEAST_BELIEF))
