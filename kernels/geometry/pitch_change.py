"""The camera's own motion between two frames, from the epipolar constraint."""

import math

import numpy as np

from skyground.arrays import F32, F64, I32, U8, Bool
from skyground.kernels.jit import inline, kernel

_ROUNDS = 7
_LEAST_CORNER = 3  # grey levels, both across and down


@kernel
def matched_rays(flow: F32, grey: U8, segments: I32, static: Bool, points: I32, rays: F64) -> tuple[F64, F64, I32]:
    """Of the points that lie on static segments and have texture: Nx3 rays now and in the last frame, and segments.

    flow, grey: on the flow grid; `segments` is twice as fine
    points:     Px2 columns and rows, at least 2 from the edge
    rays:       Px3x3, each point's ray, and its change for a step in x and for one in y
    """
    now, before, count = np.empty((len(points), 3)), np.empty((len(points), 3)), 0
    under = np.empty(len(points), np.int32)
    for i in range(len(points)):
        x, y = points[i, 0], points[i, 1]
        dx, dy = flow[y, x, 0], flow[y, x, 1]
        if not (static[segments[2 * y, 2 * x]] and 0 < x + dx < grey.shape[1] - 1 and 0 < y + dy < grey.shape[0] - 1):
            continue
        across = down = 0.0
        for step in range(-2, 2):
            across = max(across, abs(float(grey[y, x + step + 1]) - float(grey[y, x + step])))
            down = max(down, abs(float(grey[y + step + 1, x]) - float(grey[y + step, x])))
        if min(across, down) >= _LEAST_CORNER:
            for axis in range(3):
                now[count, axis] = rays[i, 0, axis]
                before[count, axis] = rays[i, 0, axis] + dx * rays[i, 1, axis] + dy * rays[i, 2, axis]
            under[count] = segments[2 * y, 2 * x]
            count += 1
    return now[:count], before[:count], under[:count]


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
