"""Random views of a labelled picture, as other cameras would see it in other light and weather."""

import numpy as np

from skyground.arrays import U8
from skyground.models.training import conditions, viewpoints

CLEAN_SHARE = 0.35  # of views keep the picture's own light
# Each is applied with its own chance, in the order in which light meets it.
CONDITIONS = (
    (conditions.shadows, 0.1),
    (conditions.haze, 0.15),
    (conditions.night, 0.27),
    (conditions.wet_glass, 0.08),
    (conditions.blur, 0.15),
    (conditions.exposure, 0.85),
    (conditions.grey, 0.1),
    (conditions.noise, 0.15),
    (conditions.compression, 0.25),
)


def augment(bgr: U8, labels: U8, rng: np.random.Generator, size: tuple[int, int] | None = None) -> tuple[U8, U8]:
    """A new picture and its labels, which depend on `rng` alone. The inputs are left as they are.

    `size` is (width, height). Without it the view has about the picture's area, and a random shape.
    """
    view = viewpoints.random_view(labels, rng, size or viewpoints.random_size(labels.shape, rng))
    labels = view.of_labels(labels)
    return random_conditions(view.of_picture(bgr), labels, rng), labels


def random_conditions(bgr: U8, labels: U8, rng: np.random.Generator) -> U8:
    if rng.random() >= CLEAN_SHARE:
        for condition, chance in CONDITIONS:
            if rng.random() < chance:
                bgr = condition(bgr, labels, rng)
    return bgr
