"""How much detail each cell of a grey picture holds, octave by octave."""

import numpy as np

from skyground.arrays import F32, U8
from skyground.kernels.jit import kernel

CELL, OCTAVES = 8, 4  # the last octave has one point a cell


@kernel
def cell_energies(grey: U8) -> tuple[F32, F32]:
    """Octaves x 2 x rows x columns of mean squared second differences, along x and along y; and each cell's level.

    White noise of variance v gives v in the first octave, and a quarter as much in each next one. The picture's sides
    are multiples of `CELL`, and at least three cells. A point on the border takes its neighbour's difference.
    """
    rows, columns = grey.shape[0] // CELL, grey.shape[1] // CELL
    energies = np.empty((OCTAVES, 2, rows, columns), np.float32)
    plane = grey.astype(np.float32)
    for octave in range(OCTAVES):
        if octave:
            plane = _halved(plane)
        side, (height, width) = CELL >> octave, plane.shape
        sums = np.zeros((2, rows, width), np.float32)  # down each cell
        for y in range(height):
            row, middle = y // side, min(max(y, 1), height - 2)
            for x in range(width - 2):
                at = plane[y, x + 1]
                sums[0, row, x + 1] += (plane[y, x] + plane[y, x + 2] - at - at) ** 2
            for x in range(width):
                at = plane[middle, x]
                sums[1, row, x] += (plane[middle - 1, x] + plane[middle + 1, x] - at - at) ** 2
        for row in range(rows):
            sums[0, row, 0], sums[0, row, -1] = sums[0, row, 1], sums[0, row, -2]
        flat = sums.reshape(-1)
        while len(flat) > 2 * rows * columns:
            flat = _paired(flat)
        out = energies[octave].reshape(-1)
        for cell in range(len(out)):
            out[cell] = flat[cell] * np.float32(1 / (6 * side * side))
    return energies, plane


@kernel
def _paired(values: F32) -> F32:
    sums = np.empty(len(values) // 2, np.float32)
    for i in range(len(sums)):
        sums[i] = values[2 * i] + values[2 * i + 1]
    return sums


@kernel
def _halved(plane: F32) -> F32:
    half = np.empty((plane.shape[0] // 2, plane.shape[1] // 2), np.float32)
    for y in range(half.shape[0]):
        upper, lower, out = plane[2 * y], plane[2 * y + 1], half[y]
        for x in range(len(out)):
            out[x] = (upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1]) * np.float32(0.25)
    return half


@kernel
def covered_by_windows(costs: F32, height: int, width: int) -> U8:
    """1 in each cell of a window, wholly inside the grid, over which every layer of `costs` sums to zero or less."""
    layers, rows, columns = costs.shape
    covered = np.zeros((rows, columns), np.uint8)
    if height > rows or width > columns:
        return covered
    free = np.ones((rows - height + 1, columns - width + 1), np.bool_)  # by upper left corner
    sums = np.zeros((rows + 1, columns + 1), np.float64)
    for layer in range(layers):
        for y in range(rows):
            running, line, above, below = 0.0, costs[layer, y], sums[y, 1:], sums[y + 1, 1:]
            for x in range(columns):
                running += line[x]
                below[x] = above[x] + running
        for y in range(len(free)):
            out, top, bottom = free[y], sums[y], sums[y + height]
            top_right, bottom_right = top[width:], bottom[width:]
            for x in range(len(out)):
                out[x] &= bottom_right[x] + top[x] <= bottom[x] + top_right[x]
        if not free.any():
            return covered
    for y, x in np.argwhere(free):
        fresh = width - 1 if x and free[y, x - 1] else 0
        covered[y : y + height, x + fresh : x + width] = 1
    return covered
