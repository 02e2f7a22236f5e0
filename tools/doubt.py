"""Where the labels are least sure, and so which frame a person should label next."""

from collections.abc import Collection, Sequence

import numpy as np

_KEY_REACH = 30  # frames over which a key's help fades, or an eighth of a short clip
_CURVE_POINTS = 200


def next_to_label(doubts: Sequence[float], keys: Collection[int]) -> int | None:
    """The position of the frame with the most doubt, discounted near `keys`, where a new key would add little."""
    positions, ends = np.arange(len(doubts)), np.array([-np.inf, *sorted(keys), np.inf])
    after = np.searchsorted(ends, positions)
    distances = np.minimum(positions - ends[after - 1], ends[after] - positions)
    worth = np.array(doubts) * -np.expm1(-distances / np.clip(len(doubts) / 8, 1, _KEY_REACH))
    return int(worth.argmax()) if worth.any() else None


def doubt_curve(doubts: Sequence[float]) -> list[float]:
    """For a timeline: the peak of each stretch, as a share of the highest."""
    if not any(doubts):
        return []
    peaks = np.maximum.reduceat(doubts, np.unique(np.arange(_CURVE_POINTS) * len(doubts) // _CURVE_POINTS))
    return [round(float(peak), 2) for peak in peaks / peaks.max()]
