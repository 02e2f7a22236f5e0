"""The recipe for a bundle's trees: fit on labelled pictures and pseudo-labelled clips, calibrate, then self-train."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from skyground.arrays import U8
from skyground.configs.settings import Settings
from skyground.models.classes import CLASS_COUNT
from skyground.models.labelsets.folders import LabelledPicture
from skyground.models.training.augment import augment
from skyground.models.trees.classifier import Classifier, Trees
from skyground.tools.training.trees.boosting import fit_trees
from skyground.tools.training.trees.clips import pseudo_labelled_samples, sample_footage
from skyground.tools.training.trees.rows import Rows, join
from skyground.tools.training.trees.samples import FeatureExtractor, FrameSample
from skyground.tools.training.trees.self_training import self_train
from skyground.tools.training.trees.temperature import fit_temperature

_log = logging.getLogger(__name__)

_BLANKED_SHARE = 0.15  # of pseudo-labelled rows lose their motion columns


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
        rows = with_pseudo_labelled(rows, sample_rows(frames, settings, rng), settings, rng)
    _log.info("Fitting trees on %d regions", len(rows))
    trees = fit_trees(rows, training, threads)
    if calibrating:
        temperature = calibrate(trees, [extractor.still(*picture.read()) for picture in calibrating], settings)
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


def with_pseudo_labelled(
    labelled: Rows, pseudo_labelled: Sequence[Rows], settings: Settings, rng: np.random.Generator
) -> Rows:
    """Both sets, with the pseudo-labelled rows together weighing `clip_weight` times as much as the labelled."""
    if not pseudo_labelled:
        return labelled
    rows = join(pseudo_labelled).without_motion(_BLANKED_SHARE, rng)
    return join([labelled, rows.scaled(settings.training.clip_weight * labelled.weights.sum() / rows.weights.sum())])


def calibrate(trees: Trees, samples: Sequence[FrameSample], settings: Settings) -> float:
    classifier = Classifier(replace(trees, temperature=1.0))
    labelling = [sample.at(settings.hierarchy.levels) for sample in samples]
    posteriors = np.concatenate([classifier.posteriors(seen.features, seen.members) for seen in labelling])
    counts = np.concatenate([seen.truth[:, :CLASS_COUNT] for seen in labelling if seen.truth is not None])
    return fit_temperature(posteriors, counts)
