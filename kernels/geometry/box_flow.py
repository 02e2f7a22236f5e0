"""Boxes and the pixels under them: following a box along the flow, and finding the boxes of segments."""

import numpy as np

from skyground.arrays import F32, I32
from skyground.kernels.jit import kernel

_SIDE = 6  # sample points each way
_INNER = 0.7  # of a box's sides; nearer its edge, the flow is partly the background's
_LEAST_POINTS = 5


@kernel
def follow_boxes(boxes: F32, flow: F32) -> tuple[F32, F32]:
    """Where Nx4 `boxes` of an earlier frame are now, and the share of each that no nearer box hides.

    `flow` leads back to that frame, at half the boxes' scale. As in Median Flow (Kalal and others, 2010), a box moves
    and grows by medians over its points. One with too few in view stays where it is, and its share is 0.
    """
    moved, in_view = boxes.copy(), np.zeros(len(boxes), np.float32)
    offsets, shifts = np.empty((2, _SIDE**2), np.float32), np.empty((2, _SIDE**2), np.float32)
    for box in range(len(boxes)):
        left, top, right, bottom = boxes[box]
        x, y, count = (left + right) / 2, (top + bottom) / 2, 0
        for point in range(_SIDE**2):
            across = _INNER * (right - left) * ((point % _SIDE + 0.5) / _SIDE - 0.5)
            down = _INNER * (bottom - top) * ((point // _SIDE + 0.5) / _SIDE - 0.5)
            hidden = not (0 <= x + across < 2 * flow.shape[1] and 0 <= y + down < 2 * len(flow))
            for other in boxes:
                hidden |= other[0] < x + across < other[2] and other[1] < y + down and bottom < other[3]
            if not hidden:
                offsets[0, count], offsets[1, count] = across, down
                count += 1
        if count < _LEAST_POINTS:
            continue
        u = v = 0.0
        for _ in range(2):  # the flow is known where a point has gone, which the first round finds
            for point in range(count):
                column = min(max(int((x + offsets[0, point] + u) / 2), 0), flow.shape[1] - 1)
                row = min(max(int((y + offsets[1, point] + v) / 2), 0), len(flow) - 1)
                shifts[0, point], shifts[1, point] = -2 * flow[row, column, 0], -2 * flow[row, column, 1]
            u, v = _median(shifts[0, :count]), _median(shifts[1, :count])
        rates = np.empty(count // 2, np.float32)
        for point in range(len(rates)):
            opposite = count - 1 - point
            dx, dy = offsets[0, point] - offsets[0, opposite], offsets[1, point] - offsets[1, opposite]
            du, dv = shifts[0, point] - shifts[0, opposite], shifts[1, point] - shifts[1, opposite]
            rates[point] = (dx * du + dy * dv) / (dx * dx + dy * dy + 4)
        growth = min(max(_median(rates), -0.3), 0.3) / 2
        wider, taller = growth * (right - left), growth * (bottom - top)
        moved[box, 0], moved[box, 2] = left + u - wider, right + u + wider
        moved[box, 1], moved[box, 3] = top + v - taller, bottom + v + taller
        in_view[box] = count / _SIDE**2
    return moved, in_view


@kernel
def _median(values: F32) -> float:
    """numba's own takes seconds to compile."""
    values = values.copy()
    for done in range(1, len(values)):
        while done and values[done - 1] > values[done]:
            values[done - 1], values[done] = values[done], values[done - 1]
            done -= 1
    return float(values[len(values) // 2] + values[(len(values) - 1) // 2]) / 2


@kernel
def bounding_boxes(ends: I32, groups: I32, count: int, width: int) -> F32:
    """The box of each of `count` groups, in a map given as runs. -1 is no group."""
    boxes = np.zeros((count, 4), np.float32)
    y = start = 0
    for run in range(len(ends)):
        group, stop = groups[run], ends[run] - y * width
        if group >= 0:
            if not boxes[group, 3]:
                boxes[group, 0], boxes[group, 1] = start, y
            boxes[group, 0], boxes[group, 2] = min(boxes[group, 0], start), max(boxes[group, 2], stop)
            boxes[group, 3] = y + 1
        y, start = (y + 1, 0) if stop == width else (y, stop)
    return boxes
