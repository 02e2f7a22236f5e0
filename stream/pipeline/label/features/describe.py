"""The feature matrix of one frame."""

from collections.abc import Callable, Sequence

import numpy as np

from skyground.arrays import F32
from skyground.configs.settings import FeatureGroup
from skyground.models.trees.schema import GROUPS
from skyground.stream.pipeline.label.features import appearance, encoder, motion, perspective
from skyground.stream.pipeline.label.hierarchy import Regions
from skyground.stream.pipeline.observe.scene import Scene

_DESCRIBERS: dict[FeatureGroup, Callable[[Regions, Scene], Sequence[F32]]] = {
    "lab": appearance.lab,
    "colour": appearance.colour,
    "texture": appearance.texture,
    "surroundings": appearance.surroundings,
    "location": appearance.location,
    "perspective": perspective.perspective,
    "flow": motion.flow,
    "flow_gradient": motion.flow_gradient,
    "displacement": motion.displacement,
    "encoder": encoder.carried_view,
}


def describe(regions: Regions, scene: Scene, groups: Sequence[FeatureGroup]) -> F32:
    """Columns x regions, as `schema.columns(groups)` names them. What cannot be measured is NaN."""
    features = np.empty((sum(len(GROUPS[group]) for group in groups), regions.count), np.float32)
    start = 0
    with np.errstate(divide="ignore", invalid="ignore"):
        for group in groups:
            blocks = [block.reshape(-1, regions.count) for block in _DESCRIBERS[group](regions, scene)]
            np.concatenate(blocks, out=features[start : start + len(GROUPS[group])])
            start += len(GROUPS[group])
    return features
