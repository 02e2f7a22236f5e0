"""Stamps and frame rates."""

import statistics
from collections.abc import Iterable
from itertools import pairwise

SECOND = 1_000_000_000  # nanoseconds
NOMINAL_RATE = 30.0  # frames a second, where a source states none
_LONGEST_HOLE = 3600 * SECOND  # a longer step is a change of clock


def typical_rate(stamps: Iterable[int]) -> float:
    """Frames a second, unmoved by pauses and repeats."""
    steps = [later - earlier for earlier, later in pairwise(sorted(stamps)) if later > earlier]
    return SECOND / statistics.median(steps) if steps else NOMINAL_RATE


def missing_stamps(before_ns: int, after_ns: int, rate: float) -> range:
    """Those of the frames that an even rate would have put between two others."""
    steps = round((after_ns - before_ns) * rate / SECOND)
    if steps < 2 or after_ns - before_ns > _LONGEST_HOLE:
        return range(0)
    period_ns = (after_ns - before_ns) // steps
    return range(before_ns + period_ns, before_ns + steps * period_ns, period_ns)


class Playhead:
    """Time since the first frame, as `start` and `end` count it. It runs on where the source's clock starts again."""

    def __init__(self, rate: float) -> None:
        self._period_ns = round(SECOND / rate)
        self._last_ns: int | None = None
        self._elapsed_ns = 0

    def advance(self, stamp_ns: int) -> int:
        if self._last_ns is not None:
            step_ns = stamp_ns - self._last_ns
            self._elapsed_ns += step_ns if step_ns > -SECOND else self._period_ns
        self._last_ns = stamp_ns
        return self._elapsed_ns
