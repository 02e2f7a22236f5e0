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
        for row in range(rows):
            along_x, along_y = np.zeros(width, np.float32), np.zeros(width, np.float32)
            for y in range(row * side, (row + 1) * side):
                line, middle = plane[y], min(max(y, 1), height - 2)
                _add_squared_bends(along_x[1:-1], line[:-2], line[1:-1], line[2:])
                _add_squared_bends(along_y, plane[middle - 1], plane[middle], plane[middle + 1])
            along_x[0], along_x[-1] = along_x[1], along_x[-2]
            scale = np.float32(1 / (6 * side * side))
            for column in range(columns):
                sum_x = sum_y = np.float32(0)
                for x in range(column * side, (column + 1) * side):
                    sum_x, sum_y = sum_x + along_x[np.uint32(x)], sum_y + along_y[np.uint32(x)]
                energies[octave, 0, row, column], energies[octave, 1, row, column] = scale * sum_x, scale * sum_y
    return energies, plane


@kernel
def _add_squared_bends(sums: F32, before: F32, at: F32, after: F32) -> None:
    for x in range(len(sums)):
        bend = before[x] + after[x] - at[x] - at[x]
        sums[x] += bend * bend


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
    """1 in each cell that lies in some window, wholly inside the grid, whose `costs` sum to zero or less."""
    rows, columns = costs.shape
    sums = np.zeros((rows + 1, columns + 1), np.float64)
    for y in range(rows):
        running = 0.0
        for x in range(columns):
            running += costs[y, x]
            sums[y + 1, x + 1] = sums[y, x + 1] + running
    covered = np.zeros((rows, columns), np.uint8)
    bottoms = np.zeros(columns, np.int32)  # in each column, the row at which the windows found so far end
    for y in range(rows):
        right = 0
        for x in range(columns):
            fits = y + height <= rows and x + width <= columns
            if fits and sums[y + height, x + width] + sums[y, x] <= sums[y + height, x] + sums[y, x + width]:
                right = x + width
            if x < right:
                bottoms[x] = y + height
            covered[y, x] = y < bottoms[x]
    return covered
