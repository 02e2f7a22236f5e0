"""Where the model is least sure, and so which frame is most worth correcting."""

from collections.abc import Sequence

import numpy as np

from skyground.arrays import F32
from skyground.models.classes import UNKNOWN
from skyground.stream.result import Result

KEY_REACH = 60  # frames; beyond it, or a quarter of a short clip, a key is taken to say nothing new
CURVE_POINTS = 200


def segment_doubt(result: Result) -> F32:
    """N probabilities that the kind is wrong. Where the model sees nothing there is nothing to teach, so 0."""
    return np.where(result.segment_labels == UNKNOWN, np.float32(0), 1 - result.segment_kind_confidence)


def frame_doubt(result: Result) -> float:
    """The share of the frame that the model expects to have wrong."""
    return float(segment_doubt(result)[result.segment_map].mean())


def next_to_correct(doubts: Sequence[float], keys: Sequence[int]) -> int | None:
    """The position of the most doubtful frame, discounting those near a key, which much resemble it."""
    worth = np.array(doubts)
    reach = max(1, min(KEY_REACH, len(worth) // 4))
    for key in keys:
        near = np.arange(max(0, key - reach), min(len(worth), key + reach))
        worth[near] *= abs(near - key) / reach
    return int(worth.argmax()) if worth.any() else None


def doubt_curve(doubts: Sequence[float]) -> list[float]:
    """For the timeline: the peak of each stretch, as a share of the highest."""
    if not any(doubts):
        return []
    peaks = np.maximum.reduceat(doubts, np.unique(np.arange(CURVE_POINTS) * len(doubts) // CURVE_POINTS))
    return [round(float(peak), 2) for peak in peaks / peaks.max()]
