"""Grouping object segments into things.

Segments that agree in kind, track and motion form parts. Parts then join or stay apart by `_belong`.
"""

import math

import numpy as np

from skyground.arrays import F32, I32, Bool
from skyground.kernels.jit import inline, kernel
from skyground.kernels.segments.region_graph import find_root

# Columns of a table of parts, in working pixels and seconds. From U to CONFIDENCE they are means over the area.
LEFT, TOP, RIGHT, BOTTOM, AREA, U, V, MOVING, CONFIDENCE, KIND, TRACK = range(11)

_LEAST_HERITAGE = 0.2  # of a segment's area, for it to carry a track on
_SLIVER_PIXELS = 40
_LEAST_MOVER_PIXELS = 100  # the flow of a smaller part is too unsure to part it from the rest
_FRAGMENT_SHARE = 0.3  # of the larger part's area
_CONTRAST = 0.25  # in the probability of moving, that parts a mover from what it touches
_WIDEST_GAP = 0.25  # of the larger part's size, for what a pole or a branch cuts in two


@kernel
def inherit(owners: I32, new: I32, old: I32, areas: F32, new_areas: F32) -> I32:
    """Each new segment's track: that of the old segment with one which it overlaps most. -1 is none."""
    tracks, claims = np.full(len(new_areas), -1, np.int32), np.zeros(len(new_areas), np.float32)
    for overlap in range(len(new)):
        heir, area = new[overlap], areas[overlap]
        if owners[old[overlap]] >= 0 and area > max(claims[heir], _LEAST_HERITAGE * new_areas[heir]):
            tracks[heir], claims[heir] = owners[old[overlap]], area
    return tracks


@kernel
def measure(ends: I32, segments: I32, width: int, chosen: Bool, flow: F32, seconds: float) -> F32:
    """A table of parts, with the box, area and velocity of each `chosen` segment. `flow` is at half the size."""
    parts = np.zeros((len(chosen), TRACK + 1), np.float32)
    y = start = 0
    for run in range(len(ends)):
        segment, stop = np.uint32(segments[run]), ends[run] - y * width
        if chosen[segment]:
            if not parts[segment, AREA]:
                parts[segment, LEFT], parts[segment, TOP] = start, y
            parts[segment, LEFT], parts[segment, RIGHT] = (
                min(parts[segment, LEFT], start),
                max(parts[segment, RIGHT], stop),
            )
            parts[segment, BOTTOM] = y + 1
            parts[segment, AREA] += stop - start
            parts[segment, U] += (stop - start) * flow[y // 2, (start + stop) // 4, 0]
            parts[segment, V] += (stop - start) * flow[y // 2, (start + stop) // 4, 1]
        y, start = (y + 1, 0) if stop == width else (y, stop)
    for part in range(len(chosen)):
        if chosen[part]:
            for column in (U, V):
                parts[part, column] *= -2 / (seconds * parts[part, AREA])
    return parts


@inline
def _overlap(parts: F32, a: int, b: int, low: int, high: int) -> float:
    """Of two boxes along one axis. A gap is negative."""
    return float(min(parts[a, high], parts[b, high]) - max(parts[a, low], parts[b, low]))


@kernel
def _belong(parts: F32, large: int, small: int, settled: Bool, touching: bool) -> bool:
    size = math.sqrt(parts[large, AREA])
    across, down = _overlap(parts, large, small, LEFT, RIGHT), _overlap(parts, large, small, TOP, BOTTOM)
    if min(across, down) < -_WIDEST_GAP * size:
        return False
    u, v, other_u, other_v = parts[large, U], parts[large, V], parts[small, U], parts[small, V]
    slip = math.hypot(u - other_u, v - other_v)
    in_step = slip < 0.4 * (math.hypot(u, v) + size)
    contrast = abs(parts[large, MOVING] - parts[small, MOVING])  # NaN on a first frame
    parting = contrast > _CONTRAST and slip > 0.2 * (math.hypot(u, v) + math.sqrt(parts[small, AREA]))
    parting = parting and parts[small, AREA] >= _LEAST_MOVER_PIXELS
    move_as_one = in_step and min(parts[large, MOVING], parts[small, MOVING]) > 0.5
    track, other = int(parts[large, TRACK]), int(parts[small, TRACK])
    were_one = track == other >= 0
    were_two = track != other and min(track, other) >= 0 and settled[track] and settled[other]
    same_kind = parts[large, KIND] == parts[small, KIND]
    if not touching:
        return same_kind and not were_two and (move_as_one or (were_one and in_step and not parting))
    # A rider is over the middle of a bicycle, and neither is far the wider.
    widest = max(parts[large, RIGHT] - parts[large, LEFT], parts[small, RIGHT] - parts[small, LEFT])
    rise = parts[large, TOP] - parts[small, TOP]
    stacked = across > 0.4 * widest and rise * (parts[large, BOTTOM] - parts[small, BOTTOM]) > 0.04 * size * size
    if were_two:
        return move_as_one and (stacked or (same_kind and parts[small, AREA] < _FRAGMENT_SHARE * parts[large, AREA]))
    if parts[small, AREA] < _SLIVER_PIXELS:
        return True
    if not same_kind:
        return move_as_one or (were_one and stacked)
    return not parting


@kernel
def _join(parts: F32, parents: I32, large: int, small: int, settled: Bool) -> None:
    """The larger part keeps its kind; and its track, unless only the smaller has one, or one that is settled."""
    parents[small] = large
    parts[large, AREA] += parts[small, AREA]
    share = parts[small, AREA] / parts[large, AREA]
    for column in range(U, KIND):
        parts[large, column] += share * (parts[small, column] - parts[large, column])
    for low, high in ((LEFT, RIGHT), (TOP, BOTTOM)):
        parts[large, low] = min(parts[large, low], parts[small, low])
        parts[large, high] = max(parts[large, high], parts[small, high])
    track, other = int(parts[large, TRACK]), int(parts[small, TRACK])
    if other >= 0 and (track < 0 or (settled[other] and not settled[track])):
        parts[large, TRACK] = other


@inline
def _grade(moving: float) -> int:
    """Still, doubtful or sure. What a mover's flow spills onto is doubtful."""
    return int(moving > 0.5) + int(moving > 0.8)


@inline
def _by_area(parts: F32, parents: I32, a: int, b: int) -> tuple[int, int]:
    a, b = find_root(parents, a), find_root(parents, b)
    return (a, b) if parts[a, AREA] >= parts[b, AREA] else (b, a)


@kernel
def group(parts: F32, edges: I32, settled: Bool) -> tuple[I32, I32]:
    """Joins, in place, the parts that have an area. Returns each one's row in the end, and the rows that are left.

    `settled` tells which tracks have lasted long enough to stay apart when they touch.
    """
    parents = np.arange(len(parts), dtype=np.int32)
    for stage in range(2):
        for edge in range(len(edges)):
            if not (parts[edges[edge, 0], AREA] and parts[edges[edge, 1], AREA]):
                continue
            large, small = _by_area(parts, parents, edges[edge, 0], edges[edge, 1])
            if large == small:
                continue
            agree = parts[large, KIND] == parts[small, KIND] and parts[large, TRACK] == parts[small, TRACK]
            agree = agree and _grade(parts[large, MOVING]) == _grade(parts[small, MOVING])
            if _belong(parts, large, small, settled, True) if stage else agree:
                _join(parts, parents, large, small, settled)
    rows, count = np.empty_like(parents), 0
    for part in range(len(parts)):
        if parts[part, AREA] and parents[part] == part:
            rows[count], count = part, count + 1
    for first in range(count):
        for second in range(first):
            large, small = _by_area(parts, parents, rows[first], rows[second])
            if large != small and _belong(parts, large, small, settled, False):
                _join(parts, parents, large, small, settled)
    left = 0
    for part in range(len(parts)):
        parents[part] = find_root(parents, part)
        if parts[part, AREA] and parents[part] == part:
            rows[left], left = part, left + 1
    return parents, rows[:left]
