"""Recordings of a made-up street, in which what is where and when is known."""

from dataclasses import replace

import numpy as np

from skyground.models.kinds import SHIPPED_KINDS
from skyground.stream.geometry.scan import Scan
from skyground.stream.geometry.thing import Thing
from skyground.stream.result import Result
from skyground.stream.sinks.recorder import Recorder

RATE = 10  # frames a second, as of `write_video`


def thing(kind, metres=None, moving=0.0, left=0):
    return Thing(
        left, kind, 0.9, moving, (left, 48, left + 32, 96), metres and (0.8 * metres, 0.6 * metres), moving > 0.5
    )


def street(index, *things, ground="road", kinds=SHIPPED_KINDS, weight=255, covered=0, nearest=np.inf, **fields):
    """160x128, with sky above `ground`. The leftmost `covered` pixels are unknown."""
    names = ["sky", ground, *(each.kind for each in things)]
    cells = np.zeros((32, 40), np.uint16)
    cells[16:] = 1
    for row, (left, top, right, bottom) in enumerate((each.box for each in things), 2):
        cells[top // 4 : bottom // 4, left // 4 : right // 4] = row
    cells[:, : covered // 4] = len(names)
    weights = np.full((len(names) + 1, 5), (255 - weight) // 4, np.uint8)
    weights[np.arange(len(names)), [kinds[name] for name in names]], weights[-1] = weight, 0
    result = Result(
        index=index,
        stamp_ns=index * 10**9 // RATE,
        clock="media",
        camera="camera",
        width=160,
        height=128,
        segment_map=cells,
        segment_ids=np.arange(len(weights)),
        segment_weights=weights,
        kind_names=tuple(kinds),
        kind_classes=tuple(kinds.values()),
        segment_kind_weights=np.array([([*kinds].index(name), 255) for name in [*names, "sky"]], np.uint8),
        segment_moving_weights=np.array([0, 0, *(255 * each.moving for each in things), 0]).astype(np.uint8),
        things=things,
        segment_things=np.array([0, 0, *range(1, len(things) + 1), 0], np.uint8),
        scan=Scan(np.array([-0.1, 0, 0.1], np.float32), np.array([np.nan, nearest, np.inf], np.float32), 1, 40),
    )
    return replace(result, **fields)


def record(path, results, note=None):
    with Recorder(path, settings={}, model="made-up", overwrite=True) as recorder:
        recorder.sources = {"camera": note} if note else {}
        for result in results:
            recorder.write(result, None)
    return path
