"""Experiments on labelled pictures, cross-validated by scene: Tables 1, 2, 4 and 6a, and Figure 8b."""

from collections import defaultdict
from collections.abc import Sequence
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
from skyground.tools.training.trees.rows import PURE_SHARE, Rows, join
from skyground.tools.training.trees.samples import FeatureExtractor, FrameSample

_QUARTERS = (1, 2, 3, 4)
Stills = list[tuple[FrameSample, int]]  # each picture, and its fold


def sample_stills(folders: Sequence[Path], settings: Settings) -> Stills:
    """A fold is a fifth of each folder in name order, so that the frames of one stretch of road stay together."""
    appearance = [group for group in settings.training.features if group not in MOTION_GROUPS]
    extractor, stills = FeatureExtractor(settings.changed({"training": {"features": appearance}}), None), []
    for folder in folders:
        pictures = labelled_pictures(folder)
        for position, picture in enumerate(tqdm(pictures, folder.name, unit="picture", disable=None)):
            stills.append((extractor.still(*picture.read()), FOLDS * position // len(pictures)))
    return stills


def class_shares(report: Report, stills: Stills) -> None:
    counts = np.concatenate([seen.truth for seen, _ in stills])[:, :VERTICAL]
    counts = counts[counts.any(axis=1)].astype(np.float64)
    labels = np.where(counts.max(axis=1) >= PURE_SHARE * counts.sum(axis=1), counts.argmax(axis=1), VERTICAL)
    rows = [
        ("Pixels, by their own label", *100 * counts.sum(axis=0) / counts.sum(), None),
        ("Pixels, by their segment's", *100 * np.bincount(labels, counts.sum(axis=1), VERTICAL + 1) / counts.sum()),
        ("Segments", *100 * np.bincount(labels, minlength=VERTICAL + 1) / len(labels)),
    ]
    report.section(
        "Class shares (Tables 1 and 2)",
        f'{len(stills)} pictures and {len(labels)} segments. A segment is "mix" unless one label covers 95% '
        "of it. Vertical is solid, porous and object together.",
        table(("Share of", *CLASS_NAMES, "mix"), rows),
    )


def cross_validate(report: Report, stills: Stills, settings: Settings, threads: int) -> Rows:
    """Returns the training rows of all the pictures."""
    rng, labelling = np.random.default_rng(0), settings.hierarchy.levels
    rows = sample_rows((seen for seen, _ in stills), settings, rng)
    level_sets = {*((height,) for height in HEIGHTS), *(HEIGHTS[:count] for count in range(1, 6)), labelling}
    scores: dict[tuple[int, tuple[float, ...]], Confusion] = defaultdict(Confusion)
    for fold in tqdm(range(FOLDS), "Folds", disable=None):
        others = rng.permutation([index for index, (_, own) in enumerate(stills) if own != fold])
        homogeneity = None
        for quarters in _QUARTERS[::-1]:
            chosen = join([rows[index] for index in others[: len(others) * quarters // 4]])
            trees = fit_trees(chosen, settings.training, threads, homogeneity)
            classifier, homogeneity = Classifier(trees), trees.homogeneity
            for seen in (seen for seen, own in stills if own == fold):
                for levels in level_sets if quarters == 4 else [labelling]:
                    part = seen.at(levels)
                    predicted = classifier.posteriors(part.features, part.members).argmax(axis=1)
                    scores[quarters, levels].add_segments(predicted, part.truth)

    report.section(
        "Confusion matrices (Table 4)",
        "Five-fold cross-validation on the pictures, each labelled alone. Rows are in percent of the true class.",
        confusion_tables(scores[4, labelling]),
    )
    single = {height: figures(scores[4, (height,)]) for height in HEIGHTS}
    fused = {height: figures(scores[4, HEIGHTS[:count]]) for count, height in enumerate(HEIGHTS, 1)}
    lines = {"This level alone": single, "Fused from 0.1 up": fused}
    panels = {FIGURES[at]: {name: [(x, lines[name][x][at]) for x in HEIGHTS] for name in lines} for at in (0, 1)}
    by_level = [(f"{height} alone", *single[height]) for height in HEIGHTS]
    by_level += [(f"0.1 to {height}", *fused[height]) for height in HEIGHTS[1:]]
    report.section(
        "Hierarchy levels (Figure 8b)",
        "The same folds.",
        report.plot("levels", "Level", panels),
        table(("Levels", *FIGURES), by_level),
    )
    by_size = [(len(others) * quarters // 4, *figures(scores[quarters, labelling])) for quarters in _QUARTERS]
    report.section(
        "Training size (Table 6a)",
        "The same folds, with the main and sub-vertical trees fitted on a random part of the training pictures.",
        table(("Pictures", *FIGURES), by_size),
    )
    return join(rows)
