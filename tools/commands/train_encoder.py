"""`skyground train-encoder`."""

import os
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from skyground.arrays import U8
from skyground.errors import InputError, OutputError, needs_extra
from skyground.tools.options import Overwrite

Backbone = Annotated[str | None, typer.Option(help="A DINOv2 model: its Hugging Face name, or a folder that holds it.")]


def command(
    stills: Annotated[list[Path], typer.Argument(help="Labelled folders, each with images/ and labels/.")],
    out: Annotated[Path, typer.Option(help="The folder for the three ONNX files.")],
    clips: Annotated[Path | None, typer.Option(help="A folder of unlabelled videos for the teacher to label.")] = None,
    length: Annotated[float, typer.Option(min=0, max=100, help="Multiplies the number of training steps.")] = 1.0,
    backbone: Backbone = None,
    fine_tune: Annotated[bool, typer.Option("--fine-tune", help="Train the backbone too. This wants a GPU.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Train the key-frame encoder from DINOv2."""
    from skyground.models.training.folders import labelled_pictures, split_held_out

    with needs_extra("encoder"):
        import torch

        from skyground.models.training.encoder.export import STAGES
        from skyground.models.training.encoder.frozen import FrozenRecipe, FrozenTraining
        from skyground.models.training.encoder.recipe import FRAMES_A_SECOND, SMALL, Recipe, Training

    if not overwrite and any((out / stage).exists() for stage in STAGES):
        raise OutputError(f"{out} holds an encoder already; choose another folder, or add --overwrite")
    examples = [[picture.read() for picture in split_held_out(labelled_pictures(folder))[0]] for folder in stills]
    frames = _read_clips(clips, FRAMES_A_SECOND) if clips else {}
    out.mkdir(parents=True, exist_ok=True)
    shape = replace(SMALL, backbone=backbone or SMALL.backbone)
    if fine_tune:
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        workers = min(15, (os.cpu_count() or 1) - 1) if device.type == "cuda" else 0
        Training(Recipe(student=shape).lengthened(length), examples, frames, device, workers).run(out)
    else:
        FrozenTraining(FrozenRecipe(student=shape).lengthened(length), examples, frames).run(out)
    typer.echo(f"Wrote {', '.join(STAGES)} to {out}")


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
