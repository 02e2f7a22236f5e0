"""Everything that the motion trees learn from and are evaluated on."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from skyground.configs.settings import load_preset
from skyground.errors import InputError
from skyground.models.training.folders import labelled_pictures, split_held_out
from skyground.stream.pipeline.labeler import Labeler
from skyground.tools.training.moving.cutouts import cut_out, pasted
from skyground.tools.training.moving.footage import excerpts, sampled, with_structure
from skyground.tools.training.moving.segmenting import SegmentedFrame, segment_shot
from skyground.tools.training.moving.shots import Shot, augmented
from skyground.tools.training.moving.traffic import Traffic

_PRESETS = {"default": 0.58, "fast": 0.32, "paper": 0.1}  # shares of the shots
_SHOTS_A_STREET = 4  # in units of `takes`


def segmented_shots(
    folders: Sequence[Path], clips: Sequence[Path], hints: Path, takes: int, streets: int
) -> Iterator[tuple[str, bool, list[SegmentedFrame]]]:
    """Each shot's source, whether it is held out, and its frames. An excerpt of a clip gives `takes` shots."""
    rng = np.random.default_rng(0)
    presets = [load_preset(name) for name in _PRESETS]
    for source, shot in _shots(folders, clips, hints, takes, streets, rng):
        settings = presets[rng.choice(len(presets), p=list(_PRESETS.values()))]
        yield source, shot.held_out, list(segment_shot(shot, settings, rng))


def _shots(
    folders: Sequence[Path], clips: Sequence[Path], hints: Path, takes: int, streets: int, rng: np.random.Generator
) -> Iterator[tuple[str, Shot]]:
    splits = [split_held_out(labelled_pictures(folder)) for folder in folders]
    kept, held_out = (cut_out([picture for split in splits for picture in split[part]]) for part in (0, 1))
    if not kept:
        raise InputError("the labelled folders hold no object that is large and whole enough to cut out")
    cutouts = {False: kept, True: held_out or kept}
    for excerpt in excerpts(clips, hints, Labeler()):
        for take in range(takes):
            shot = augmented(with_structure(sampled(excerpt, rng), rng), rng)
            yield ("pasted", pasted(shot, cutouts[shot.held_out], rng)) if take % 2 else ("clips", shot)
    for seed in range(streets):
        is_held_out = seed % 5 == 4
        street = Traffic(seed, cutouts[is_held_out], is_held_out)
        for _ in range(_SHOTS_A_STREET * takes):
            yield "rendered", augmented(street.shot(), rng)
