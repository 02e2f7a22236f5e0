"""How much a grey picture differs from another."""

import numpy as np

from skyground.arrays import F32, U8
from skyground.kernels.jit import kernel

_CHANGE, _LEAST_CHANGE = 0.2, 8  # of the picture's contrast, and in grey levels
_LEAST_GAIN, _MOST_OFFSET = 0.6, 50  # what exposure may do between two frames


@kernel
def unexplained_share(now: U8, before: F32) -> float:
    """How much of `now` differs from `before`, once that has its exposure.

    They are compared at half their size, since fine texture never quite lines up.
    """
    rows, columns = now.shape[0] // 2, now.shape[1] // 2
    pair = np.empty((2, rows * columns), np.float32)
    for row in range(rows):
        for column in range(columns):
            y, x, at = 2 * row, 2 * column, row * columns + column
            pair[0, at] = (now[y, x] + now[y, x + 1] + now[y + 1, x] + now[y + 1, x + 1]) / 4
            pair[1, at] = (before[y, x] + before[y, x + 1] + before[y + 1, x] + before[y + 1, x + 1]) / 4
    now_mean, now_spread, before_mean, before_spread = pair[0].mean(), pair[0].std(), pair[1].mean(), pair[1].std()
    gain = min(max((now_spread + 1) / (before_spread + 1), _LEAST_GAIN), 1 / _LEAST_GAIN)
    offset = min(max(now_mean - gain * before_mean, -_MOST_OFFSET), _MOST_OFFSET)
    changed, limit = 0, max(_CHANGE * now_spread, _LEAST_CHANGE)
    for at in range(rows * columns):
        changed += abs(pair[0, at] - min(max(gain * pair[1, at] + offset, 0), 255)) > limit
    return float(changed / (rows * columns))


@kernel
def lasting_detail(now: U8, before: F32, share: float) -> F32:
    """In each 2x2 block, the covariance of the two pictures' finest detail, less `share` of their mean variance."""
    lasting = np.zeros((now.shape[0] // 2, now.shape[1] // 2), np.float32)
    line, half_share, quarter = np.zeros(now.shape[1], np.float32), np.float32(share / 2), np.float32(0.25)
    for y in range(1, len(now) - 1):
        for x in range(len(line) - 2):
            a = np.float32(now[y, x + 1]) - quarter * np.float32(
                now[y, x] + now[y, x + 2] + now[y - 1, x + 1] + now[y + 1, x + 1]
            )
            b = before[y, x + 1] - quarter * (
                before[y, x] + before[y, x + 2] + before[y - 1, x + 1] + before[y + 1, x + 1]
            )
            line[x + 1] = a * b - half_share * (a * a + b * b)
        out = lasting[y // 2]
        for x in range(len(out)):
            out[x] += quarter * (line[2 * x] + line[2 * x + 1])
    return lasting
