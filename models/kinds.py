"""Kinds: finer names within the five classes. Each model has its own list."""

from collections.abc import Mapping, Sequence
from functools import cache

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
    """256x3 RGB by kind id. A user's own kinds take the spare colours in turn, and unknown is black."""
    palette, spare = np.zeros((256, 3), np.uint8), iter(_spare_colours())
    for index, name in enumerate(names):
        palette[index] = _COLOURS.get(name) or next(spare)
    return palette


@cache
def _spare_colours() -> U8:
    """Each is as far as can be from black, from the shipped kinds' colours and from those before it."""
    cube = np.indices((8, 8, 8)).reshape(3, -1).T * 30 + 45
    taken, distances = [(0, 0, 0), *_COLOURS.values()], np.full(len(cube), np.inf)
    for count in range(len(taken) + 255):
        if count == len(taken):
            taken.append(tuple(cube[distances.argmax()]))
        distances = np.minimum(distances, np.square(cube - taken[count]) @ (3, 4, 2))  # as the eye weighs them
    return np.array(taken[-255:], np.uint8)
