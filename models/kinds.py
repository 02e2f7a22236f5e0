"""Kinds: finer names within the five classes. Each model has its own list."""

import colorsys
from collections.abc import Mapping, Sequence

import numpy as np

from skyground.arrays import U8
from skyground.models.classes import CLASS_NAMES, GROUND, OBJECT, PALETTE, POROUS, SKY, SOLID

Kinds = Mapping[str, int]  # each kind's class, in the order of the kinds' ids

MOST_KINDS = 64

CLASSES_AS_KINDS: Kinds = {name: label for label, name in enumerate(CLASS_NAMES)}
SHIPPED_KINDS: Kinds = {
    "sky": SKY,
    **dict.fromkeys(("road", "pavement", "trail", "grass", "water"), GROUND),
    **dict.fromkeys(("building", "fence", "pole"), SOLID),
    "vegetation": POROUS,
    **dict.fromkeys(("person", "vehicle", "other"), OBJECT),
}
ALWAYS_BOXED = ("person", "vehicle")  # outside every box, nothing is one of these
BOXED_KINDS = ("person", "vehicle", "other")  # of the shipped box head, whose `other` is an animal

# RGB. The first kind of a class has the class's own colour.
_COLOURS = {
    **{name: tuple(PALETTE[label]) for name, label in CLASSES_AS_KINDS.items()},
    **{name: tuple(PALETTE[SHIPPED_KINDS[name]]) for name in ("road", "building", "vegetation", "vehicle")},
    "pavement": (250, 235, 170),
    "trail": (150, 90, 30),
    "grass": (170, 215, 60),
    "water": (0, 80, 190),
    "fence": (200, 170, 255),
    "pole": (255, 255, 255),
    "person": (255, 90, 255),
    "other": (0, 255, 240),
}


def kind_palette(names: Sequence[str]) -> U8:
    """256x3 RGB by kind id. A user's own kinds get hues a golden angle apart, and unknown is black."""
    palette = np.zeros((256, 3), np.uint8)
    for index, name in enumerate(names):
        palette[index] = _COLOURS.get(name) or np.multiply(
            255, colorsys.hsv_to_rgb((0.5 + index * 0.618034) % 1, 0.6, 0.6)
        )
    return palette


def legend_text(kinds: Kinds) -> str:
    """The `kinds.txt` of masks that hold these kinds' ids: a line of id, name and class for each."""
    return "".join(f"{index} {name} {CLASS_NAMES[label]}\n" for index, (name, label) in enumerate(kinds.items()))
