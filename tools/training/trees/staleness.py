"""Fitting the staleness trees. Their target is free: where does a fresh, finer pass disagree with what was carried?"""

from collections.abc import Sequence

import numpy as np
import treelite

from skyground.configs.settings import TrainingSettings
from skyground.models.classes import CLASS_COUNT, OBJECT
from skyground.models.trees import schema
from skyground.tools.training.trees.boosting import boost
from skyground.tools.training.trees.samples import FrameSample

_BACKGROUND_WEIGHT = 0.3  # of a mistake that neither hides an object nor makes one up
_OBJECTIVE = {"objective": "cross_entropy", "num_iterations": 40, "learning_rate": 0.2, "feature_fraction": 0.6}


def fit_staleness(frames: Sequence[FrameSample], settings: TrainingSettings, threads: int) -> treelite.Model | None:
    """None if the frames were labelled with no second looks."""
    features, wrong, weights = [], [], []
    for frame in frames:
        if frame.staleness is not None and frame.truth is not None:
            columns, shares = frame.features[:, frame.members[0]], frame.truth / frame.areas[:, None]
            carried = columns[schema.columns(frame.groups).index("encoder_pooled_sky") :][:CLASS_COUNT].argmax(axis=0)
            features.append(np.vstack([columns, frame.staleness]).T)
            # Where the teacher is in doubt too, a look would settle nothing.
            firmly = (2 * (1 - shares[np.arange(len(carried)), carried]) - 0.8).clip(0, 1)
            of_an_object = (carried == OBJECT) | (shares.argmax(axis=1) == OBJECT)
            wrong.append(firmly * np.where(of_an_object, 1, _BACKGROUND_WEIGHT))
            weights.append(np.sqrt(frame.areas))  # a small obstacle counts for more than its pixels
    if not features:
        return None
    return boost(np.vstack(features), np.hstack(wrong), np.hstack(weights), None, _OBJECTIVE, settings, threads)
