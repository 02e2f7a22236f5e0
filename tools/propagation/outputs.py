"""What `propagate` makes of its labels: the thresholds that keep them, cut-outs and tinted frames."""

import math
import re
from collections.abc import Collection, Mapping, Sequence

import cv2
import numpy as np

from skyground.arrays import U8
from skyground.errors import SettingsError
from skyground.models.classes import UNKNOWN
from skyground.models.kinds import kind_palette
from skyground.models.labelsets.legend import CLASS_LEGEND
from skyground.stream.sinks.drawing import TINT


def frame_thresholds(texts: Sequence[str], indices: Sequence[int]) -> list[float]:
    """The least confidence that keeps a label in each frame, from texts like `0.9`, `51-130:0.97` and `131-:0.99`."""
    given: dict[int | None, tuple[str, float]] = {}  # by frame index, and under None for all the other frames
    for text in texts:
        parts = re.fullmatch(r"(?:([0-9]{1,12})(-([0-9]{1,12})?)?:)?([0-9]*\.?[0-9]+)", "".join(text.split()))
        if not parts or float(parts[4]) > 1:
            raise SettingsError(f"`threshold` takes a number from 0 to 1, as in 0.9 or 51-130:0.97, not {text!r}")
        first, dash, last, value = parts.groups()
        end = float(last or (math.inf if dash else first or 0))
        covered: Sequence[int | None] = [index for index in indices if int(first) <= index <= end] if first else [None]
        if not covered:
            raise SettingsError(f"`threshold` {text} covers no frame; they run from {indices[0]} to {indices[-1]}")
        if twice := given.keys() & covered:
            raise SettingsError(f"`threshold` {given[twice.pop()][0]} and {text} overlap; give each frame only one")
        given |= dict.fromkeys(covered, (text, float(value)))
    return [given.get(index, given.get(None, ("", 0.0)))[1] for index in indices]


def cut_out(bgr: U8, labels: U8, classes: Collection[int]) -> U8:
    """RGBA: opaque on `classes`, with an edge one pixel soft, and blank elsewhere."""
    alpha = cv2.GaussianBlur(np.isin(labels, list(classes)).astype(np.uint8) * 255, (3, 3), 0)
    return np.dstack([bgr[..., ::-1] * (alpha > 0)[..., None], alpha]).astype(np.uint8)


def tint(bgr: U8, ids: U8, titles: Mapping[int, str]) -> U8:
    """Each id in the colour of its kind; without `titles`, the first five in the classes'. Void is dimmed."""
    colours = kind_palette([(titles or CLASS_LEGEND.titles).get(number, "") for number in range(UNKNOWN)])[:, ::-1]
    return np.asarray(cv2.addWeighted(bgr, 1 - TINT, colours.take(ids, axis=0), TINT, 0), np.uint8)
