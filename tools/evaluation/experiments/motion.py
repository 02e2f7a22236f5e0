"""Experiments that need video to learn from: feature groups (Table 5) and self-training (Table 6b)."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from skyground.arrays import F32
from skyground.configs.settings import FeatureGroup, Settings
from skyground.errors import InputError
from skyground.kernels.segments.lineage import find_ancestors
from skyground.models.bundle import Bundle
from skyground.models.classes import VERTICAL
from skyground.models.encoder import Encoder
from skyground.models.trees import schema
from skyground.models.trees.classifier import Classifier
from skyground.tools.evaluation.experiments.report import FIGURES, FOLDS, Report, figures
from skyground.tools.evaluation.experiments.sequence import HEADINGS, LabelledVideo
from skyground.tools.evaluation.metrics import Confusion
from skyground.tools.evaluation.tables import table
from skyground.tools.training.trees.boosting import fit_trees
from skyground.tools.training.trees.clips import Footage, excerpts, teacher_counts
from skyground.tools.training.trees.recipe import sample_rows
from skyground.tools.training.trees.rows import Rows, join
from skyground.tools.training.trees.samples import FeatureExtractor, FrameSample
from skyground.tools.training.trees.self_training import self_train

_LABEL_EVERY = 4  # frames
_SHOWN_ROUNDS = (0, 1, 3, 5, 10)

Clips = list[list[tuple[int, FrameSample]]]  # each clip's frames, with their places in their runs


def sample_clips(clips: Sequence[Path], settings: Settings, teacher: Encoder) -> Clips:
    """Some of the frames are model-labelled, by the teacher."""
    extractor, sampled = FeatureExtractor(settings, None), []
    for clip in tqdm(clips, "Clips", unit="clip", disable=None):
        frames = []
        for position, trace in excerpts([clip], extractor):
            seen = extractor.sample(trace)
            if position > max(schema.LAGS) and position % _LABEL_EVERY == _LABEL_EVERY - 1:
                likeliest = teacher_counts(trace, teacher, settings.encoder.pixels).argmax(axis=1)
                seen = replace(seen, truth=np.eye(VERTICAL + 1, dtype=np.float32)[likeliest] * seen.areas[:, None])
            frames.append((position, seen))
        if any(seen.truth.size for _, seen in frames):
            sampled.append(frames)
    if len(sampled) < 2:
        raise InputError("cross-validation needs two clips with runs of 8 frames; training.clip_frames makes two runs")
    return sampled


def feature_groups(report: Report, sampled: Clips, settings: Settings, threads: int) -> None:
    every = settings.training.features
    appearance = tuple(group for group in every if group not in schema.MOTION_GROUPS)
    choices = {"Motion and appearance": every, "Appearance": appearance, "Motion": schema.MOTION_GROUPS}
    rng = np.random.default_rng(0)
    clips = [[seen for _, seen in frames] for frames in sampled]
    rows = [sample_rows((seen for seen in clip if seen.truth.size), settings, rng) for clip in clips]
    first_only = ", a segment's first frame only"
    scores = {name + suffix: Confusion() for suffix in ("", first_only) for name in choices}
    for fold in tqdm(range(min(FOLDS, len(clips))), "Folds", disable=None):
        others = join([part for index, parts in enumerate(rows) if index % FOLDS != fold for part in parts])
        for name, groups in choices.items():
            classifier = Classifier(fit_trees(others.only(groups), settings.training, threads))
            for clip in clips[fold::FOLDS]:
                for seen, now, at_birth in _now_and_at_birth(clip, classifier, groups, settings):
                    if seen.truth.size:
                        scores[name].add_segments(now.argmax(axis=1), seen.truth)
                        scores[name + first_only].add_segments(at_birth.argmax(axis=1), seen.truth)
    report.section(
        "Feature groups (Table 5)",
        f"Five-fold cross-validation by clip, on {len(clips)} clips, with a window of 1. No clip has human labels, so "
        "the trees are fitted on and scored against the shipped encoder's: the figures are agreement with a model.",
        table(("Features", *FIGURES), [(name, *figures(confusion)) for name, confusion in scores.items()]),
    )


def _now_and_at_birth(
    clip: list[FrameSample], classifier: Classifier, groups: tuple[FeatureGroup, ...], settings: Settings
) -> Iterator[tuple[FrameSample, F32, F32]]:
    """Each frame's posteriors, and those that its segments had in the frame where they first appeared."""
    at_birth = np.empty((0, VERTICAL), np.float32)
    for seen in clip:
        part, overlaps = seen.at(settings.hierarchy.levels).only(groups), seen.overlaps
        now = classifier.posteriors(part.features, part.members)
        if overlaps is None:
            at_birth = now
        else:
            ancestors = find_ancestors(overlaps.new, overlaps.old, overlaps.areas, len(now), len(at_birth))
            at_birth = np.where(ancestors[:, None] >= 0, at_birth[ancestors], now)
        yield seen, now, at_birth


def self_training_rounds(
    report: Report, stills: Rows, sampled: Clips, video: LabelledVideo, settings: Settings, threads: int
) -> None:
    groups = settings.training.features
    features = np.full((len(stills), len(schema.columns(groups))), np.nan, np.float32)
    features[:, schema.positions(stills.groups, groups)] = stills.features
    labelled = replace(stills, groups=groups, features=features)
    footage = Footage((frame for frames in sampled for frame in frames), settings, np.random.default_rng(0))
    first = fit_trees(labelled, settings.training, threads)
    refit = partial(fit_trees, settings=settings.training, threads=threads, homogeneity=first.homogeneity)
    rounds = [first, *self_train(first, labelled, footage.candidates, footage.predict, refit, settings.training)]
    rows = [(n, *video.score(Bundle(settings, trees, None))) for n, trees in enumerate(rounds) if n in _SHOWN_ROUNDS]
    report.section(
        "Self-training (Table 6b)",
        "Fitted on the labelled pictures, self-trained on the clips, and scored on the labelled video.",
        table(("Round", *HEADINGS), rows, 2),
    )
