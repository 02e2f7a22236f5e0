"""`skyground train-encoder`."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from skyground.arrays import U8, U16
from skyground.errors import InputError, OutputError, needs_extra
from skyground.models.kind_files import with_shipped
from skyground.tools.options import Overwrite
from skyground.tools.signals import exit_on_sigterm

_log = logging.getLogger(__name__)

Backbone = Annotated[str | None, typer.Option(help="A DINOv2 model: its Hugging Face name, or a folder that holds it.")]


@exit_on_sigterm()
def command(
    stills: Annotated[list[Path], typer.Argument(help="Labelled folders, each with images/, and labels/ or kinds/.")],
    out: Annotated[Path, typer.Option(help="The folder for the ONNX files.")],
    clips: Annotated[
        Path | None, typer.Option(help="A folder of unlabelled videos for the net to label and learn from.")
    ] = None,
    length: Annotated[float, typer.Option(min=0, max=100, help="Multiplies the numbers of views and steps.")] = 1.0,
    cache: Annotated[
        Path | None,
        typer.Option(
            help="Keep the encoded views here, so that a stopped run can go on. By default, a temporary folder."
        ),
    ] = None,
    backbone: Backbone = None,
    overwrite: Overwrite = False,
) -> None:
    """Train the key-frame encoder from DINOv2."""
    from skyground.stream.sinks.reservation import reserve_folder

    with needs_extra("encoder"):
        from skyground.tools.training.encoder.cache import fingerprint, open_cache
        from skyground.tools.training.encoder.export import STAGES
        from skyground.tools.training.encoder.recipe import FRAMES_A_SECOND, Recipe, Training, has_bfloat16

    with reserve_folder(out) as folder:
        if not overwrite and any((folder / stage).exists() for stage in STAGES):
            raise OutputError(f"{out} holds an encoder already; choose another folder, or add --overwrite")
        pictures, frames = read_stills(stills), _read_clips(clips, FRAMES_A_SECOND) if clips else {}
        recipe = replace(Recipe(backbone or Recipe.backbone).lengthened(length), bfloat16=has_bfloat16())
        with open_cache(cache, fingerprint(recipe, pictures, frames)) as kept:
            Training(recipe, pictures, frames, kept).run(folder)
    typer.echo(f"Wrote {', '.join(STAGES)} to {out}")


def read_stills(folders: Sequence[Path]) -> dict[str, list[tuple[U8, U16]]]:
    """By the folder's name, which the recipe's hints go by. What the trees will be fitted on is left out."""
    from skyground.models.training.folders import labelled_pictures, split_held_out
    from skyground.tools.training.encoder.targets import SHIPPED_SETS

    stills: dict[str, list[tuple[U8, U16]]] = {}
    for name, folder in sorted((folder.resolve().name, folder) for folder in folders):
        if name in stills:
            raise InputError(f"two of the folders are called {name}; rename one")
        pictures = labelled_pictures(folder)
        if own := [
            kind for kind in (pictures[0].listed.kinds if pictures[0].listed else ()) if kind not in with_shipped({})
        ]:
            _log.warning("%s: only the class of %s is learnt; `adapt` teaches new kinds", folder, ", ".join(own))
        read = (picture.read_sets(SHIPPED_SETS) for picture in split_held_out(pictures)[0])
        stills[name] = [(bgr, sets.astype(np.uint16)) for bgr, sets in read]
    return stills


def _read_clips(folder: Path, frames_a_second: float) -> dict[str, list[U8]]:
    from skyground.stream.sources.recorded import open_recorded

    clips: dict[str, list[U8]] = {}
    for path in sorted(folder.glob("[!.]*")):
        with open_recorded(path) as source:
            chosen = islice(source, 0, None, max(1, round(source.rate / frames_a_second)))
            clips.setdefault(path.stem, []).extend(frame.bgr for frame in chosen)
    if not clips:
        raise InputError(f"{folder} is not a folder with videos in it")
    return clips
