"""Experiments on a labelled video: window length (Figure 8a), and what each stage adds to the carried encoder."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from skyground.arrays import F32, U8
from skyground.configs.settings import Settings, WindowSettings
from skyground.models.bundle import Bundle
from skyground.models.classes import CLASS_COUNT
from skyground.models.encoder import EncoderSpec
from skyground.models.training.folders import labelled_pictures
from skyground.models.trees import schema
from skyground.models.trees.classifier import Classifier
from skyground.stream.pipeline.scene import Scene
from skyground.stream.pipeline.segmenter import Segments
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
        sampled, stages = SampledVideo(self, [], [], []), extractor.labeler.stages
        for index, frame in enumerate(self.frames):
            sampled.samples.append(extractor.advance(frame, round(1e9 * index / self.fps)))
            sampled.segments.append(stages.segmenter.output)
            sampled.scenes.append(stages.encoder.output)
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
    scenes: list[Scene]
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

    def carried_labels(self) -> Iterator[U8]:
        for seen, truth in zip(self.scenes, self.video.truths, strict=True):
            assert seen.view is not None
            yield cv2.resize(np.dstack(list(seen.view.posteriors)), truth.shape[::-1]).argmax(axis=2).astype(np.uint8)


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


def stage_by_stage(report: Report, bundle: Bundle, sampled: SampledVideo) -> None:
    classifier, window = Classifier(bundle.trees), bundle.settings.window
    no_window = window.model_copy(update={"frames": 1})
    groups = bundle.trees.groups
    is_motion = np.isin(schema.columns(groups), schema.columns(schema.MOTION_GROUPS))[:, None]
    blanked = [
        replace(seen, features=np.where(is_motion, np.float32("nan"), seen.features)) for seen in sampled.samples
    ]
    rows = [
        ("The encoder, carried by flow alone", *sampled.video.score(sampled.carried_labels())),
        ("Pooled on segments", *sampled.score_segments(seen.sums[:, 3:] for seen in sampled.segments)),
        ("Stale segments inpainted", *sampled.score_segments(_inpainted(seen) for seen in sampled.samples)),
        ("With trees, motion columns blank", *replace(sampled, samples=blanked).score(classifier, no_window)),
        ("With trees and motion columns", *sampled.score(classifier, no_window)),
        ("With the window: the full pipeline", *sampled.score(classifier, window)),
    ]
    report.section(
        "The carried encoder against the full pipeline",
        "The `default` preset on the labelled video. Every row has the same key frames.",
        table(("Labels from", *HEADINGS), rows, 2),
    )


def _inpainted(seen: FrameSample) -> F32:
    return seen.at([0.0]).only(("encoder",)).features[:CLASS_COUNT].T
