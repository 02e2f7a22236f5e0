"""A model with a few kinds, for the annotation tests."""

from dataclasses import replace

import numpy as np

from skyground.models.classes import GROUND, OBJECT, POROUS, SKY, SOLID

KINDS = {"sky": SKY, "road": GROUND, "pole": SOLID, "vegetation": POROUS, "person": OBJECT, "pavement": GROUND}
PAVEMENT = 5  # the others have their class's id


def with_kinds(labelled, kinds=None, share=255):
    """A frame and its result, as that model would give it. By default each segment has its class's first kind."""
    frame, result = labelled
    weights = np.stack(np.broadcast_arrays(result.segment_labels if kinds is None else kinds, share), axis=1)
    named = {"kind_names": tuple(KINDS), "kind_classes": tuple(KINDS.values())}
    return frame, replace(result, **named, segment_kind_weights=weights.astype(np.uint8))


def masks(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.suffix.lower() == ".png"
    }
