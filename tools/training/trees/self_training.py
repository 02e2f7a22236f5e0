"""The first paper's semi-supervised bootstrap (section 5.1)."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from skyground.arrays import F32, I64
from skyground.configs.settings import TrainingSettings
from skyground.models.classes import SOLID, VERTICAL
from skyground.models.trees.classifier import Classifier, Trees
from skyground.tools.training.trees.rows import Rows, join

_log = logging.getLogger(__name__)

CONFIDENT = 0.8  # of the class posterior, and of the homogeneity
_INTROSPECT_EVERY = 5  # rounds
_BLANKED_SHARE = 0.3
_NO_LABEL = -1


def self_train(
    trees: Trees,
    labelled: Rows,
    candidates: Rows,
    predict: Callable[[Classifier], tuple[F32, F32]],
    refit: Callable[[Rows], Trees],
    settings: TrainingSettings,
) -> Iterator[Trees]:
    """Yields the trees after each round. `predict` gives the candidates' posteriors (rows x 5) and homogeneity.

    Confident candidates join the pool under their predicted label. Every fifth round the pool is judged afresh, and
    those no longer confident leave. `refit` should keep the homogeneity classifier: the pool holds no "mix".
    """
    candidates = candidates.without_motion(_BLANKED_SHARE, np.random.default_rng(0))
    pool = np.full(len(candidates), _NO_LABEL)
    for round_number in range(1, settings.self_training_rounds + 1):
        decisions = confident_labels(*predict(Classifier(trees)))
        pool = decisions if round_number % _INTROSPECT_EVERY == 0 else np.where(pool == _NO_LABEL, decisions, pool)
        _log.info("Self-training round %d: %d of %d regions pooled", round_number, (pool >= 0).sum(), len(pool))
        pooled = replace(candidates, shares=np.eye(VERTICAL + 1, dtype=np.float32)[pool]).take(pool != _NO_LABEL)
        rows = join([labelled, pooled.scaled(settings.clip_weight * labelled.weights.sum() / candidates.weights.sum())])
        trees = replace(refit(rows), temperature=trees.temperature)
        yield trees


def confident_labels(posteriors: F32, homogeneity: F32) -> I64:
    """A class id for each region; "vertical" if only the main classifier is sure; otherwise -1."""
    labels = np.where(posteriors[:, SOLID:].sum(axis=1) >= CONFIDENT, VERTICAL, _NO_LABEL)
    labels = np.where(posteriors.max(axis=1) >= CONFIDENT, posteriors.argmax(axis=1), labels)
    return np.where(homogeneity >= CONFIDENT, labels, _NO_LABEL)
