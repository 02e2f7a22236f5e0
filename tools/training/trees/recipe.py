"""The recipe for a bundle's trees: fit on labelled pictures and pseudo-labelled clips, calibrate, then self-train."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from skyground.arrays import F32, U8
from skyground.configs.settings import Settings
from skyground.models.classes import CLASS_COUNT
from skyground.models.encoder import softmax
from skyground.models.labelsets.folders import LabelledPicture
from skyground.models.training.augment import augment
from skyground.models.trees.classifier import Classifier, Trees
from skyground.tools.training.trees.boosting import fit_trees
from skyground.tools.training.trees.clips import pseudo_labelled_samples, sample_footage
from skyground.tools.training.trees.rows import Rows, join
from skyground.tools.training.trees.samples import FeatureExtractor, FrameSample
from skyground.tools.training.trees.self_training import self_train

_log = logging.getLogger(__name__)

_BLANKED_SHARE = 0.15  # of pseudo-labelled rows lose their motion columns
_TEMPERATURES = np.geomspace(0.5, 3, 37)


def train_trees(
    fitting: Sequence[LabelledPicture],
    calibrating: Sequence[LabelledPicture],
    clips: Sequence[Path],
    extractor: FeatureExtractor,
    threads: int,
) -> Trees:
    """The `calibrating` pictures set the temperature of trees that have not seen them, and then join the rest."""
    settings, rng = extractor.settings, np.random.default_rng(0)
    training = settings.training

    def rows_of(pictures: Sequence[LabelledPicture]) -> list[Rows]:
        progress = tqdm(pictures, "Pictures", unit="picture", disable=None)
        return list(still_rows((picture.read() for picture in progress), extractor, rng))

    rows = join(rows_of(fitting))
    if clips and extractor.labeler.encoder:
        frames = pseudo_labelled_samples(clips, extractor, extractor.labeler.encoder)
        if parts := sample_rows(frames, settings, rng):
            taught = join(parts).without_motion(_BLANKED_SHARE, rng)
            rows = join([rows, taught.scaled(training.clip_weight * rows.weights.sum() / taught.weights.sum())])
    _log.info("Fitting trees on %d regions", len(rows))
    trees = fit_trees(rows, training, threads)
    if calibrating:
        classifier = Classifier(trees)
        samples = [extractor.still(*picture.read()).at(settings.hierarchy.levels) for picture in calibrating]
        posteriors = np.concatenate([classifier.posteriors(seen.features, seen.members) for seen in samples])
        temperature = fit_temperature(posteriors, np.concatenate([seen.truth[:, :CLASS_COUNT] for seen in samples]))
        _log.info("Temperature %.3f, from %d held-out pictures; fitting again with them", temperature, len(calibrating))
        rows = join([rows, *rows_of(calibrating)])
        trees = replace(fit_trees(rows, training, threads), temperature=temperature)
    if clips and training.self_training_rounds:
        footage = sample_footage(clips, extractor, rng)
        refit = partial(fit_trees, settings=training, threads=threads, homogeneity=trees.homogeneity)
        *_, trees = self_train(trees, rows, footage.candidates, footage.predict, refit, training)
    return trees


def still_rows(
    pictures: Iterable[tuple[U8, U8]], extractor: FeatureExtractor, rng: np.random.Generator
) -> Iterator[Rows]:
    """For each picture and its labels, rows from it and from its augmented copies."""
    training = extractor.settings.training
    for bgr, labels in pictures:
        copies = [(bgr, labels), *(augment(bgr, labels, rng) for _ in range(training.augmented_copies))]
        yield join(sample_rows((extractor.still(*copy) for copy in copies), extractor.settings, rng))


def sample_rows(samples: Iterable[FrameSample], settings: Settings, rng: np.random.Generator) -> list[Rows]:
    training = settings.training
    return [sample.at(training.levels).rows(training.rows_per_picture, rng) for sample in samples]


def fit_temperature(posteriors: F32, counts: F32) -> float:
    """The temperature of least log loss, for segments' uncalibrated posteriors and true pixel counts (both Nx5)."""
    logs = np.log(posteriors.T + 1e-6)
    losses = [-(counts.T * np.log(softmax(logs / temperature))).sum(dtype=np.float64) for temperature in _TEMPERATURES]
    return round(float(_TEMPERATURES[np.argmin(losses)]), 3)
