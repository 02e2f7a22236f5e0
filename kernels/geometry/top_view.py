"""Sliding one top view of the ground along another."""

import numpy as np

from skyground.arrays import F32, F64
from skyground.kernels.jit import kernel
from skyground.kernels.lanes import LANES, load, repeat, total


@kernel
def correlate_rows(now: F32, before: F32, least: int, most: int) -> F64:
    """2xS, for each shift from `least` to `most`: the sum of now[row] * before[row + shift], and of its squares.

    Their width is a multiple of 16.
    """
    width, first, second = now.shape[1], now.reshape(-1), before.reshape(-1)
    found = np.zeros((2, most - least + 1))
    for shift in range(least, most + 1):
        sums = squares = repeat(0.0)
        for at in range(max(-shift, 0) * width, min(len(before) - shift, len(now)) * width, 2 * LANES):
            left = load(first, at) * load(second, at + shift * width)
            right = load(first, at + LANES) * load(second, at + shift * width + LANES)
            sums, squares = sums + (left + right), squares + (left * left + right * right)
        found[0, shift - least], found[1, shift - least] = total(sums), total(squares)
    return found
