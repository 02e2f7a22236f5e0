"""Everything that the motion trees learn from and are evaluated on."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from skyground.configs.settings import load_preset
from skyground.errors import InputError
from skyground.models.encoder import SHIPPED_ENCODER
from skyground.models.labelsets.folders import split_folders
from skyground.stream.pipeline.labeler import Trace
from skyground.tools.training.moving.cutouts import cut_out, pasted
from skyground.tools.training.moving.footage import excerpts, sampled, with_structure
from skyground.tools.training.moving.shots import Shot, augmented
from skyground.tools.training.moving.traffic import Traffic
from skyground.tools.training.trees.samples import FeatureExtractor

_PRESETS = {"default": 0.55, "fast": 0.35, "accurate": 0.1}  # shares of the shots
_SHOTS_A_STREET = 4  # in units of `takes`


def traced_shots(
    folders: Sequence[Path], clips: Sequence[Path], hints: Path, takes: int, streets: int
) -> Iterator[tuple[str, Shot, list[Trace]]]:
    """Each shot with its source, and as the labeler saw it. An excerpt of a clip gives `takes` shots.

    A bundle holds the motion trees, so the class trees come later, and the labelers here have the encoder's labels.
    """
    rng = np.random.default_rng(0)
    changes = {"encoder": {"first_scale": 1}, "training": {"levels": [0]}}
    labelers = [FeatureExtractor(load_preset(name).changed(changes), SHIPPED_ENCODER).labeler for name in _PRESETS]

    def traced(source: str, shot: Shot) -> tuple[str, Shot, list[Trace]]:
        labeler = labelers[rng.choice(len(labelers), p=list(_PRESETS.values()))]
        labeler.reset()
        return source, shot, [labeler.trace(bgr, round(at * 1e9 / shot.rate)) for at, bgr in enumerate(shot.frames)]

    kept, held_out = map(cut_out, split_folders(folders))
    if not kept:
        raise InputError("the labelled folders hold no object that is large and whole enough to cut out")
    cutouts = {False: kept, True: held_out or kept}
    for excerpt in excerpts(clips, hints, labelers[0]):
        for take in range(takes):
            shot = augmented(with_structure(sampled(excerpt, rng), rng), rng)
            yield traced("pasted", pasted(shot, cutouts[shot.held_out], rng)) if take % 2 else traced("clips", shot)
    for seed in range(streets):
        is_held_out = seed % 5 == 4
        street = Traffic(seed, cutouts[is_held_out], is_held_out)
        for _ in range(_SHOTS_A_STREET * takes):
            yield traced("rendered", augmented(street.shot(), rng))
