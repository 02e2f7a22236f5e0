"""The figures of one frame that `batch`'s tables and `find`'s index must agree on."""

import numpy as np

from skyground.arrays import F64
from skyground.models.classes import UNKNOWN
from skyground.stream.result import Result


def segment_areas(result: Result) -> F64:
    """As shares of the picture."""
    return np.bincount(result.segment_map.ravel(), minlength=len(result.segment_ids)) / result.segment_map.size


def kind_shares(result: Result, areas: F64) -> list[float]:
    """The sum of its segments' `areas`, for each kind."""
    return list(map(float, np.bincount(result.segment_kinds, areas, UNKNOWN)[: len(result.kind_names)]))


def mean_confidence(result: Result, areas: F64) -> float:
    """The kinds', over the pixels that are known; 1 if there are none, since nothing is in doubt."""
    known = areas * (result.segment_labels != UNKNOWN)
    return float(known @ result.segment_kind_confidence / known.sum()) if known.any() else 1.0
