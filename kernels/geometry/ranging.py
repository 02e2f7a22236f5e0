"""Casting a ray along each bearing to the first obstacle.

A ray is the line of pixels that lie in one bearing's upright plane, from the nearest ground upward. An angle is a
depression below the horizon, in radians. A nearness is its tangent: the camera's height over the range.
"""

import math

import numpy as np

from skyground.arrays import F32, F64, I32, U8, U32, Bool, Records
from skyground.kernels.jit import inline, kernel

CLEAR, BLOCKED, THING, UNKNOWN, BODY = range(5)  # what a segment is to a ray; a THING blocks, and may stand on legs
_STEEPEST = 1.55
_CLOSE_BY = 0.25  # at a greater angle a pixel is a few centimetres at most, and every other one is read
# Set on the night training clip: the Lab lightness of dark ground, and a share of the lit ground's.
_DARK, _FADED = 16, 0.5
_SAME_THING = 1.15  # the most by which a bearing's range may exceed that of the thing on it
_LATEST_START = 2.0  # a ray whose first ground is this many times farther than most rays' has missed too much


@inline
def _edge(lab: U8, ray: U32, first: int, at: int, last: int) -> float:
    """Where the colour changes most within two steps of `at`, in steps. A segment's edge is only good to a pixel."""
    total = moment = 0.0
    for step in range(max(at - 2, first + 1), min(at + 2, last)):
        change = 0.0
        for channel in range(3):
            change += (float(lab[ray[step], channel]) - float(lab[ray[step - 1], channel])) ** 2
        change += 200.0 * (step == at)  # with no edge to see, the segment's stands
        total += change
        moment += change * (step - 0.5)
    return moment / total if total else at - 0.5


@inline
def _end_of_light(lab: U8, ray: U32, first: int, at: int) -> int:
    """The step before `at` where the ground fades into the dark, as past the headlights; or else `at`."""
    brightest, middle = 0.0, at
    for step in range(first, at - 8, 2):  # of the pool of light; a lane marking or a glint is too short
        level = float(min(lab[ray[step], 0], lab[ray[step + 4], 0], lab[ray[step + 8], 0]))
        brightest, middle = max(level, brightest), step if level > brightest else middle
    for step in range(middle, at - 4, 2):  # a thing's own shadow is left to the thing
        if max(lab[ray[step], 0], lab[ray[step + 2], 0]) < min(_DARK, _FADED * brightest):
            return step
    return at


@kernel
def cast_rays(
    rays: U32, spans: I32, angles: F64, tilts: F64, segments: U32, roles: U8, lab: U8, dim: bool
) -> tuple[U8, I32, F64]:
    """What ended each ray; the segment of its first thing, or -1; and 4xW nearnesses: of its first ground, its end,
    that thing, and its last step.

    rays:  WxS indices into `segments` and `lab`, which are flattened
    spans:  Wx2, the first step that is in the picture and the one after the last
    angles: S, evenly spaced and falling, to which each ray's `tilts` is added

    What a ray lacks is NaN. One that is ended at its first step has the same first two. One that leaves the picture
    ends CLEAR. In a `dim` picture, one ends UNKNOWN where the light does.
    """
    ends, found = np.full(len(rays), BODY, np.uint8), np.full((4, len(rays)), np.nan)
    things, pace = np.full(len(rays), -1, np.int32), angles[0] - angles[1]
    close_by = int((angles[0] - _CLOSE_BY) / pace)
    for w in range(len(rays)):
        ray, first, last = rays[w], int(spans[w, 0]), int(spans[w, 1])
        found[3, w] = angles[max(last - 1, 0)]
        while first < last and roles[segments[ray[first]]] == BODY:
            first += 1
        if first == last:
            continue
        at, strides_end = first, min(last, close_by) - 2
        while at < strides_end and roles[segments[ray[np.uint64(at)]]] == CLEAR:
            at += 2
        at = max(at - 1, first)
        while at < last and roles[segments[ray[np.uint64(at)]]] == CLEAR:
            at += 1
        lit = _end_of_light(lab, ray, first, at) if dim else at
        ends[w], at = UNKNOWN if lit < at else roles[segments[ray[at]]] if at < last else CLEAR, lit
        found[0, w], found[1, w] = angles[first], angles[min(at, last - 1)]
        for step in range(at, last, 2):
            if roles[segments[ray[step]]] == THING:
                things[w], found[2, w] = segments[ray[step]], angles[step]
                break
        if first < at < last:
            found[1, w] = angles[0] - pace * _edge(lab, ray, first, at, last)
    for row in range(4):
        for w in range(len(rays)):
            angle = found[row, w] + tilts[w]
            found[row, w] = math.tan(_STEEPEST if angle > _STEEPEST else angle)
    return ends, things, found


@kernel
def close_gaps(nearness: F64, footed: Bool, things: F64, pace: float, span: float, clearance: float) -> F64:
    """Joins the feet of a thing by straight lines, under its body: a car's wheels, or a person's legs.

    nearness: W, of each ray's end; rays are `pace` radians apart
    footed:   W, whether a thing ended it
    things:   W, the nearness of the ground behind the lowest thing on it, or NaN
    `span`, the most between two feet, and `clearance`, the most under a body, are in camera heights.
    """
    closed = nearness.copy()
    for left in range(len(nearness)):
        if not footed[left] or nearness[left] <= 0:
            continue
        near, right, steepest = 1 / nearness[left], left, -np.inf
        for other in range(left + 1, len(nearness)):
            apart = (other - left) * pace * near
            if apart > span or not 1 - things[other] * near < clearance:
                break
            slope = (nearness[other] - nearness[left]) / (other - left)
            joins = footed[other] and nearness[other] > 0 and slope > steepest
            if joins and apart**2 + (1 / nearness[other] - near) ** 2 < span**2:
                right, steepest = other, slope
        for between in range(left + 1, right):
            line = nearness[left] + steepest * (between - left)
            if 1 - things[between] / line < clearance:
                closed[between] = max(closed[between], line)
    return closed


@kernel
def carry_overhangs(nearness: F64, footed: Bool, things: F64, pace: float, reach: float, clearance: float) -> F64:
    """Carries an outer foot's range up to `reach` aside, under a bumper that a low camera sees far beneath.

    The range must jump beside the foot, as it does not along a side that runs into the distance. See `close_gaps`.
    """
    carried = nearness.copy()
    for foot in range(len(nearness)):
        if not footed[foot] or nearness[foot] <= 0:
            continue
        steps = int(min(reach * nearness[foot], 0.5) / pace)
        for side in (-1, 1):
            beside = min(max(foot + side * max(steps // 5, 2), 0), len(nearness) - 1)
            if nearness[beside] < 0.8 * nearness[foot]:
                for other in range(foot + side, min(max(foot + side * (steps + 1), -1), len(nearness)), side):
                    if not 1 - things[other] / nearness[foot] < clearance:
                        break
                    carried[other] = max(carried[other], nearness[foot])
    return carried


@kernel
def to_ranges(ends: U8, found: F64, joined: F64, least: float, height: float, group: int) -> tuple[F32, float, float]:
    """A scan's ranges, each of `group` rays, and from where to where it sees. `joined` takes the place of their ends.

    It sees from where every ray that counts has begun, to the nearness `least` or as far as the middle half all reach.
    """
    first, count = found[0], len(ends)
    for w in range(count // 4, count - count // 4):
        least = max(least, found[3, w])
    ranges, in_view = np.full(count // group, np.nan, np.float32), first[first > least]
    if not len(in_view):
        return ranges, 0.0, height / least
    nearest, latest = in_view.max(), max(least, np.median(in_view) / _LATEST_START)
    for bearing in range(len(ranges)):
        metres, unseen = math.inf, False
        for w in range(bearing * group, (bearing + 1) * group):
            at_once = first[w] == found[1, w] and ends[w] != CLEAR
            cut_short = (ends[w] == CLEAR or ends[w] == BODY) and found[1, w] > least and joined[w] <= found[1, w]
            if cut_short or not first[w] > latest or (at_once and ends[w] == UNKNOWN):
                unseen = True
            elif at_once:
                metres = -math.inf
            elif joined[w] > least:  # ground that is clear up to something unknown ends there too
                metres = min(metres, height / min(joined[w], nearest))
        if metres < math.inf or not unseen:
            ranges[bearing] = metres
    return ranges, height / in_view[in_view > latest].min(), height / least


@kernel
def add_things(
    ranges: F32, first: float, spacing: float, fixes: Records, flags: Bool, margin: float, far: float
) -> tuple[F64, Bool]:
    """The range of the nearest thing on each bearing, or inf; and whether what ends the bearing moves.

    flags: Nx2, whether a thing also cuts the `ranges` short, and whether it moves
    Bearings start at `first`, and are `spacing` apart.
    """
    nearest, moving = np.full(len(ranges), np.inf), np.zeros(len(ranges), np.bool_)
    for index, (blocks, moves) in enumerate(flags):
        metres, right, left = margin * fixes[index]["metres"], fixes[index]["right"], fixes[index]["left"]
        if metres < math.inf:
            for at in range(
                max(round((right - first) / spacing), 0), min(round((left - first) / spacing) + 1, len(ranges))
            ):
                nearest[at] = min(nearest[at], metres)
                if blocks and metres < far and ranges[at] > _SAME_THING * metres:
                    ranges[at] = metres
                moving[at] |= moves and (ranges[at] == -math.inf or ranges[at] > metres / 2)
    return nearest, moving


@kernel
def starts_and_darkness(ends: U8, first: F64, ranges: F32, things: F64, height: float) -> tuple[F64, Bool]:
    """For each bearing: how far away its first ground is, and whether only something unknown gave it its range."""
    starts, dark = np.zeros(len(ranges)), ranges < 0.7 * things
    for ray in range(len(ends)):
        bearing = ray * len(ranges) // len(ends)
        starts[bearing] = max(starts[bearing], height / (first[ray] if first[ray] > 1e-9 else 1e-9))
        dark[bearing] &= ends[ray] == UNKNOWN or ends[ray] == CLEAR
    return starts, dark
