"""The camera's own motion between two frames, from the epipolar constraint."""

import math

import numpy as np

from skyground.arrays import F32, F64, I32, U8, Bool
from skyground.kernels.jit import inline, kernel

_ROUNDS = 7
_LEAST_CORNER = 3  # grey levels, both across and down


@kernel
def corners(flow: F32, grey: U8, segments: I32, static: Bool, points: I32) -> tuple[I32, F32]:
    """Of the points that lie on static segments and have texture: their rows in `points`, and 2xNx2 places, now and
    where the flow says that they were.

    flow, grey: on the flow grid; `segments` is twice as fine
    points:     Px2 columns and rows, at least 2 from the edge
    """
    chosen, places, count = np.empty(len(points), np.int32), np.empty((2, len(points), 2), np.float32), 0
    for index, (x, y) in enumerate(points):
        across = down = 0.0
        for step in range(-2, 2):
            across = max(across, abs(float(grey[y, x + step + 1]) - float(grey[y, x + step])))
            down = max(down, abs(float(grey[y + step + 1, x]) - float(grey[y + step, x])))
        if static[segments[2 * y, 2 * x]] and min(across, down) >= _LEAST_CORNER:
            chosen[count], places[0, count], places[1, count] = index, (x, y), (x + flow[y, x, 0], y + flow[y, x, 1])
            count += 1
    return chosen[:count], places[:, :count]


@kernel
def matched_rays(rays: F64, chosen: I32, points: I32, matches: F32, segments: I32) -> tuple[F64, F64, I32]:
    """Of the `chosen` points whose `matches` are in the picture: Nx3 rays now and in the last frame, and segments.

    rays: Px3x3, each point's ray, and its change for a step in x and for one in y
    """
    now, before, count = np.empty((len(chosen), 3)), np.empty((len(chosen), 3)), 0
    under = np.empty(len(chosen), np.int32)
    for index, (last_x, last_y) in enumerate(matches):
        ray, (x, y) = rays[chosen[index]], points[chosen[index]]
        if 0 < last_x < segments.shape[1] // 2 - 1 and 0 < last_y < len(segments) // 2 - 1:
            for axis in range(3):
                now[count, axis] = ray[0, axis]
                before[count, axis] = ray[0, axis] + (last_x - x) * ray[1, axis] + (last_y - y) * ray[2, axis]
            under[count], count = segments[2 * y, 2 * x], count + 1
    return now[:count], before[:count], under[:count]


@kernel
def least_travel(now: F64, before: F64, ground: Bool, line: F64, last_line: F64, noise: float) -> float:
    """In camera heights, along a `line` that was `last_line`; negative in reverse. It is from rays to the `ground`.

    Where that is smooth or fast the flow finds too little, so this is only a bound.
    """
    rows = np.flatnonzero(ground)
    shifts, scales = np.empty(len(rows)), np.empty(len(rows))
    for index, row in enumerate(rows):
        (x, y, z), angle = before[row], math.acos(now[row, 0] * line[0] + now[row, 1] * line[1])
        cosine = (x * last_line[0] + y * last_line[1] + z * last_line[2]) / math.sqrt(x * x + y * y + z * z)
        shifts[index], scales[index] = angle - math.acos(min(max(cosine, -1), 1)), -now[row, 2] * math.sin(angle)
    sign = np.sign(shifts.sum())
    return (
        sign * max(0.5 * np.sort((sign * shifts - 2 * noise) / scales)[3 * len(rows) // 4], 0) if len(rows) > 4 else 0.0
    )


@inline
def _solve(system: F64) -> None:
    """Gauss-Jordan in place, for a positive definite left side. numba's own solvers need SciPy."""
    for row in range(len(system)):
        system[row] /= system[row, row]
        for other in range(len(system)):
            if other != row:
                factor = system[other, row]
                for column in range(system.shape[1]):
                    system[other, column] -= factor * system[row, column]


@kernel
def fit_motion(now: F64, before: F64, heading: float, climb: float, noise: float) -> tuple[F64, float, float, float]:
    """Robust Gauss-Newton from a guess of the line of travel. Rays are Nx3, with x ahead, y left and z up.

    Returns, in radians: the small turn about x, y and z since `before`, and the heading and climb of the travel; the
    share of rays that agree within twice `noise`; their mean parallax; and the standard error of the climb.
    """
    motion = np.array([0.0, 0.0, 0.0, heading, climb])
    system, slope = np.zeros((5, 7)), np.zeros(5)
    agreeing = parallax = 0.0
    for turn in range(_ROUNDS):
        wx, wy, wz, heading, climb = motion[0], motion[1], motion[2], motion[3], motion[4]
        ch, sh, cc, sc = math.cos(heading), math.sin(heading), math.cos(climb), math.sin(climb)
        tx, ty, tz = cc * ch, cc * sh, sc
        scale = noise * max(1.0, 16.0 / 2.5**turn)  # wide at first, so that a sharp turn is not taken for outliers
        system[:] = 0
        agreeing = parallax = 0.0
        for i in range(len(now)):
            ax, ay, az = now[i, 0], now[i, 1], now[i, 2]
            x, y, z = before[i, 0], before[i, 1], before[i, 2]
            bx, by, bz = x - wy * z + wz * y, y - wz * x + wx * z, z - wx * y + wy * x
            nx, ny, nz = ty * az - tz * ay, tz * ax - tx * az, tx * ay - ty * ax  # the epipolar plane's normal
            inverse = 1 / math.sqrt(nx * nx + ny * ny + nz * nz + 1e-3)
            miss = (nx * bx + ny * by + nz * bz) * inverse
            px, py, pz = ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx
            slope[0], slope[1], slope[2] = ny * z - nz * y, nz * x - nx * z, nx * y - ny * x
            # The second terms are from the normal's length. Without them, noise draws the travel toward the rays.
            along = (tx * ax + ty * ay + tz * az) * miss * inverse
            gx, gy, gz = px + along * ax, py + along * ay, pz + along * az
            slope[3], slope[4] = tx * gy - ty * gx, cc * gz - sc * (ch * gx + sh * gy)
            weight = inverse / (1 + (miss / scale) ** 2) ** 2
            for row in range(5):
                for column in range(row + 1):
                    system[row, column] += weight * inverse * slope[row] * slope[column]
                system[row, 5] -= weight * slope[row] * miss
            if abs(miss) < 2 * noise:
                agreeing += 1
                parallax += math.sqrt(px * px + py * py + pz * pz)
        for row in range(5):
            system[row, row] += (noise / (0.1 if row < 3 else 0.05)) ** 2  # damping: a still camera has no travel
            for column in range(row):
                system[column, row] = system[row, column]
        system[4, 6] = 1
        _solve(system)
        motion += system[:, 5]
    return motion, agreeing / max(len(now), 1), parallax / max(agreeing, 1), noise * math.sqrt(system[4, 6])
