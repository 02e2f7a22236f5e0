"""Scoring boosted trees by leaf bitmasks.

A tree's leaves, at most 32, are numbered left to right. Every split that sends a row right rules out the leaves
on its left, and the row's leaf is the lowest one still standing. No step depends on another, so rows vectorise.
"""

import numpy as np

from skyground.arrays import F32, I32, U32, Bool
from skyground.kernels.jit import kernel

MAX_LEAVES = 32
_DE_BRUIJN = 0x077CB531  # times a single bit, its top five bits differ for each of the 32
_ROWS_AT_ONCE = 1024  # keeps the masks and the columns in use within the cache


def leaf_slot(leaf: int) -> int:
    """Where a leaf's value is kept in its tree's row of `leaf_values`."""
    return (_DE_BRUIJN << leaf) % 2**32 >> 27


@kernel
def score_trees(
    features: F32,  # columns x rows
    first_split: I32,  # trees + 1
    columns: I32,  # the next four have an entry a split
    thresholds: F32,  # a value above this goes right
    missing_right: Bool,
    left_leaves: U32,
    leaf_values: F32,  # trees x 32
    outputs: I32,  # the margin that each tree adds to
    margins: F32,  # outputs x rows, added to in place
) -> None:
    ruled_out = np.empty(_ROWS_AT_ONCE, np.uint32)
    for start in range(0, features.shape[1], _ROWS_AT_ONCE):
        rows = min(_ROWS_AT_ONCE, features.shape[1] - start)
        for tree in range(len(outputs)):
            for row in range(rows):
                ruled_out[row] = 0
            for split in range(first_split[tree], first_split[tree + 1]):
                column, threshold, leaves = np.uint64(columns[split]), thresholds[split], left_leaves[split]
                if missing_right[split]:
                    for row in range(rows):
                        ruled_out[row] |= (
                            np.uint32(0) if features[column, np.uint64(start + row)] <= threshold else leaves
                        )
                else:
                    for row in range(rows):
                        ruled_out[row] |= (
                            leaves if features[column, np.uint64(start + row)] > threshold else np.uint32(0)
                        )
            for row in range(rows):
                lowest_standing = np.uint32(~ruled_out[row] & np.uint32(ruled_out[row] + 1))
                ruled_out[row] = np.uint32(lowest_standing * np.uint32(_DE_BRUIJN)) >> np.uint32(27)
            output = np.uint64(outputs[tree])
            for row in range(rows):
                margins[output, np.uint64(start + row)] += leaf_values[tree, ruled_out[row]]
