"""Fitting the motion trees, and evaluating them on what was held out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import treelite

from skyground.arrays import F32, I64
from skyground.errors import InputError
from skyground.kernels.segments.pooling import sum_values
from skyground.models.classes import OBJECT
from skyground.models.scaling import resize
from skyground.models.trees.schema import LAGS
from skyground.models.trees.scorers import BitmaskScorer
from skyground.stream.pipeline.label.segmenter import Overlaps
from skyground.stream.pipeline.labeler import Trace
from skyground.stream.pipeline.objects.motion import MotionWindow
from skyground.stream.pipeline.objects.motion_features import describe_motion
from skyground.tools.training.moving.shots import MOVING, STILL, Shot
from skyground.tools.training.trees.boosting import boost

HEADINGS = ("Lags", "Window", "Source", "Found", "False")

_ROWS_A_FRAME = 24
_BOOSTING = {
    "objective": "binary",
    "num_iterations": 400,
    "learning_rate": 0.1,
    "num_leaves": 32,
    "extra_trees": True,  # random thresholds, which did better on held-out shots
    "min_data_in_leaf": 200,
    "lambda_l2": 50,
    "feature_fraction": 0.25,
}


@dataclass(frozen=True, eq=False)
class FrameRows:
    """A row for each object segment of one frame."""

    objects: I64
    features: F32  # columns x objects
    truth: F32  # objects x 2: still and moving pixels
    overlaps: Overlaps | None
    count: int  # of all segments
    seconds: float


@dataclass(frozen=True, eq=False)
class Example:
    source: str
    held_out: bool
    frames: list[FrameRows]


def described(source: str, shot: Shot, traces: Sequence[Trace], lags: Sequence[int] = LAGS) -> Example:
    """A shot, up to any break in its flow, as seen through those `lags` alone.

    Its objects are those that the labeler found, and those that the shot says are there. What a labelled object spills
    onto is still.
    """
    rows = []
    for trace, labels, truths in list(zip(traces, shot.labels, shot.truths, strict=True))[1:]:
        scene, segments, result = trace.scene, trace.hierarchy.segments, trace.result
        if scene.flow is None or result.segment_things is None:
            break
        known = np.where(labels == OBJECT, truths, np.uint8(STILL))
        planes = np.dstack([known == STILL, known == MOVING, labels == OBJECT]).astype(np.float32)
        sums = sum_values(segments.map, len(segments), resize(planes, scene.picture.size))
        classes = np.where(sums[:, 2] > segments.areas / 2, OBJECT, result.segment_weights.argmax(axis=1))
        seen = replace(scene, flows={lag: flow for lag, flow in scene.flows.items() if lag in lags})
        objects, features = describe_motion(seen, segments, classes, result.segment_things.astype(np.int32) - 1)
        truth = sums[objects, :2] * (sums[objects, :2] > segments.areas[objects, None] / 4)
        rows.append(FrameRows(objects, features, truth, segments.overlaps, len(segments), scene.flow.seconds))
    return Example(source, shot.held_out, rows)


def fit(examples: Iterable[Example], threads: int) -> treelite.Model:
    """A frame's movers, and its still things, count by the root of their area, so that small ones count too."""
    rng = np.random.default_rng(0)
    rows, labels, weights = [], [], []
    for frame in (frame for example in examples for frame in example.frames):
        still, moving = frame.truth.T.astype(float)
        for label, areas in enumerate((still * (moving == 0), moving)):  # a segment moves if any of it does
            if (total := areas.sum()) > 0:
                draws = rng.multinomial(_ROWS_A_FRAME // 2, areas / total)
                rows.append(frame.features.T[draws > 0])
                labels.append(np.full(np.count_nonzero(draws), label))
                weights.append(draws[draws > 0] * total**0.5)
    if len({label[0] for label in labels}) < 2:
        raise InputError("the shots must show both things that move and things that are still")
    return boost(np.concatenate(rows), np.concatenate(labels), np.concatenate(weights), _BOOSTING, threads)


def evaluate(trees: treelite.Model, examples: Iterable[Example], with_window: bool = True) -> tuple[float, float]:
    """Percentages of moving and of still object pixels said to move, once every lag is reached. Shots count alike."""
    scorer = BitmaskScorer(trees)
    shares, shots = np.zeros(2), np.zeros(2)
    for example in examples:
        window, predicted, seen = MotionWindow(), np.zeros(2), np.zeros(2)
        for position, frame in enumerate(example.frames, 1):
            margins = scorer.margins(frame.features)[0]
            overlaps = frame.overlaps if with_window else None
            moving = window.add(overlaps, frame.count, frame.objects, margins, frame.seconds)
            if position >= max(LAGS):
                predicted += (moving[frame.objects] > 0.5) @ frame.truth
                seen += frame.truth.sum(axis=0)
        shares, shots = shares + predicted / np.maximum(seen, 1), shots + (seen > 0)
    false, found = 100 * shares / np.where(shots, shots, np.nan)
    return float(found), float(false)


def ablation(variants: dict[tuple[int, ...], list[Example]], threads: int) -> list[tuple[str, str, str, float, float]]:
    """Rows under HEADINGS: for each set of lags, trees fitted without the held-out shots and evaluated on them."""
    rows = []
    for lags, examples in variants.items():
        trees = fit((example for example in examples if not example.held_out), threads)
        held_out, name = [example for example in examples if example.held_out], ", ".join(map(str, lags))
        rows.append((name, "no", "all", *evaluate(trees, held_out, with_window=False)))
        rows.append((name, "yes", "all", *evaluate(trees, held_out)))
        for source in sorted({example.source for example in held_out}):
            rows.append((name, "yes", source, *evaluate(trees, (e for e in held_out if e.source == source))))
    return rows
