"""Stamps and frame rates."""

import statistics
from collections.abc import Iterable
from itertools import pairwise

SECOND = 1_000_000_000  # nanoseconds
NOMINAL_RATE = 30.0  # frames a second, where a source states none


def typical_rate(stamps: Iterable[int]) -> float:
    """Frames a second, unmoved by pauses and repeats."""
    steps = [later - earlier for earlier, later in pairwise(sorted(stamps)) if later > earlier]
    return SECOND / statistics.median(steps) if steps else NOMINAL_RATE
