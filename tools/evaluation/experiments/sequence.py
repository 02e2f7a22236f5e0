"""Experiments on a labelled video: window length (Figure 8a), and what each stage adds to the carried encoder."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from skyground.arrays import F32, U8
from skyground.configs.settings import Settings, WindowSettings
from skyground.models.bundle import Bundle
from skyground.models.encoder import EncoderSpec
from skyground.models.labelsets.folders import labelled_pictures
from skyground.models.trees.classifier import Classifier
from skyground.stream.pipeline.label.segmenter import Segments
from skyground.stream.pipeline.labeler import Labeler
from skyground.tools.evaluation.experiments.report import Report
from skyground.tools.evaluation.metrics import Confusion, flicker, source_map
from skyground.tools.evaluation.tables import table
from skyground.tools.training.trees.samples import FeatureExtractor, FrameSample, replay

_WINDOWS = (1, 2, 5, 10, 15, 25, 40)
HEADINGS = ("Main accuracy", "mIoU", "Object IoU", "Flicker")


class Video:
    def __init__(self, folder: Path, fps: float) -> None:
        self.frames, self.truths = zip(*(picture.read() for picture in labelled_pictures(folder)), strict=True)
        self.fps = fps

    @cached_property
    def _sources(self) -> list[F32]:
        return [source_map(frame, last) for last, frame in pairwise(self.frames)]

    def extract(self, settings: Settings, encoder: EncoderSpec | None) -> "SampledVideo":
        extractor = FeatureExtractor(settings.changed({"training": {"levels": settings.hierarchy.levels}}), encoder)
        sampled = SampledVideo(self, [], [])
        for index, frame in enumerate(self.frames):
            trace = extractor.labeler.trace(frame, round(1e9 * index / self.fps))
            sampled.samples.append(extractor.sample(trace))
            sampled.segments.append(trace.hierarchy.segments)
        return sampled

    def score(self, every_labels: Iterable[U8]) -> tuple[float, ...]:
        """The figures that HEADINGS names."""
        labels, confusion = list(every_labels), Confusion()
        for predicted, truth in zip(labels, self.truths, strict=True):
            confusion.add(predicted, truth)
        changes = [
            flicker(new, old, source) for (old, new), source in zip(pairwise(labels), self._sources, strict=True)
        ]
        figures = confusion.figures()
        return figures["main_accuracy"], figures["miou"], figures["object_iou"], float(np.mean(changes))


@dataclass(frozen=True, eq=False)
class SampledVideo:
    video: Video
    segments: list[Segments]
    samples: list[FrameSample]

    def score(self, classifier: Classifier, window: WindowSettings) -> tuple[float, ...]:
        return self.score_segments(replay(self.samples, classifier, window))

    def score_segments(self, every_posteriors: Iterable[F32]) -> tuple[float, ...]:
        return self.video.score(
            np.asarray(
                cv2.resize(
                    posteriors.argmax(axis=1).astype(np.uint8)[seen.map],
                    truth.shape[::-1],
                    interpolation=cv2.INTER_NEAREST_EXACT,
                )
            )
            for posteriors, seen, truth in zip(every_posteriors, self.segments, self.video.truths, strict=True)
        )


def window_lengths(report: Report, videos: dict[str, tuple[Bundle, SampledVideo]]) -> None:
    scores = {
        name: [
            sampled.score(classifier, bundle.settings.window.model_copy(update={"frames": frames}))
            for classifier in [Classifier(bundle.trees)]
            for frames in _WINDOWS
        ]
        for name, (bundle, sampled) in videos.items()
    }
    panels = {HEADINGS[at]: {name: [row[at] for row in rows] for name, rows in scores.items()} for at in (1, 3)}
    rows = [(name, frames, *row) for name in scores for frames, row in zip(_WINDOWS, scores[name], strict=True)]
    report.section(
        "Window length (Figure 8a)",
        "The shipped models on the labelled video.",
        report.plot("window", "Window, frames", _WINDOWS, panels),
        table(("Preset", "Window", *HEADINGS), rows, 2),
    )


def stage_by_stage(report: Report, bundle: Bundle, video: Video) -> None:
    def score(changes: dict[str, Any], on_segments: bool) -> tuple[float, ...]:
        labeler = Labeler(model=replace(bundle, settings=bundle.settings.changed(changes)))

        def label(index: int, frame: U8) -> U8:
            trace = labeler.trace(frame, round(1e9 * index / video.fps))
            if on_segments or trace.scene.view is None:
                return trace.result.labels
            enlarged = cv2.resize(trace.scene.view.posteriors, frame.shape[1::-1])
            return np.asarray(enlarged.argmax(axis=2), np.uint8)

        return video.score(label(index, frame) for index, frame in enumerate(video.frames))

    rows = [
        ("Key frames, carried by flow", *score({}, False)),
        ("On segments, with the class trees", *score({"window": {"frames": 1}}, True)),
        ("With the window: the full pipeline", *score({}, True)),
    ]
    report.section(
        "From the carried encoder to the full pipeline",
        "The `default` preset on the labelled video.",
        table(("Labels from", *HEADINGS), rows, 2),
    )
