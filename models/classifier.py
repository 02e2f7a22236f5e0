"""The first paper's three classifiers, and their fusion across hierarchy levels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import treelite

from skyground.arrays import F32, I32
from skyground.configs.settings import FeatureGroup
from skyground.models import schema
from skyground.models.classes import CLASS_COUNT, SOLID
from skyground.models.encoder import softmax
from skyground.models.scorers import BitmaskScorer, CompiledScorer, Scorer

_FLOOR = 1e-3  # the encoder's posteriors are bytes, so smaller ones arrive as zero


@dataclass(frozen=True, eq=False)
class Trees:
    groups: tuple[FeatureGroup, ...]
    main: treelite.Model  # sky, ground, vertical
    sub_vertical: treelite.Model  # solid, porous, object
    homogeneity: treelite.Model  # one class, against "mix"
    temperature: float = 1.0  # divides the fused log posteriors, so that confidence matches accuracy


def starting_margins(features: F32, groups: tuple[FeatureGroup, ...]) -> tuple[F32, F32]:
    """3xR each, for the main and the sub-vertical trees to add to: the encoder's opinion, or else none.

    So with an encoder the trees learn only its mistakes, which takes far fewer than learning to repeat it.
    """
    if "encoder" not in groups:
        return np.zeros((3, features.shape[1]), np.float32), np.zeros((3, features.shape[1]), np.float32)
    first = sum(len(schema.GROUPS[group]) for group in groups[: groups.index("encoder")])
    posteriors = features[first : first + CLASS_COUNT] + _FLOOR
    return np.log(np.vstack([posteriors[:SOLID], posteriors[SOLID:].sum(axis=0)])), np.log(posteriors[SOLID:])


class Classifier:
    def __init__(self, trees: Trees, scorer: Literal["bitmask", "tl2cgen"] = "bitmask") -> None:
        make: Callable[[treelite.Model], Scorer] = BitmaskScorer if scorer == "bitmask" else CompiledScorer
        self._main, self._sub_vertical, self._homogeneity = map(
            make, (trees.main, trees.sub_vertical, trees.homogeneity)
        )
        self._groups, self._temperature = trees.groups, trees.temperature

    def class_margins(self, features: F32) -> tuple[F32, F32]:
        """The main and the sub-vertical classifier's logits, 3xR each."""
        main, sub_vertical = starting_margins(features, self._groups)
        return main + self._main.margins(features), sub_vertical + self._sub_vertical.margins(features)

    def score(self, features: F32) -> tuple[F32, F32]:
        """Each region's five posteriors (5xR), and its probability of holding a single class (R)."""
        main, sub_vertical = map(softmax, self.class_margins(features))
        homogeneity = 1 / (1 + np.exp(-np.clip(self._homogeneity.margins(features)[0], -20, 20)))
        return np.vstack([main[:SOLID], main[SOLID] * sub_vertical]), homogeneity

    def posteriors(self, features: F32, members: I32) -> F32:
        """Nx5 for the segments, where `members[level, segment]` is the region that holds it at each level."""
        fused = fuse_levels(*self.score(features), members)
        return np.ascontiguousarray(softmax(np.log(fused + 1e-9) / self._temperature).T)


def fuse_levels(posteriors: F32, homogeneity: F32, members: I32) -> F32:
    """5xN: the mean over the regions that hold each segment, weighted by their homogeneity."""
    weighted = (posteriors * homogeneity).take(members, axis=1).sum(axis=1)
    return np.asarray(weighted / homogeneity.take(members).sum(axis=0))
