"""An occupancy grid that stays put while the camera moves over it.

Lengths are in cells, and times in milliseconds. A `pose` is the camera's column and row on the grid, and the cosine and
sine of its heading. A cell's low byte is a value, as `cells` describes. The rest is its expiry: the time at which it
becomes unknown unless it is seen again.
A MOVER is an obstacle that is soon forgotten. So is any obstacle until it has been seen twice. A still thing that is
CUT by the picture's edge can only be placed roughly, and becomes a MOVER that lasts a little longer.
"""

import math

import numpy as np

from skyground.arrays import F32, F64, I32, U8, U32, Bool
from skyground.kernels.geometry.cells import BLOCKED_GROUND, LOST, OBSTACLE, UNSEEN
from skyground.kernels.jit import kernel

MOVER, CUT, DOUBTED = OBSTACLE + 1, OBSTACLE + 2, LOST - 1  # these never leave the grid
Pose = tuple[float, float, float, float]

# For which these are kept: an obstacle, free ground, a cut thing and a glimpse.
LONGEST_MS, _FREE_MS, _CUT_MS, _LEAST_MS = 30_000, 10_000, 2000, 500
# Seconds of memory for each second in view. So a glimpse fades soon, and all that is seen through clears in 0.2 s.
_GAINED, _LOST_TO_FREE, _LOST_TO_DOUBT = 100, 150, 33
_DEPTH = 4  # cells that are blocked, from an obstacle's near side
_NEAREST_SHARE = 0.6  # of its estimated range, that a thing whose foot is out of view may really have


@kernel
def _remembered(grid: I32, now: int, pose: Pose, bearing: float, reach: float) -> bool:
    """Whether a still obstacle is known on a bearing, within `reach`."""
    (x, y, cos, sin), ahead, left = pose, math.cos(bearing), math.sin(bearing)
    for at in range(int(min(reach, len(grid) // 3))):
        cell = grid[int(y + at * (ahead * sin + left * cos)), int(x + at * (ahead * cos - left * sin))]
        if BLOCKED_GROUND <= cell & 255 <= OBSTACLE and cell >> 8 > now:
            return True
    return False


@kernel
def stretches(
    grid: I32, now: int, pose: Pose, bearings: F32, lengths: F64, far: float, dark: Bool, moving: Bool
) -> F64:
    """Bx4: each bearing is free from the first to the second, has the fourth there, and is doubted from the third on.

    lengths: 3xB, a scan's ranges, and the distances to the first ground in view and to the nearest thing
    """
    found = np.empty((len(bearings), 4))
    for index, (metres, start, thing) in enumerate(lengths.T):
        hit = (MOVER if moving[index] else OBSTACLE) if math.isfinite(metres) and not dark[index] else UNSEEN
        end = far if metres == math.inf else metres if metres > 0 else 0.0
        doubt = math.inf if metres == math.inf else max(end, start)
        # What the picture's edge cuts was usually seen a moment ago. If not, it may be anywhere nearer.
        if metres == -math.inf and (moving[index] or not _remembered(grid, now, pose, bearings[index], start + _DEPTH)):
            near = thing < 1.5 * start  # one further off is not what is cut
            hit, end = CUT if near and not moving[index] else MOVER, min(thing, start)
            doubt = _NEAREST_SHARE * end if near else 0.0
        found[index] = start, end, doubt, float(hit)
    return found


@kernel
def sweep(stretches: F64, pixels: U32, steps: U32, segments: U32, values: U8, spacing: float) -> U8:
    """What one frame says, by bearing and range, and then a last row that says nothing.

    `pixels[bearing, steps[range]]` is the place in `segments` that shows a cell, and `values` are the segments'.
    Bearings are `spacing` radians apart.
    """
    count = len(steps)
    polar = np.full((len(stretches) + 1, count), UNSEEN, np.uint8)
    for bearing, (start, end, doubt, hit) in enumerate(stretches):
        ray, line, value = pixels[bearing], polar[bearing], np.uint8(UNSEEN)
        line[int(min(doubt, count)) :] = DOUBTED
        for at in range(int(min(start + 1, count)), count):
            seen = values[segments[ray[steps[at]]]]
            if at + 1 <= end:
                line[at] = value = seen if seen < BLOCKED_GROUND else value
            elif hit == OBSTACLE and BLOCKED_GROUND <= seen < OBSTACLE:
                line[at] = seen
            elif at > end + _DEPTH:
                break
    for bearing, (_, end, _, hit) in enumerate(stretches):
        if hit != UNSEEN and end < count:
            first = int(end)
            aside = int(0.8 / (spacing * (first + 1)))  # or a thin pole could fall between two cells
            for line in polar[:-1][max(bearing - aside, 0) : bearing + aside + 1]:
                for at in range(first, min(first + _DEPTH, count)):
                    line[at] = line[at] if BLOCKED_GROUND <= line[at] < OBSTACLE else hit
    return polar


@kernel
def _update(cells: I32, said: U8, now: int, elapsed: int) -> None:
    """Every step stays in 32 bits, so that it compiles to vector code."""
    least = np.int32(max(_LEAST_MS, 3 * elapsed // 2))  # to last until a slow camera's next frame
    for at in range(len(cells)):
        value, old, kept = np.int32(said[at]), cells[at] & 255, np.int32((cells[at] >> 8) - now)
        blocked = (old >= BLOCKED_GROUND) & (old <= MOVER) & (kept > 0)
        if value >= DOUBTED:
            lost = np.int32(_LOST_TO_DOUBT * elapsed) if (value == DOUBTED) & (not blocked) else np.int32(0)
            value, kept = np.int32(old), max(np.int32(kept - lost), np.int32(0))
        elif (value >= MOVER) | ((value == OBSTACLE) & (not blocked)):
            brief = max(least, np.int32(_CUT_MS)) if value == CUT else least
            value, kept = (np.int32(old), kept) if blocked & (kept > brief) else (np.int32(MOVER), brief)
        elif value >= BLOCKED_GROUND:
            kept = min(max(np.int32(kept + _GAINED * elapsed), least), np.int32(LONGEST_MS)) if blocked else least
        elif blocked & (kept > np.int32(_LOST_TO_FREE * elapsed)):
            value, kept = np.int32(old), np.int32(kept - _LOST_TO_FREE * elapsed)
        else:
            kept = np.int32(_FREE_MS)
        cells[at] = (now + kept) << 8 | value


@kernel
def fuse(grid: I32, now: int, elapsed: int, pose: Pose, polar: U8, places: U32, behind: int, widest: float) -> None:
    """Adds a `sweep`, whose bearings are at most `widest` from ahead. `places` is a map around the camera, with each
    cell's place in `polar`."""
    (x, y, cos, sin), (height, width) = pose, places.shape
    flat, lookup = polar.reshape(-1), places.reshape(-1)
    indices, said = np.empty(len(grid), np.uint32), np.empty(len(grid), np.uint8)
    # The view is a wedge. With a very wide lens, it is taken to be everything.
    forward, sideways = (math.sin(widest), math.cos(widest)) if widest < math.pi / 2 else (0.0, 0.0)
    for row in range(len(grid)):
        # Of this row's first cell on that map, and then the columns that lie within it and within the view.
        ahead, left = (0.5 - x) * cos + (row + 0.5 - y) * sin, (row + 0.5 - y) * cos - (0.5 - x) * sin
        first, last = 0.0, float(len(grid))
        for start, step, extent in (
            (ahead + behind, cos, float(width)),
            (left + height / 2, -sin, float(height)),
            (forward * ahead - sideways * left + 2, forward * cos + sideways * sin, math.inf),
            (forward * ahead + sideways * left + 2, forward * cos - sideways * sin, math.inf),
        ):
            step = step if abs(step) > 1e-9 else 1e-9
            low, high = (0.01 - start) / step, (extent - 0.01 - start) / step
            first, last = max(first, min(low, high)), min(last, max(low, high))
        begin = math.ceil(min(first, len(grid)))
        count = max(math.ceil(max(last, 0)) - begin, 0)
        _line(indices[:count], ahead + behind + begin * cos, left + height / 2 - begin * sin, cos, -sin, width)
        for at in range(count):
            said[at] = flat[lookup[indices[at]]]
        _update(grid[row, begin : begin + count], said, now, elapsed)


@kernel
def _line(indices: U32, x: float, y: float, dx: float, dy: float, width: int) -> None:
    """Sets the flat `indices` of evenly spaced points."""
    for at in range(len(indices)):
        along = np.float32(np.int32(at))
        row, column = np.float32(y) + along * np.float32(dy), np.float32(x) + along * np.float32(dx)
        indices[at] = np.int32(row) * np.int32(width) + np.int32(column)


@kernel
def around(grid: I32, now: int, pose: Pose, height: int, width: int, behind: int) -> U8:
    """The map around the camera, turned to its heading."""
    (x, y, cos, sin), flat = pose, grid.reshape(-1)
    cells, indices, read = np.empty((height, width), np.uint8), np.empty(width, np.uint32), np.empty(width, np.int32)
    for row in range(height):
        ahead, left, line = 0.5 - behind, row + 0.5 - height / 2, cells[row]
        _line(indices, x + ahead * cos - left * sin, y + ahead * sin + left * cos, cos, sin, len(grid))
        for at in range(width):
            read[at] = flat[indices[at]]
        for at in range(width):
            value = np.uint8(read[at])
            expired = LOST if (value >= BLOCKED_GROUND) & (value <= OBSTACLE) else UNSEEN
            line[at] = min(value, np.uint8(OBSTACLE)) if np.int32(read[at] >> 8) > np.int32(now) else expired
    return cells
