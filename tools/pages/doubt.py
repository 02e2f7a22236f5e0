"""Where the model is least sure."""

from collections.abc import Sequence

import numpy as np

from skyground.arrays import F32
from skyground.models.classes import UNKNOWN
from skyground.stream.result import Result

CURVE_POINTS = 200


def segment_doubt(result: Result) -> F32:
    """N probabilities that the kind is wrong. Where the model sees nothing there is nothing to teach, so 0."""
    return np.where(result.segment_labels == UNKNOWN, np.float32(0), 1 - result.segment_kind_confidence)


def frame_doubt(result: Result) -> float:
    """The share of the frame that the model expects to have wrong."""
    return float(segment_doubt(result)[result.segment_map].mean())


def doubt_curve(doubts: Sequence[float]) -> list[float]:
    """For the timeline: the peak of each stretch, as a share of the highest."""
    if not any(doubts):
        return []
    peaks = np.maximum.reduceat(doubts, np.unique(np.arange(CURVE_POINTS) * len(doubts) // CURVE_POINTS))
    return [round(float(peak), 2) for peak in peaks / peaks.max()]
