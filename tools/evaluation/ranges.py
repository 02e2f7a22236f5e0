"""The scan against true ranges, such as a lidar's."""

from collections.abc import Iterable
from functools import cache

import numpy as np

from skyground.arrays import F64, Bool
from skyground.errors import InputError
from skyground.stream.geometry.calibration import Calibration
from skyground.stream.result import Result

_SCORED_M, _PHANTOM_M = 20, 15
_GROSS_ERROR = 0.25


def range_errors(results: Iterable[Result], truths: F64, calibration: Calibration) -> tuple[F64, Bool]:
    """The relative error for each near obstacle whose foot is in view; and whether each clear bearing was blocked.

    `truths` has a row for each frame and a column for each degree, from right to left, centred on straight ahead.
    """
    starts = np.arange(truths.shape[1]) - truths.shape[1] / 2
    directions, errors, phantoms = np.exp(1j * np.radians(starts + 0.5)), [], []
    camera = cache(calibration.camera)
    for truth, result in zip(truths, results, strict=False):
        assert result.scan
        on = np.floor(np.degrees(result.scan.bearings) - starts[0]) == np.arange(len(truth))[:, None]
        ranges = np.fmin.reduce(np.where(on, result.scan.ranges, np.inf), axis=1, initial=np.inf)
        feet = (directions * np.fmin(truth, _SCORED_M)).view(np.float64).reshape(-1, 2)
        pixels = np.rint(camera(result.width, result.height).pixels(feet))
        scored = (truth > 0) & (truth < _SCORED_M) & ((pixels >= 0) & (pixels < (result.width, result.height))).all(1)
        errors.append(ranges[scored] / truth[scored] - 1)
        phantoms.append(ranges[truth > _SCORED_M] < _PHANTOM_M)
    if len(errors) < len(truths):
        raise InputError(f"there are true ranges for {len(truths)} frames, but the video has {len(errors)}")
    return np.concatenate(errors), np.concatenate(phantoms)


def score_ranges(errors: F64, phantoms: Bool) -> dict[str, float]:
    """Percentages. A bearing with no answer is too far."""
    if not len(errors):
        raise InputError(f"no true range is within {_SCORED_M} m and in view; they must be in metres")
    return {
        "median error": 100 * float(np.median(abs(errors))),
        "too far": 100 * float(np.mean(errors > _GROSS_ERROR)),
        "too near": 100 * float(np.mean(errors < -_GROSS_ERROR)),
        "phantom": 100 * float(phantoms.mean()) if len(phantoms) else np.nan,
    }
