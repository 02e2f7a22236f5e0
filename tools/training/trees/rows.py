"""Training rows: regions with their features, what they truly hold, and how much they count."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from skyground.arrays import F32, I64, Bool
from skyground.configs.settings import FeatureGroup
from skyground.models.trees import schema

PURE_SHARE = 0.95  # a region is "mix" unless one label covers this much of it


@dataclass(frozen=True, eq=False)
class Rows:
    groups: tuple[FeatureGroup, ...]
    features: F32  # rows x columns
    shares: F32  # rows x 6: of the five classes, and of vertical of unknown kind
    weights: F32

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def pure(self) -> Bool:
        return np.asarray(self.shares.max(axis=1) >= PURE_SHARE)

    def take(self, chosen: Bool | I64) -> "Rows":
        return Rows(self.groups, self.features[chosen], self.shares[chosen], self.weights[chosen])

    def scaled(self, factor: float) -> "Rows":
        return replace(self, weights=self.weights * np.float32(factor))

    def only(self, groups: tuple[FeatureGroup, ...]) -> "Rows":
        return replace(self, groups=groups, features=self.features[:, schema.positions(groups, self.groups)])

    def without_motion(self, share: float, rng: np.random.Generator) -> "Rows":
        """Blanks the motion columns of some rows. Else the trees learn "has motion" as the name of a data set."""
        motion = schema.positions([group for group in self.groups if group in schema.MOTION_GROUPS], self.groups)
        features = self.features.copy()
        features[np.ix_(np.flatnonzero(rng.random(len(self)) < share), np.array(motion, np.intp))] = np.nan
        return replace(self, features=features)


def join(parts: Sequence[Rows]) -> Rows:
    return Rows(
        parts[0].groups,
        np.concatenate([part.features for part in parts]),
        np.concatenate([part.shares for part in parts]),
        np.concatenate([part.weights for part in parts]),
    )


def draw(areas: F32, interest: F32 | float, wanted: int, rng: np.random.Generator) -> tuple[I64, F32]:
    """About `wanted` of a picture's regions, and weights that make them stand for all its pixels, summing to about 1.

    Large and interesting regions are likelier to be drawn; their weights are lowered to match, so there is no bias.
    """
    priority = np.sqrt(areas) * interest
    chances = np.minimum(wanted * priority / max(priority.sum(), 1e-9), 1)
    chosen = np.flatnonzero(rng.random(len(areas)) < chances)
    return chosen, (areas[chosen] / areas.sum() / chances[chosen]).astype(np.float32)
