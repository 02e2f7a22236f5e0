"""`skyground train-encoder`."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from skyground.arrays import U8
from skyground.errors import InputError, OutputError, needs_extra
from skyground.models.labelsets.folders import labelled_pictures, pictures_by_name, split_held_out
from skyground.models.labelsets.legend import CLASS_LEGEND, with_shipped
from skyground.models.picture_files import read_picture
from skyground.stream.sinks.reservation import reserve_folder
from skyground.stream.sources.recorded import open_recorded
from skyground.tools.options import Overwrite
from skyground.tools.signals import exit_on_sigterm
from skyground.tools.training.encoder.targets import ANY, SHIPPED_SETS, Example
from skyground.tools.training.trees.clips import find_clips

_log = logging.getLogger(__name__)

_FRAMES_A_SECOND = 3  # read from each clip

Backbone = Annotated[str | None, typer.Option(help="A DINOv2 model: its Hugging Face name, or a folder that holds it.")]


@exit_on_sigterm()
def command(
    stills: Annotated[list[Path], typer.Argument(help="Labelled folders, each with images/, and labels/ or kinds/.")],
    out: Annotated[Path, typer.Option(help="The folder for the ONNX files.")],
    clips: Annotated[Path | None, typer.Option(help="A folder of unlabelled videos for the teachers to label.")] = None,
    pictures: Annotated[
        list[Path] | None, typer.Option(help="A folder of unlabelled pictures for them to label. May be repeated.")
    ] = None,
    length: Annotated[float, typer.Option(min=0, max=100, help="Multiplies the numbers of views and steps.")] = 1.0,
    cache: Annotated[
        Path | None, typer.Option(help="Keep labels and views here, not in a temporary folder, so a run can go on.")
    ] = None,
    backbone: Backbone = None,
    teacher: Backbone = None,
    overwrite: Overwrite = False,
) -> None:
    """Train the key-frame encoder from DINOv2."""
    with needs_extra("encoder"):
        from skyground.tools.training.encoder.cache import fingerprint, open_cache
        from skyground.tools.training.encoder.export import STAGES
        from skyground.tools.training.encoder.recipe import Recipe, train_encoder

    with reserve_folder(out) as folder:
        if not overwrite and any((folder / stage).exists() for stage in STAGES):
            raise OutputError(f"{out} holds an encoder already; choose another folder, or add --overwrite")
        read = list(read_sources(stills, pictures or [], clips))
        if twice := [name for name, times in Counter(name for name, _ in read).items() if times > 1]:
            raise InputError(f"two of the folders or clips are called {twice[0]}; rename one")
        sources = dict(sorted(read))
        plans = zip(Recipe(), (teacher, backbone), strict=True)
        recipe = Recipe(*(replace(plan, backbone=name or plan.backbone).lengthened(length) for plan, name in plans))
        with open_cache(cache, fingerprint(recipe, sources)) as kept:
            train_encoder(recipe, sources, kept, folder)
    typer.echo(f"Wrote {', '.join(STAGES)} and anchors.npz to {out}")


def read_sources(
    stills: Sequence[Path], pictures: Sequence[Path], clips: Path | None
) -> Iterator[tuple[str, dict[str, Example]]]:
    """By the folder's or clip's name, which the recipe's hints go by. What the trees will be fitted on is left out."""
    for folder in stills:
        listed = labelled_pictures(folder)
        if own := [kind for kind in (listed[0].legend or CLASS_LEGEND).kinds if kind not in with_shipped({})]:
            _log.warning("%s: only the class of %s is learnt; `adapt` teaches new kinds", folder, ", ".join(own))
        kept = {picture.image_path.stem: picture.read_sets(SHIPPED_SETS) for picture in split_held_out(listed)[0]}
        yield folder.resolve().name, {stem: Example(bgr, sets.astype(np.uint16)) for stem, (bgr, sets) in kept.items()}
    for folder in pictures:
        paths = pictures_by_name(folder)
        yield folder.resolve().name, {stem: _unlabelled(read_picture(path).bgr) for stem, path in paths.items()}
    for path in find_clips([clips] if clips else []):
        with open_recorded(path) as source:
            frames = [frame.bgr for frame in islice(source, 0, None, max(1, round(source.rate / _FRAMES_A_SECOND)))]
        count = min(len(frames), round(3 * len(frames) ** 0.5))  # a long clip shows more, but not in proportion
        yield path.stem, {str(index): _unlabelled(frames[index * len(frames) // count]) for index in range(count)}


def _unlabelled(bgr: U8) -> Example:
    return Example(bgr, np.full(bgr.shape[:2], ANY, np.uint16))
