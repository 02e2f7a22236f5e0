"""How each object segment's flow departs from what a static thing in its place would show.

Lengths are in picture sizes (the root of its area) from the middle, and velocities in picture sizes a second.
Segments are listed in an order that has the static scene first, and the objects last.
"""

import math

import numpy as np

from skyground.arrays import F32, I32, I64, U8, Bool
from skyground.kernels.geometry.ego_motion import Vector, fit_linear, fit_turn, outward, turned
from skyground.kernels.jit import inline, kernel
from skyground.kernels.segments.region_graph import find_root

# Rows of a table of samples. Each lag then has two more, for its velocity.
WEIGHT, X, Y, POINTS, TEXTURE, MISMATCH, CHANGE, VELOCITIES = range(8)
# Rows of a table of outlines: the lowest point under a segment, and the box of its whole object.
FOOT, LEFT, TOP, RIGHT, BOTTOM = range(5)

PLACE_CUES = (
    "texture", "mismatch", "mismatch_over_change", "whole_mismatch", "whole_mismatch_over_change", "size", "foot_drop",
    "height_over_drop", "offset_over_drop", "cut_off", "forwardness", "epipole_distance",
    "misfit_at_rest", "whole_misfit_at_rest",
)  # fmt: skip
_SCENE_CUES = ("speed", "unevenness", "epipolar_noise", "parallax", "ground_noise", "ground_slope")
_OWN_CUES = (
    "speed", "off_scene", "off_nearby", "across", "along", "past_ground", "along_over_ground", "along_over_nearby",
    "off_scene_over_noise", "off_nearby_over_noise", "across_over_noise", "across_over_along", "speed_over_nearby",
    "off_nearby_over_size", "closing",
)  # fmt: skip
LAG_CUES = (
    *(f"scene_{name}" for name in _SCENE_CUES), *_OWN_CUES, *(f"whole_{name}" for name in _OWN_CUES),
    "spread", "spread_over_noise", "spread_over_speed",
)  # fmt: skip
_OWN, _WHOLE, _SPREAD = len(_SCENE_CUES), len(_SCENE_CUES) + len(_OWN_CUES), len(_SCENE_CUES) + 2 * len(_OWN_CUES)

# Rows of a table of departures: a velocity; what the scene's affine flow, and then the nearby scene's, leave of it;
# its parts across and along the epipolar line; what the ground at its foot, and the nearby scene, have along that line.
_U, _V, _OFF_U, _OFF_V, _NEAR_U, _NEAR_V, _ACROSS, _ALONG, _GROUND, _NEARBY, _REACH, _OFF_SQUARED, _MASS = range(13)

_HALF_TEXTURE = 12.0  # grey levels of gradient at which a point's flow counts for half
_NEARBY_RADIUS = 0.1
_FOOT_REACH = 2  # grid points to each side: a car's body stands on wheels that are not under all of it


@kernel
def sample_segments(rows: I32, count: int, grey: U8, before: U8, warped: F32, flows: F32, seconds: F32) -> F32:
    """A table of samples: means over each segment, of which place and velocity favour the points with sound flow.

    `rows` is the map of segments on the grid of the `flows` (lags x h x w x 2). `warped` is `before` along the first.
    """
    height, width = rows.shape
    sums = np.zeros((count, VELOCITIES + 2 * len(flows)), np.float32)
    one, weights = np.float32(1), np.empty(width, np.float32)
    textures, mismatches = np.zeros(width, np.float32), np.empty(width, np.float32)
    for y in range(height):
        above, level, below = grey[max(y - 1, 0)], grey[y], grey[min(y + 1, height - 1)]
        for x in range(width - 2):
            textures[x + 1] = abs(np.float32(level[x + 2]) - np.float32(level[x]))
            textures[x + 1] += abs(np.float32(below[x + 1]) - np.float32(above[x + 1]))
        for x in range(width):
            mismatches[x], scale = abs(warped[y, x] - np.float32(level[x])), textures[x] + np.float32(_HALF_TEXTURE)
            weights[x] = (textures[x] + one) / (scale + np.float32(16) * mismatches[x] ** 2 / scale)
        for x in range(width):
            under, weight = np.uint32(rows[y, x]), weights[x]
            sums[under, WEIGHT] += weight
            sums[under, X] += weight * np.float32(x)
            sums[under, Y] += weight * np.float32(y)
            sums[under, POINTS] += one
            sums[under, TEXTURE] += textures[x]
            sums[under, MISMATCH] += mismatches[x]
            sums[under, CHANGE] += abs(np.float32(before[y, x]) - np.float32(level[x]))
            for lag in range(len(flows)):
                sums[under, np.uint32(VELOCITIES + 2 * lag)] += weight * flows[lag, y, x, 0]
                sums[under, np.uint32(VELOCITIES + 2 * lag + 1)] += weight * flows[lag, y, x, 1]
    samples, unit = np.zeros((sums.shape[1], count), np.float32), 1 / math.sqrt(rows.size)
    for row in range(count):
        if sums[row, POINTS]:
            samples[WEIGHT, row], samples[POINTS, row] = sums[row, WEIGHT], sums[row, POINTS]
            samples[X, row] = unit * (sums[row, X] / sums[row, WEIGHT] - (width - 1) / 2)
            samples[Y, row] = unit * (sums[row, Y] / sums[row, WEIGHT] - (height - 1) / 2)
            for column in range(TEXTURE, VELOCITIES):
                samples[column, row] = sums[row, column] / sums[row, POINTS]
            for column in range(VELOCITIES, len(samples)):  # a flow points back in time
                lag = (column - VELOCITIES) // 2
                samples[column, row] = -unit * sums[row, column] / sums[row, WEIGHT] / seconds[lag]
    return samples


@kernel
def connect(edges: I32, chosen: Bool) -> I32:
    """For each chosen segment the first that it is connected to, else -1."""
    parents = np.arange(len(chosen), dtype=np.int32)
    for edge in range(len(edges)):
        a, b = edges[edge, 0], edges[edge, 1]
        if chosen[a] and chosen[b]:
            first, second = find_root(parents, a), find_root(parents, b)
            parents[max(first, second)] = min(first, second)
    wholes = np.empty_like(parents)
    for segment in range(len(chosen)):
        wholes[segment] = find_root(parents, segment) if chosen[segment] else -1
    return wholes


@kernel
def outline(rows: I32, wholes: I32) -> F32:
    """A table of outlines for the segments that belong to a whole. It is NaN for what the grid misses."""
    height, width = rows.shape
    found = np.full((5, len(wholes)), -1, np.int32)
    lowest, owners = np.zeros(width, np.int32), np.full(width, -1, np.int32)
    for y in range(height - 1, -1, -1):
        for x in range(width):
            under = np.uint32(rows[y, x])
            whole = wholes[under]
            if whole < 0:
                continue
            if owners[x] != whole:
                owners[x], lowest[x] = whole, y
            for column in (max(x - _FOOT_REACH, 0), x, min(x + _FOOT_REACH, width - 1)):
                if owners[column] == whole:
                    found[FOOT, under] = max(found[FOOT, under], lowest[column] + 1)
            if found[BOTTOM, whole] < 0:
                found[BOTTOM, whole], found[LEFT, whole] = y + 1, x
            found[TOP, whole] = y
            found[LEFT, whole], found[RIGHT, whole] = min(found[LEFT, whole], x), max(found[RIGHT, whole], x + 1)
    outlines, unit = np.full(found.shape, np.nan, np.float32), 1 / math.sqrt(rows.size)
    for row in range(len(wholes)):
        for side in range(5 if wholes[row] >= 0 else 0):
            edge = found[side, row if side == FOOT else wholes[row]]
            if edge >= 0:
                outlines[side, row] = unit * (edge - (width if side in (LEFT, RIGHT) else height) / 2)
    return outlines


@inline
def _size(outlines: F32, row: int) -> float:
    return math.sqrt((outlines[RIGHT, row] - outlines[LEFT, row]) * (outlines[BOTTOM, row] - outlines[TOP, row]))


@inline
def _epipole(heading: Vector) -> tuple[float, float]:
    """NaN where it lies far outside the picture."""
    scale = 1 / heading[2] if abs(heading[2]) > 0.7 else np.nan
    return scale * heading[0], scale * heading[1]


@kernel
def place_cues(samples: F32, outlines: F32, wholes: I32, heading: Vector, lower_edge: float, cues: F32) -> None:
    """Fills all but two of `cues`, which is PLACE_CUES x objects. `wholes` tells which objects are connected."""
    first, sums = samples.shape[1] - len(wholes), np.zeros((3, len(wholes)))
    for row, whole in enumerate(wholes):
        for place, column in enumerate((TEXTURE, MISMATCH, CHANGE)):
            sums[place, whole] += samples[POINTS, first + row] * (samples[column, first + row] + 1)
    centre, horizon = _epipole(heading)
    for row, whole in enumerate(wholes):
        x, y, mismatch = samples[X, first + row], samples[Y, first + row], samples[MISMATCH, first + row] + 1
        drop = outlines[FOOT, row] - horizon  # in proportion to inverse depth, on level ground
        cues[0, row] = samples[TEXTURE, first + row]
        cues[1, row], cues[2, row] = mismatch / (cues[0, row] + 1), mismatch / (samples[CHANGE, first + row] + 1)
        cues[3, row], cues[4, row] = sums[1, whole] / sums[0, whole], sums[1, whole] / sums[2, whole]
        cues[5, row], cues[6, row] = _size(outlines, row), drop
        cues[7, row], cues[8, row] = (outlines[FOOT, row] - y) / drop, abs(x - centre) / drop
        cues[9, row], cues[10, row] = outlines[FOOT, row] > lower_edge - 1e-3, abs(heading[2])
        cues[11, row] = outward(x, y, heading)[2]


@kernel
def nearness(samples: F32, priors: F32) -> F32:
    """Static segments x objects: the say that each has in the scene near each object. Columns sum to 1."""
    first = len(priors)
    xs, ys = samples[X, first:], samples[Y, first:]
    says, totals = np.empty((first, len(xs)), np.float32), np.full(len(xs), 1e-9, np.float32)
    for point in range(first):
        x, y, prior = samples[X, point], samples[Y, point], priors[point]
        for row in range(len(xs)):
            spread = (xs[row] - x) ** 2 + (ys[row] - y) ** 2 + np.float32(_NEARBY_RADIUS**2)
            says[point, row] = prior / (spread * spread * spread)
            totals[row] += says[point, row]
    for row in range(len(xs)):
        totals[row] = 1 / totals[row]
    for point in range(first):
        for row in range(len(xs)):
            says[point, row] *= totals[row]
    return says


@kernel
def _depart(
    samples: F32, lag: int, priors: F32, on_ground: F32, says: F32, feet: F32, heading: Vector, floor: float
) -> tuple[F32, tuple[float, float, float, float, float, float]]:
    """A table of departures for the objects, and the _SCENE_CUES."""
    first, count = len(priors), samples.shape[1]
    xs, ys, us, vs = samples[X], samples[Y], samples[VELOCITIES + 2 * lag], samples[VELOCITIES + 2 * lag + 1]
    terms = np.ones((3, first), np.float32)
    for point in range(first):
        terms[1, point], terms[2, point] = xs[point], ys[point]
    (u0, ux, uy), u_noise = fit_linear(terms, us[:first], priors, floor)
    (v0, vx, vy), v_noise = fit_linear(terms, vs[:first], priors, floor)
    turn, epipolar_noise = fit_turn(xs[:first], ys[:first], us[:first], vs[:first], priors, heading, floor)

    table = np.zeros((_MASS + 1, count), np.float32)
    for row in range(count):
        x, y, u, v = xs[row], ys[row], us[row], vs[row]
        (dx, dy, reach), (turn_u, turn_v) = outward(x, y, heading), turned(x, y, turn)
        table[_U, row], table[_V, row], table[_REACH, row] = u, v, reach
        table[_OFF_U, row], table[_OFF_V, row] = u - u0 - ux * x - uy * y, v - v0 - vx * x - vy * y
        table[_ACROSS, row] = dx * (v - turn_v) - dy * (u - turn_u)
        table[_ALONG, row] = dx * (u - turn_u) + dy * (v - turn_v)
    speed, parallax, mass = 0.0, 0.0, 1e-9
    for point in range(first):
        speed += priors[point] * math.sqrt(us[point] ** 2 + vs[point] ** 2)
        parallax += priors[point] * table[_ALONG, point]
        mass += priors[point]
        for term in range(3):  # a plane's inverse depth is linear in x and y
            terms[term, point] *= table[_REACH, point]
    (g0, gx, gy), ground_noise = fit_linear(terms, table[_ALONG, :first], on_ground, floor)

    nearby = np.zeros((4, count - first), np.float32)
    for point in range(first):
        for term, column in enumerate((_OFF_U, _OFF_V, _ALONG, _REACH)):
            value = table[column, point]
            for row in range(count - first):
                nearby[term, row] += says[point, row] * value
    sign = math.copysign(1.0, parallax)  # the scene lies before the camera
    for row in range(first, count):
        off_u, off_v, reach, at = table[_OFF_U, row], table[_OFF_V, row], table[_REACH, row], row - first
        table[_NEAR_U, row], table[_NEAR_V, row] = off_u - nearby[0, at], off_v - nearby[1, at]
        table[_ALONG, row] *= sign
        table[_GROUND, row] = sign * reach * (g0 + gx * xs[row] + gy * feet[at])
        table[_NEARBY, row] = sign * reach * nearby[2, at] / (nearby[3, at] + 1e-6)
        table[_OFF_SQUARED, row], table[_MASS, row] = off_u**2 + off_v**2, 1
    unevenness = math.sqrt(u_noise**2 + v_noise**2)
    scene = speed / mass, unevenness, epipolar_noise, abs(parallax) / mass, ground_noise, sign * gy
    return table[:, first:].copy(), scene


@kernel
def _own_cues(
    table: F32, sizes: F32, drops: F32, unevenness: float, epipolar_noise: float, floor: float, cues: F32
) -> None:
    for row in range(table.shape[1]):
        u, v, near_u, near_v = table[_U, row], table[_V, row], table[_NEAR_U, row], table[_NEAR_V, row]
        speed, off_nearby = math.sqrt(u * u + v * v), math.sqrt(near_u * near_u + near_v * near_v)
        off_scene = math.sqrt(table[_OFF_U, row] ** 2 + table[_OFF_V, row] ** 2)
        across, along = abs(table[_ACROSS, row]), table[_ALONG, row]
        ground, nearby = table[_GROUND, row], table[_NEARBY, row]
        cues[0, row], cues[1, row], cues[2, row] = speed, off_scene, off_nearby
        cues[3, row], cues[4, row] = across, along
        cues[5, row], cues[6, row] = along - ground, (along - ground) / (abs(along) + abs(ground) + floor)
        cues[7, row] = (along - nearby) / (abs(along) + abs(nearby) + floor)
        cues[8, row], cues[9, row] = off_scene / (unevenness + floor), off_nearby / (unevenness + floor)
        cues[10, row], cues[11, row] = across / (epipolar_noise + floor), across / (abs(along) + floor)
        cues[12, row] = (speed + floor) / (math.sqrt((u - near_u) ** 2 + (v - near_v) ** 2) + floor)
        cues[13, row] = off_nearby / sizes[row]
        cues[14, row] = along / (table[_REACH, row] * drops[row])  # in camera heights a second


@kernel
def lag_cues(
    samples: F32, lag: int, priors: F32, on_ground: F32, says: F32, outlines: F32, wholes: I32, heading: Vector,
    floor: float, cues: F32,
) -> F32:  # fmt: skip
    """Fills `cues`, which is LAG_CUES x objects, and returns the velocity of the scene near each, as 2 x objects.

    `priors` and `on_ground` weigh the static segments.
    """
    own, scene = _depart(samples, lag, priors, on_ground, says, outlines[FOOT], heading, floor)
    weights, count = samples[WEIGHT, len(priors) :], len(wholes)
    sums, pooled = np.zeros_like(own), np.empty_like(own)
    for column in range(len(own)):
        for row in range(count):
            if weights[row]:
                sums[column, wholes[row]] += weights[row] * own[column, row]
    sizes, drops, whole_drops = np.empty(count, np.float32), np.empty(count, np.float32), np.empty(count, np.float32)
    horizon = _epipole(heading)[1]
    for row in range(count):
        drops[row], whole_drops[row] = outlines[FOOT, row] - horizon, outlines[BOTTOM, row] - horizon
        sizes[row], scale = _size(outlines, row), 1 / sums[_MASS, wholes[row]]
        for column in range(len(own)):
            pooled[column, row] = scale * sums[column, wholes[row]]
            if not weights[row]:  # too small for the grid
                own[column, row] = pooled[column, row]
    _own_cues(own, sizes, drops, scene[1], scene[2], floor, cues[_OWN:_WHOLE])
    _own_cues(pooled, sizes, whole_drops, scene[1], scene[2], floor, cues[_WHOLE:_SPREAD])
    at_rest = np.empty((2, count), np.float32)
    for row in range(count):
        at_rest[0, row], at_rest[1, row] = own[_U, row] - own[_NEAR_U, row], own[_V, row] - own[_NEAR_V, row]
        for place in range(_OWN):
            cues[place, row] = scene[place]
        spread = math.sqrt(abs(pooled[_OFF_SQUARED, row] - cues[_WHOLE + 1, row] ** 2))
        cues[_SPREAD, row], cues[_SPREAD + 1, row] = spread, spread / (scene[1] + floor)
        cues[_SPREAD + 2, row] = spread / (cues[_WHOLE, row] + floor)
    return at_rest


@kernel
def misfit_at_rest(
    rows: I32, grey: U8, before: U8, objects: I64, wholes: I32, shifts: F32, samples: F32, cues: F32
) -> None:
    """Fills two rows of `cues`: how much worse each object, and its whole, match the last picture if they are at rest.

    `shifts` (2 x objects, in points) lead back to where they would then have been. A mover's flow spills onto the
    scene around it, but there the picture still fits the scene's own motion.
    """
    height, width = rows.shape
    places, errors = np.full(objects[-1] + 1, -1, np.int32), np.zeros(len(objects), np.float32)
    for place, segment in enumerate(objects):
        places[segment] = place
    zero, one = np.float32(0), np.float32(1)
    for y in range(height):
        for x in range(width):
            place = places[rows[y, x]] if rows[y, x] < len(places) else -1
            if place >= 0:
                column = min(max(zero, np.float32(x) + shifts[0, place]), np.float32(width - 1.001))
                line = min(max(zero, np.float32(y) + shifts[1, place]), np.float32(height - 1.001))
                left, top = np.uint32(column), np.uint32(line)
                right, down = column - np.float32(left), line - np.float32(top)
                upper = (one - right) * before[top, left] + right * before[top, left + 1]
                lower = (one - right) * before[top + 1, left] + right * before[top + 1, left + 1]
                errors[place] += abs(upper + down * (lower - upper) - np.float32(grey[y, x]))
    first, sums = samples.shape[1] - len(objects), np.zeros((2, len(objects)))
    for place, whole in enumerate(wholes):
        points = samples[POINTS, first + place]
        at_rest, as_measured = errors[place] + points, points * (samples[MISMATCH, first + place] + 1)
        cues[0, place] = at_rest / as_measured
        sums[0, whole] += at_rest
        sums[1, whole] += as_measured
    for place, whole in enumerate(wholes):
        cues[1, place] = sums[0, whole] / sums[1, whole]
