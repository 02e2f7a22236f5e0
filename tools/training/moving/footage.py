"""Shots from real clips. The labeler finds the objects, and `configs/motion-hints.toml` says which of them move."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.random import Generator

from skyground.arrays import U8
from skyground.configs.loading import Section, read_toml, validate
from skyground.configs.settings import PRESETS
from skyground.models.classes import GROUND, OBJECT, POROUS, SOLID
from skyground.stream.pipeline.labeler import Labeler
from skyground.stream.sources.recorded import open_recorded
from skyground.tools.training.moving.shots import MOVING, SHOT_FRAMES, STILL, Shot

HINTS = PRESETS.with_name("motion-hints.toml")

_LONGEST_STRIDE = 3
_Box = tuple[float, float, float, float]


class Hint(Section):
    starts: tuple[float, ...]
    driving: bool = False
    held_out: bool = False
    moving: _Box = (0, 0, 0, 0)
    still: _Box = (0, 0, 0, 0)


def excerpts(clips: Sequence[Path], hints: Path, labeler: Labeler) -> Iterator[Shot]:
    """Each hinted excerpt, long enough to take shots from at every stride."""
    table = read_toml(hints)
    for clip in clips:
        for hint in (validate(Hint, entry, hints) for entry in table.get(clip.stem, ())):
            for start in hint.starts:
                labeler.reset()
                with open_recorded(clip, start=start) as source:
                    frames, rate = list(islice(source, _LONGEST_STRIDE * SHOT_FRAMES)), source.rate
                labels = [labeler.update(frame.bgr, frame.stamp_ns).labels for frame in frames]
                annotated = np.zeros_like(labels[0])
                rows, columns = annotated.shape
                for truth, (left, top, right, bottom) in ((STILL, hint.still), (MOVING, hint.moving)):
                    annotated[int(top * rows) : int(bottom * rows), int(left * columns) : int(right * columns)] = truth
                truths = [annotated * (found == OBJECT) for found in labels]
                yield Shot([frame.bgr for frame in frames], labels, truths, rate, hint.driving, hint.held_out)


def sampled(excerpt: Shot, rng: Generator) -> Shot:
    """Some of the excerpt's frames, as a camera of 10 to 60 frames a second might have given them."""
    stride = int(rng.integers(1, _LONGEST_STRIDE + 1)) if excerpt.rate > 20 else 1
    first = rng.integers(max(len(excerpt.frames) - stride * SHOT_FRAMES, 0) + 1)
    part = np.s_[first : first + stride * SHOT_FRAMES : stride]
    rate = float(np.clip(excerpt.rate / stride * rng.choice((1, 1, 2)), 10, 60))
    return replace(
        excerpt, frames=excerpt.frames[part], labels=excerpt.labels[part], truths=excerpt.truths[part], rate=rate
    )


def with_structure(shot: Shot, rng: Generator) -> Shot:
    """Calls the foot of some walls and bushes an object: it has real parallax and real faults of flow, and is still."""
    if any((truths == MOVING).any() for truths in shot.truths):  # a mover's missed parts are labelled solid
        return shot
    rows, columns = shot.labels[0].shape
    across = np.arange(columns) / columns
    spans = (np.abs(across[:, None] - rng.random(3)) < 0.015 * 12 ** rng.random(3)).any(axis=1)
    tallness, heights = rng.uniform(0.7, 1.6), np.arange(rows)[:, None]
    labels: list[U8] = []
    truths: list[U8] = []
    for found, annotated in zip(shot.labels, shot.truths, strict=True):
        feet = rows - (found == GROUND).sum(axis=0)
        tops = feet - tallness * (feet - feet.min() + rows / 12)
        chosen = spans & (heights > tops) & ((found == SOLID) | (found == POROUS))
        labels.append(np.where(chosen, OBJECT, found).astype(np.uint8))
        truths.append(np.where(chosen, STILL, annotated).astype(np.uint8))
    return replace(shot, labels=labels, truths=truths)
