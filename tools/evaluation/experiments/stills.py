"""Experiments on labelled pictures, cross-validated by scene: Tables 1, 2, 4 and 6a, and Figure 8b."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from skyground.configs.settings import Settings
from skyground.models.classes import CLASS_NAMES, VERTICAL
from skyground.models.labelsets.folders import labelled_pictures
from skyground.models.trees.classifier import Classifier
from skyground.models.trees.schema import MOTION_GROUPS
from skyground.stream.pipeline.label.hierarchy import HEIGHTS
from skyground.tools.evaluation.experiments.report import FIGURES, FOLDS, Report, figures
from skyground.tools.evaluation.metrics import Confusion
from skyground.tools.evaluation.tables import confusion_tables, table
from skyground.tools.training.trees.boosting import fit_trees
from skyground.tools.training.trees.recipe import sample_rows
from skyground.tools.training.trees.rows import PURE_SHARE, join
from skyground.tools.training.trees.samples import FeatureExtractor, FrameSample

_QUARTERS = (1, 2, 3, 4)


@dataclass(frozen=True)
class Stills:
    samples: list[FrameSample]
    folds: list[int]


def sample_stills(folders: Sequence[Path], settings: Settings) -> Stills:
    """A fold is a fifth of each folder in name order, so that the frames of one stretch of road stay together."""
    appearance = [group for group in settings.training.features if group not in MOTION_GROUPS]
    extractor, stills = FeatureExtractor(settings.changed({"training": {"features": appearance}}), None), Stills([], [])
    for folder in folders:
        pictures = labelled_pictures(folder)
        for position, picture in enumerate(tqdm(pictures, folder.name, unit="picture", disable=None)):
            stills.samples.append(extractor.still(*picture.read()))
            stills.folds.append(FOLDS * position // len(pictures))
    return stills


def class_shares(report: Report, stills: Stills) -> None:
    counts = np.concatenate([seen.truth for seen in stills.samples if seen.truth is not None])[:, :VERTICAL]
    counts = counts[counts.any(axis=1)].astype(np.float64)
    labels = np.where(counts.max(axis=1) >= PURE_SHARE * counts.sum(axis=1), counts.argmax(axis=1), VERTICAL)
    rows = [
        ("Pixels, by their own label", *100 * counts.sum(axis=0) / counts.sum(), None),
        ("Pixels, by their segment's", *100 * np.bincount(labels, counts.sum(axis=1), VERTICAL + 1) / counts.sum()),
        ("Segments", *100 * np.bincount(labels, minlength=VERTICAL + 1) / len(labels)),
    ]
    report.section(
        "Class shares (Tables 1 and 2)",
        f'{len(stills.samples)} pictures and {len(labels)} segments. A segment is "mix" unless one label covers 95% '
        "of it. Vertical is solid, porous and object together.",
        table(("Share of", *CLASS_NAMES, "mix"), rows),
    )


def cross_validate(report: Report, stills: Stills, settings: Settings, threads: int) -> None:
    rng, labelling = np.random.default_rng(0), settings.hierarchy.levels
    rows = sample_rows(stills.samples, settings, rng)
    level_sets = {*((height,) for height in HEIGHTS), *(HEIGHTS[:count] for count in range(1, 6)), labelling}
    scores: dict[tuple[int, tuple[float, ...]], Confusion] = defaultdict(Confusion)
    for fold in tqdm(range(FOLDS), "Folds", disable=None):
        others = rng.permutation(np.flatnonzero(np.array(stills.folds) != fold))
        homogeneity = None
        for quarters in _QUARTERS[::-1]:
            chosen = join([rows[index] for index in others[: len(others) * quarters // 4]])
            trees = fit_trees(chosen, settings.training, threads, homogeneity)
            classifier, homogeneity = Classifier(trees), trees.homogeneity
            for seen in (seen for seen, own in zip(stills.samples, stills.folds, strict=True) if own == fold):
                for levels in level_sets if quarters == 4 else [labelling]:
                    part = seen.at(levels)
                    assert part.truth is not None
                    predicted = classifier.posteriors(part.features, part.members).argmax(axis=1)
                    scores[quarters, levels].add_segments(predicted, part.truth)

    report.section(
        "Confusion matrices (Table 4)",
        "Five-fold cross-validation on the pictures, each labelled alone. Rows are in percent of the true class.",
        confusion_tables(scores[4, labelling]),
    )
    single = [figures(scores[4, (height,)]) for height in HEIGHTS]
    fused = [figures(scores[4, HEIGHTS[:count]]) for count in range(1, 6)]
    panels = {
        name: {"This level alone": [row[at] for row in single], "Fused from 0.1 up": [row[at] for row in fused]}
        for at, name in enumerate(list(FIGURES.values())[:2])
    }
    report.section(
        "Hierarchy levels (Figure 8b)",
        "The same folds.",
        report.plot("levels", "Level", HEIGHTS, panels),
        table(
            ("Levels", *FIGURES.values()),
            [(f"{height} alone", *row) for height, row in zip(HEIGHTS, single, strict=True)]
            + [(f"0.1 to {height}", *row) for height, row in zip(HEIGHTS[1:], fused[1:], strict=True)],
        ),
    )
    report.section(
        "Training size (Table 6a)",
        "The same folds, with the main and sub-vertical trees fitted on a random part of the training pictures.",
        table(
            ("Pictures", *FIGURES.values()),
            [(len(others) * quarters // 4, *figures(scores[quarters, labelling])) for quarters in _QUARTERS],
        ),
    )
