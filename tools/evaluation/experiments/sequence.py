"""Experiments on a labelled video: window length (Figure 8a), and what each stage adds to the carried encoder."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from skyground.arrays import U8
from skyground.models.bundle import Bundle
from skyground.models.labelsets.folders import labelled_pictures
from skyground.stream.pipeline.labeler import Labeler, Trace
from skyground.tools.evaluation.experiments.report import Report
from skyground.tools.evaluation.metrics import Confusion, flicker, source_map
from skyground.tools.evaluation.tables import table

_WINDOWS = (1, 2, 5, 10, 15, 25, 40)
HEADINGS = ("Main accuracy", "mIoU", "Object IoU", "Flicker")


class LabelledVideo:
    def __init__(self, folder: Path, fps: float) -> None:
        self.frames, self._truths = zip(*(picture.read() for picture in labelled_pictures(folder)), strict=True)
        self._fps, self._flows = fps, [source_map(frame, last) for last, frame in pairwise(self.frames)]

    def score(self, model: Bundle, labels_of: Callable[[Trace], U8] = lambda trace: trace.result.labels) -> list[float]:
        """The figures that HEADINGS names, of a labeler with this model."""
        labeler, confusion, labels = Labeler(model=model), Confusion(), []
        for index, (frame, truth) in enumerate(zip(self.frames, self._truths, strict=True)):
            labels.append(labels_of(labeler.trace(frame, round(1e9 * index / self._fps))))
            confusion.add(labels[-1], truth)
        figures, changes = confusion.figures(), list(map(flicker, labels[1:], labels, self._flows))
        return [figures["main_accuracy"], figures["miou"], figures["object_iou"], float(np.mean(changes))]


def window_lengths(report: Report, models: dict[str, Bundle], video: LabelledVideo) -> None:
    scores = {name: {n: video.score(_with_window(model, n)) for n in _WINDOWS} for name, model in models.items()}
    panels = {HEADINGS[at]: {name: [(n, scores[name][n][at]) for n in _WINDOWS] for name in models} for at in (1, 3)}
    report.section(
        "Window length (Figure 8a)",
        "The shipped models on the labelled video.",
        report.plot("window", "Window, frames", panels),
        table(("Preset", "Window", *HEADINGS), [(name, n, *scores[name][n]) for name in models for n in _WINDOWS], 2),
    )


def stage_by_stage(report: Report, model: Bundle, video: LabelledVideo) -> None:
    rows = [
        ("Key frames, carried by flow", *video.score(model, _warped_labels)),
        ("On segments, with the class trees", *video.score(_with_window(model, 1))),
        ("With the window: the full pipeline", *video.score(model)),
    ]
    report.section(
        "From the carried encoder to the full pipeline",
        "The `default` preset on the labelled video.",
        table(("Labels from", *HEADINGS), rows, 2),
    )


def _with_window(model: Bundle, frames: int) -> Bundle:
    return replace(model, settings=model.settings.changed({"window": {"frames": frames}}))


def _warped_labels(trace: Trace) -> U8:
    """The encoder's own labels, as flow has carried them to this frame."""
    if trace.scene.view is None:
        return trace.result.labels
    return np.asarray(cv2.resize(trace.scene.view.posteriors, trace.scene.picture.frame_size).argmax(axis=2), np.uint8)
