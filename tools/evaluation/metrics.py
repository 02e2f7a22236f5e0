"""Accuracy and steadiness, in percent."""

from typing import cast

import cv2
import numpy as np

from skyground.arrays import F32, F64, I64, U8
from skyground.errors import InputError
from skyground.models.classes import CLASS_COUNT, CLASS_NAMES, OBJECT, SOLID, UNKNOWN, VERTICAL
from skyground.models.kinds import Kinds
from skyground.models.labelsets.legend import Legend

_CONFIDENCE_BINS = 15
_LEAST_SIDE = 32
_LEAST_KIND_SHARE = 0.002  # of the labelled pixels; the IoU of a rarer kind is mostly chance


class Confusion:
    """Pixel counts. Rows are the five classes and "vertical"; columns the five and "unknown", which is always wrong."""

    def __init__(self) -> None:
        self.counts: F64 = np.zeros((CLASS_COUNT + 1, CLASS_COUNT + 1))

    def add(self, predicted: U8, truth: U8) -> None:
        known = truth != UNKNOWN
        cells = truth[known].astype(np.intp) * (CLASS_COUNT + 1) + np.minimum(predicted[known], CLASS_COUNT)
        self.counts += np.bincount(cells, minlength=self.counts.size).reshape(self.counts.shape)

    def add_segments(self, predicted: I64, true_counts: F32) -> None:
        """`true_counts` is Nx6: each segment's pixels by true label."""
        np.add.at(self.counts.T, predicted, true_counts)

    @property
    def main(self) -> F64:
        """3x4: sky, ground and vertical, against those and unknown."""
        rows = np.add.reduceat(self.counts, [0, 1, SOLID], axis=0)
        return np.add.reduceat(rows, [0, 1, SOLID, CLASS_COUNT], axis=1)

    @property
    def sub_vertical(self) -> F64:
        """3x4: solid, porous and object, against those and anything else."""
        rows = self.counts[SOLID:VERTICAL]
        return np.column_stack([rows[:, SOLID:VERTICAL], rows.sum(axis=1) - rows[:, SOLID:VERTICAL].sum(axis=1)])

    @property
    def iou(self) -> F64:
        """For each class; NaN for one that is neither true nor predicted anywhere."""
        five = self.counts[:CLASS_COUNT]
        hits = np.diag(five)
        return percent(hits, five.sum(axis=1) + five.sum(axis=0)[:CLASS_COUNT] - hits)

    def figures(self, true_classes_only: bool = False) -> dict[str, float]:
        """With `true_classes_only`, a class that is predicted but never true has no IoU, instead of 0."""
        iou = np.where(self.counts[:CLASS_COUNT].any(axis=1) | (not true_classes_only), self.iou, np.nan)
        figures = {}
        for name, matrix in (("main", self.main), ("sub_vertical", self.sub_vertical)):
            figures[f"{name}_accuracy"] = float(percent(np.trace(matrix), matrix.sum()))
            figures[f"{name}_class_mean"] = mean_of_known(percent(np.diag(matrix), matrix.sum(axis=1)))
        objects = self.counts[OBJECT]
        return figures | {
            "miou": mean_of_known(iou),
            "object_iou": float(iou[OBJECT]),
            "object_accuracy": float(percent(objects[OBJECT], objects.sum())),
            "objects_called_sky_or_ground": float(percent(objects[:SOLID].sum(), objects.sum())),
        }


class KindConfusion:
    """Where a label allows several kinds, any of them is right, and a wrong answer is charged to the first."""

    def __init__(self, kinds: Kinds, listed: Legend) -> None:
        """`kinds` are the model's. Those that only `listed` has count too, and are always missed."""
        self.names = list(dict.fromkeys([*kinds, *(name for name in listed.kinds if name not in CLASS_NAMES)]))
        self._allowed = np.zeros((256, len(self.names) + 1), bool)  # by id; the last column is for unknown
        self._first = np.full(256, -1)
        vague = (name for name in CLASS_NAMES if name not in kinds)  # each stands for all the kinds of its class
        meanings = {name: [kind for kind in kinds if CLASS_NAMES[kinds[kind]] == name] for name in vague}
        for number, names in listed.names.items():
            places = [self.names.index(kind) for name in names for kind in meanings.get(name, [name])]
            self._allowed[number, places], self._first[number] = True, [*places, -1][0]
        self._counts = np.zeros((len(self.names), len(self.names) + 1))

    def add(self, predicted: U8, ids: U8) -> None:
        known = self._first[ids] >= 0
        said, ids = np.minimum(predicted[known], len(self.names)), ids[known]
        truth = np.where(self._allowed[ids, said], said, self._first[ids])
        cells = truth * self._counts.shape[1] + said
        self._counts += np.bincount(cells, minlength=self._counts.size).reshape(self._counts.shape)

    def rows(self) -> list[tuple[str, float, float]]:
        """The name, IoU and share of the labelled pixels, of each kind that some label names first."""
        hits, true = np.diag(self._counts), self._counts.sum(axis=1)
        iou, shares = percent(hits, true + self._counts.sum(axis=0)[:-1] - hits), percent(true, true.sum())
        named = [place for place in range(len(self.names)) if place in self._first and true[place]]
        return [(self.names[place], float(iou[place]), float(shares[place])) for place in named]

    @property
    def miou(self) -> float:
        return mean_of_known(np.array([iou for _, iou, share in self.rows() if share > 100 * _LEAST_KIND_SHARE]))


def confidence_histogram(confidence: F32, predicted: U8, truth: U8) -> F64:
    """For each bin of confidence: its pixels, and their summed confidence less the number that are right (2xB)."""
    known = truth < VERTICAL
    bins = np.minimum(confidence[known] * _CONFIDENCE_BINS, _CONFIDENCE_BINS - 1).astype(np.intp)
    excess = confidence[known] - (predicted == truth)[known]
    return np.array([np.bincount(bins, weights, _CONFIDENCE_BINS) for weights in (None, excess)])


def expected_calibration_error(histogram: F64) -> float:
    return float(percent(np.abs(histogram[1]).sum(), histogram[0].sum()))


def source_map(bgr: U8, last_bgr: U8) -> F32:
    """Where each pixel was in the last frame, by a finer flow than the labeler's own, and at the frame's size."""
    if min(bgr.shape[:2]) < _LEAST_SIDE:
        raise InputError(
            f"flicker needs pictures of at least {_LEAST_SIDE} pixels a side, not {bgr.shape[1]}x{bgr.shape[0]}"
        )
    greys = [cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) for frame in (bgr, last_bgr)]
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(greys[0], greys[1], cast(F32, None))
    return np.asarray(flow + np.dstack(np.meshgrid(np.arange(flow.shape[1]), np.arange(flow.shape[0]))), np.float32)


def flicker(labels: U8, last_labels: U8, source: F32) -> float:
    """The share of pixels whose label differs from the last frame's, after following the flow."""
    carried = cv2.remap(last_labels, source, cast(F32, None), cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    return 100 * np.count_nonzero(carried != labels) / labels.size


def percent(part: F64 | np.float64, whole: F64 | np.float64) -> F64:
    with np.errstate(invalid="ignore"):
        return np.asarray(100 * part / whole)


def mean_of_known(values: F64) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan
