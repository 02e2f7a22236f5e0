"""The camera's own motion, fitted robustly to points of the static scene.

Points are measured from the middle of the picture, in units that stand for the focal length, with y down. A static
point's velocity is the camera's turn, plus its inverse depth times (tz x - tx, tz y - ty), where t is the heading
(Longuet-Higgins and Prazdny, 1980). Fits are reweighted by Cauchy's function, so movers and bad flow drop out.
"""

import math

import numpy as np

from skyground.arrays import F32, F64
from skyground.kernels.jit import inline, kernel

Vector = tuple[float, float, float]

_ROUNDS = 3
_RIDGE = 1e-5  # keeps a fit finite where the points are too few, or all in a line
_AZIMUTHS, _ELEVATIONS = 8, (0.0, -0.8, 0.8)  # where the search for a heading starts


@inline
def _solve(aa: float, ab: float, ac: float, bb: float, bc: float, cc: float, p: float, q: float, r: float) -> Vector:
    """A symmetric 3x3 system, by Cramer's rule."""
    ridge = _RIDGE * (aa + bb + cc) + 1e-12
    aa, bb, cc = aa + ridge, bb + ridge, cc + ridge
    i, j, k = bb * cc - bc * bc, ac * bc - ab * cc, ab * bc - ac * bb
    m, n, o = aa * cc - ac * ac, ab * ac - aa * bc, aa * bb - ab * ab
    scale = 1 / (aa * i + ab * j + ac * k)
    return scale * (i * p + j * q + k * r), scale * (j * p + m * q + n * r), scale * (k * p + n * q + o * r)


@kernel
def _reweigh(errors: F32, priors: F32, weights: F32, floor: float) -> float:
    """Sets new `weights`, and returns the mean size of error under the old."""
    total = mass = 0.0
    for point in range(len(errors)):
        total += weights[point] * abs(errors[point])
        mass += weights[point]
    noise = total / (mass + 1e-12)
    sharpness = np.float32(1 / (noise + floor))
    for point in range(len(errors)):
        weights[point] = priors[point] / (np.float32(1) + (errors[point] * sharpness) ** 2)
    return noise


@kernel
def fit_linear(terms: F32, values: F32, priors: F32, floor: float) -> tuple[Vector, float]:
    """The three coefficients of `terms` (3xN) that give `values`, and the usual error. One below `floor` is noise."""
    weights, errors = priors.copy(), np.empty_like(values)
    fit, noise = (0.0, 0.0, 0.0), 0.0
    for _ in range(_ROUNDS):
        aa = ab = ac = bb = bc = cc = p = q = r = 0.0
        for point in range(len(values)):
            a, b, c, value = terms[0, point], terms[1, point], terms[2, point], values[point]
            wa, wb, wc = weights[point] * a, weights[point] * b, weights[point] * c
            aa, ab, ac, bb, bc, cc = aa + wa * a, ab + wa * b, ac + wa * c, bb + wb * b, bc + wb * c, cc + wc * c
            p, q, r = p + wa * value, q + wb * value, r + wc * value
        fit = _solve(aa, ab, ac, bb, bc, cc, p, q, r)
        for point in range(len(values)):
            errors[point] = (
                values[point] - fit[0] * terms[0, point] - fit[1] * terms[1, point] - fit[2] * terms[2, point]
            )
        noise = _reweigh(errors, priors, weights, floor)
    return fit, noise


@inline
def turned(x: float, y: float, turn: Vector) -> tuple[float, float]:
    """The velocity that a turn about the three axes gives a point."""
    return turn[0] * x * y - turn[1] * (1 + x * x) + turn[2] * y, turn[0] * (1 + y * y) - turn[1] * x * y - turn[2] * x


@inline
def outward(x: float, y: float, heading: Vector) -> tuple[float, float, float]:
    """The direction of a point's epipolar line, away from the focus of expansion; and its speed at unit depth."""
    dx, dy = heading[2] * x - heading[0], heading[2] * y - heading[1]
    reach = math.sqrt(dx * dx + dy * dy) + 1e-6
    return dx / reach, dy / reach, reach


@inline
def _direction(azimuth: float, elevation: float) -> Vector:
    return math.sin(azimuth) * math.cos(elevation), math.sin(elevation), math.cos(azimuth) * math.cos(elevation)


@kernel
def _epipolar_error(moments: F64, heading: Vector, forms: F64) -> tuple[float, Vector]:
    """The mean squared velocity across the heading's epipolar lines after the best turn, and that turn.

    Both are linear in u, v, xv - yu, 1, x, y, xx, xy and yy, so their `moments` serve for any number of points.
    """
    tx, ty, tz = heading
    forms[0, 0], forms[0, 1], forms[0, 2] = ty, -tx, tz
    forms[1, 3], forms[1, 4], forms[1, 7], forms[1, 8] = -tx, tz, ty, -tx
    forms[2, 3], forms[2, 5], forms[2, 6], forms[2, 7] = -ty, tz, -ty, tx
    forms[3, 4], forms[3, 5], forms[3, 6], forms[3, 8] = tx, ty, -tz, -tz
    ee = p = q = r = aa = ab = ac = bb = bc = cc = 0.0
    for i in range(9):
        e = moments[i, 0] * ty - moments[i, 1] * tx + moments[i, 2] * tz
        a = moments[i, 4] * tz + moments[i, 7] * ty - (moments[i, 3] + moments[i, 8]) * tx
        b = moments[i, 5] * tz + moments[i, 7] * tx - (moments[i, 3] + moments[i, 6]) * ty
        c = moments[i, 4] * tx + moments[i, 5] * ty - (moments[i, 6] + moments[i, 8]) * tz
        ee, p, q, r = ee + forms[0, i] * e, p + forms[0, i] * a, q + forms[0, i] * b, r + forms[0, i] * c
        aa, ab, ac = aa + forms[1, i] * a, ab + forms[1, i] * b, ac + forms[1, i] * c
        bb, bc, cc = bb + forms[2, i] * b, bc + forms[2, i] * c, cc + forms[3, i] * c
    turn = _solve(aa, ab, ac, bb, bc, cc, p, q, r)
    reaches = tz * tz * (moments[4, 4] + moments[5, 5]) - 2 * tz * (tx * moments[3, 4] + ty * moments[3, 5])
    reaches += (tx * tx + ty * ty) * moments[3, 3]
    return (ee - turn[0] * p - turn[1] * q - turn[2] * r) / (reaches + 1e-12), turn


@kernel
def find_heading(xs: F32, ys: F32, us: F32, vs: F32, priors: F32, floor: float) -> Vector:
    """The unit vector along which the camera travels, up to its sign. Without parallax, any will do."""
    weights, errors, forms = priors.copy(), np.empty_like(xs), np.zeros((4, 9))
    azimuth = elevation = 0.0
    for attempt in range(_ROUNDS):
        moments = np.zeros((9, 9))
        for point in range(len(xs)):
            x, y, u, v = np.float64(xs[point]), np.float64(ys[point]), np.float64(us[point]), np.float64(vs[point])
            terms = (u, v, x * v - y * u, 1.0, x, y, x * x, x * y, y * y)
            for i in range(9):
                weighted = weights[point] * terms[i]
                for j in range(9):
                    moments[i, j] += weighted * terms[j]
        least, turn = _epipolar_error(moments, _direction(azimuth, elevation), forms)
        starts = _AZIMUTHS * len(_ELEVATIONS)
        for trial in range(starts + 16):
            if trial < starts:
                tried = math.pi * (trial % _AZIMUTHS) / _AZIMUTHS, _ELEVATIONS[trial // _AZIMUTHS]
            else:  # a compass search, in steps that halve
                step = 0.2 * 0.5 ** ((trial - starts) // 4) * (1 - trial % 2 * 2) / (1 + attempt)
                tried = (azimuth + step, elevation) if trial % 4 < 2 else (azimuth, elevation + step)
            cost, its_turn = _epipolar_error(moments, _direction(tried[0], tried[1]), forms)
            if cost < least:
                least, turn, (azimuth, elevation) = cost, its_turn, tried
        heading = _direction(azimuth, elevation)
        for point in range(len(xs)):
            dx, dy, _ = outward(xs[point], ys[point], heading)
            turn_u, turn_v = turned(xs[point], ys[point], turn)
            errors[point] = dx * (vs[point] - turn_v) - dy * (us[point] - turn_u)
        _reweigh(errors, priors, weights, floor)
    return _direction(azimuth, elevation)


@kernel
def fit_turn(xs: F32, ys: F32, us: F32, vs: F32, priors: F32, heading: Vector, floor: float) -> tuple[Vector, float]:
    """The turn that leaves least velocity across the heading's epipolar lines, and how much it leaves."""
    terms, across = np.empty((3, len(xs)), np.float32), np.empty_like(xs)
    for point in range(len(xs)):
        x, y = xs[point], ys[point]
        dx, dy, _ = outward(x, y, heading)
        across[point] = dx * vs[point] - dy * us[point]
        terms[0, point], terms[1, point] = dx * (1 + y * y) - dy * x * y, dy * (1 + x * x) - dx * x * y
        terms[2, point] = -dx * x - dy * y
    return fit_linear(terms, across, priors, floor)
