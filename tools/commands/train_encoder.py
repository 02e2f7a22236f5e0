"""`skyground train-encoder`."""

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
    out: Annotated[Path, typer.Option(help="The folder for the ONNX files.")],
    clips: Annotated[
        Path | None, typer.Option(help="A folder of unlabelled videos for the net to label and learn from.")
    ] = None,
    length: Annotated[float, typer.Option(min=0, max=100, help="Multiplies the numbers of views and steps.")] = 1.0,
    backbone: Backbone = None,
    overwrite: Overwrite = False,
) -> None:
    """Train the key-frame encoder from DINOv2."""
    from skyground.models.training.folders import labelled_pictures, split_held_out
    from skyground.stream.sinks.reservation import reserve_folder

    with needs_extra("encoder"):
        from skyground.tools.training.encoder.export import STAGES
        from skyground.tools.training.encoder.recipe import FRAMES_A_SECOND, Recipe, Training

    with reserve_folder(out) as folder:
        if not overwrite and any((folder / stage).exists() for stage in STAGES):
            raise OutputError(f"{out} holds an encoder already; choose another folder, or add --overwrite")
        examples = [[picture.read() for picture in split_held_out(labelled_pictures(each))[0]] for each in stills]
        frames = _read_clips(clips, FRAMES_A_SECOND) if clips else {}
        Training(Recipe(backbone or Recipe.backbone).lengthened(length), examples, frames).run(folder)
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
