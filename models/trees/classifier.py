"""The first paper's three classifiers, and their fusion across hierarchy levels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import treelite

from skyground.arrays import F32, I32
from skyground.configs.settings import FeatureGroup
from skyground.models.classes import CLASS_COUNT
from skyground.models.trees import schema
from skyground.models.trees.fusion import as_margins, as_probabilities, fuse_levels
from skyground.models.trees.scorers import BitmaskScorer, CompiledScorer, Scorer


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
    return as_margins(features[first : first + CLASS_COUNT])


class Classifier:
    def __init__(self, trees: Trees, scorer: Literal["bitmask", "tl2cgen"] = "bitmask") -> None:
        make: Callable[[treelite.Model], Scorer] = BitmaskScorer if scorer == "bitmask" else CompiledScorer
        self._main, self._sub_vertical, self._homogeneity = map(
            make, (trees.main, trees.sub_vertical, trees.homogeneity)
        )
        self.groups, self._temperature = trees.groups, trees.temperature

    def class_margins(self, features: F32) -> tuple[F32, F32]:
        """The main and the sub-vertical classifier's logits, 3xR each."""
        main, sub_vertical = starting_margins(features, self.groups)
        return main + self._main.margins(features), sub_vertical + self._sub_vertical.margins(features)

    def score(self, features: F32) -> tuple[F32, F32]:
        """Each region's five posteriors (5xR), and its probability of holding a single class (R)."""
        return as_probabilities(*self.class_margins(features), self._homogeneity.margins(features))

    def posteriors(self, features: F32, members: I32) -> F32:
        """Nx5 for the segments, where `members[level, segment]` is the region that holds it at each level."""
        return fuse_levels(*self.score(features), members, self._temperature)
