"""An occupancy grid that stays put while the camera moves over it.

Lengths are in cells. A `pose` is the camera's column and row on the grid, and the cosine and sine of its heading. Each
cell has a value, as `cells` describes, and an expiry: the time at which it becomes unknown unless it is seen again.
A MOVER is an obstacle that is soon forgotten. So is any obstacle until it has been seen twice.
"""

import math

import numpy as np

from skyground.arrays import F32, F64, I32, I64, U8, U32, Bool
from skyground.kernels.geometry.cells import BLOCKED_GROUND, LOST, OBSTACLE, UNSEEN
from skyground.kernels.jit import kernel

MOVER, DOUBTED = OBSTACLE + 1, LOST - 1  # these never leave the grid
Pose = tuple[float, float, float, float]

_DEPTH = 4  # cells that are blocked, from an obstacle's near side
_FREE_SECONDS, _OBSTACLE_SECONDS, _LEAST_SECONDS = 10.0, 30.0, 0.5
# Seconds of memory for each second in view. So a glimpse fades soon, and all that is seen through clears in 0.2 s.
_GAINED, _LOST_TO_FREE, _LOST_TO_DOUBT = 100.0, 150.0, 33.0


@kernel
def sweep(
    starts: F64, ends: F64, doubts: F64, hits: U8, pixels: U32, steps: I64, segments: U32, values: U8, spacing: float
) -> U8:
    """What one frame says, by bearing and range.

    Each bearing is free from `starts` to `ends`, has its value in `hits` there, and is doubted from `doubts` on.
    `pixels[bearing, steps[range]]` is the place in `segments` that shows a cell, and `values` are the segments'.
    Bearings are `spacing` radians apart.
    """
    count = len(steps)
    polar = np.full((len(starts), count), UNSEEN, np.uint8)
    for bearing in range(len(starts)):
        ray, line, value = pixels[bearing], polar[bearing], np.uint8(UNSEEN)
        line[int(min(doubts[bearing], count)) :] = DOUBTED
        for at in range(int(min(starts[bearing] + 1, count)), count):
            seen = values[segments[ray[np.uint64(steps[at])]]]
            if at + 1 <= ends[bearing]:
                line[at] = value = seen if seen < BLOCKED_GROUND else value
            elif hits[bearing] == OBSTACLE and BLOCKED_GROUND <= seen < OBSTACLE:
                line[at] = seen
            elif at > ends[bearing] + _DEPTH:
                break
    for bearing in range(len(starts)):
        if hits[bearing] != UNSEEN and ends[bearing] < count:
            first = int(ends[bearing])
            aside = int(0.8 / (spacing * (first + 1)))  # or a thin pole could fall between two cells
            for line in polar[max(bearing - aside, 0) : bearing + aside + 1]:
                for at in range(first, min(first + _DEPTH, count)):
                    line[at] = line[at] if BLOCKED_GROUND <= line[at] < OBSTACLE else hits[bearing]
    return polar


@kernel
def remembered(grid: U8, expiries: F32, now: float, pose: Pose, bearings: F32, reaches: F64) -> Bool:
    """Whether a still obstacle is known on each bearing, within its reach."""
    x, y, cos, sin = pose
    found = np.zeros(len(bearings), np.bool_)
    for index in range(len(bearings)):
        ahead, left = math.cos(bearings[index]), math.sin(bearings[index])
        for at in range(int(min(reaches[index], len(grid) // 3))):
            row, column = int(y + at * (ahead * sin + left * cos)), int(x + at * (ahead * cos - left * sin))
            found[index] |= BLOCKED_GROUND <= grid[row, column] <= OBSTACLE and expiries[row, column] > now
    return found


@kernel
def fuse(grid: U8, expiries: F32, now: float, seconds: float, pose: Pose, polar: U8, places: I32, behind: int) -> None:
    """Adds a `sweep`. `places` is a map around the camera, with each cell's place in `polar`, or -1."""
    x, y, cos, sin = pose
    (height, width), said = places.shape, polar.reshape(-1)
    least = max(_LEAST_SECONDS, 1.5 * seconds)  # to last until a slow camera's next frame
    for row in range(len(grid)):
        # Of this row's first cell on that map, and then the columns that lie within it.
        ahead = (0.5 - x) * cos + (row + 0.5 - y) * sin + behind
        left = (row + 0.5 - y) * cos - (0.5 - x) * sin + height / 2
        first, last = 0.0, float(len(grid))
        for start, step, extent in (ahead, cos, width), (left, -sin, height):
            step = step if abs(step) > 1e-9 else 1e-9
            low, high = (0.01 - start) / step, (extent - 0.01 - start) / step
            first, last = max(first, min(low, high)), min(last, max(low, high))
        for column in range(math.ceil(min(first, len(grid))), math.ceil(max(last, 0))):
            place = places[np.uint32(left - column * sin), np.uint32(ahead + column * cos)]
            if place < 0 or said[place] == UNSEEN:
                continue
            value, old, kept = said[place], grid[row, column], expiries[row, column] - now
            blocked = BLOCKED_GROUND <= old <= MOVER and kept > 0
            if value == DOUBTED:
                value, kept = old, kept - _LOST_TO_DOUBT * seconds * (not blocked)
            elif value == MOVER or (value == OBSTACLE and not blocked):
                value, kept = (old, kept) if blocked and kept > least else (MOVER, least)
            elif value >= BLOCKED_GROUND:
                kept = min(max((kept + _GAINED * seconds) * blocked, least), _OBSTACLE_SECONDS)
            elif blocked and kept > _LOST_TO_FREE * seconds:
                value, kept = old, kept - _LOST_TO_FREE * seconds
            else:
                kept = _FREE_SECONDS
            grid[row, column], expiries[row, column] = value, now + kept


@kernel
def around(grid: U8, expiries: F32, now: float, pose: Pose, height: int, width: int, behind: int) -> U8:
    """The map around the camera, turned to its heading."""
    x, y, cos, sin = pose
    values, times, side = grid.reshape(-1), expiries.reshape(-1), np.uint32(len(grid))
    cells, places = np.empty((height, width), np.uint8), np.empty(width, np.uint32)
    across, up, moment = np.float32(cos), np.float32(sin), np.float32(now)
    for row in range(height):
        ahead, left = 0.5 - behind, row + 0.5 - height / 2
        east, north = np.float32(x + ahead * cos - left * sin), np.float32(y + ahead * sin + left * cos)
        for column in range(width):
            along = np.float32(np.int32(column))
            places[column] = np.int32(north + along * up) * side + np.int32(east + along * across)
        for column in range(width):
            value = values[places[column]]
            if value != UNSEEN and times[places[column]] > moment:
                cells[row, column] = min(value, OBSTACLE)
            else:
                cells[row, column] = LOST if BLOCKED_GROUND <= value <= OBSTACLE else UNSEEN
    return cells


@kernel
def correlate_rows(now: F32, before: F32, least: int, most: int) -> F64:
    """2xS, for each shift from `least` to `most`: the sum of now[row] * before[row + shift], and of its squares."""
    height, width = now.shape
    found = np.zeros((2, most - least + 1))
    for shift in range(least, most + 1):
        sums, squares = np.zeros(width, np.float32), np.zeros(width, np.float32)
        for row in range(max(-shift, 0), min(height - shift, height)):
            first, second = now[row], before[row + shift]
            for column in range(width):
                product = first[column] * second[column]
                sums[column] += product
                squares[column] += product * product
        found[0, shift - least], found[1, shift - least] = sums.sum(), squares.sum()
    return found
