"""`skyground propagate`."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

import skyground
from skyground.errors import PartialError
from skyground.tools import options
from skyground.tools.cells import counted
from skyground.tools.signals import exit_on_sigterm

_THREADS = min(os.cpu_count() or 1, 4)


@exit_on_sigterm()
@options.with_source_options()
def command(
    context: typer.Context,
    source: Annotated[Path, typer.Argument(help="A video file, a picture folder or a ROS bag.")],
    keys: Annotated[Path, typer.Option(help="The folder of key masks, each named after its frame.")],
    masks: Annotated[Path | None, typer.Option(help="Write a grey PNG of class ids for every frame here.")] = None,
    kind_masks: Annotated[Path | None, typer.Option(help="Write a grey PNG of kind ids for every frame here.")] = None,
    confidence: Annotated[Path | None, typer.Option(help="Write confidence maps here: grey, 255 is certain.")] = None,
    overlay: Annotated[Path | None, typer.Option(help="Write a video tinted by the labels.")] = None,
    cutouts: Annotated[Path | None, typer.Option(help="Write the frames here as PNGs with alpha.")] = None,
    cutout_class: Annotated[
        list[int] | None, typer.Option(help="A class id that cut-outs keep; repeat for more. By default, all but 0.")
    ] = None,
    threshold: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[FIRST-LAST:]P",
            help="Leave pixels less confident than P void, everywhere or in a range of frame indices; may be repeated.",
        ),
    ] = None,
    binary: Annotated[
        bool, typer.Option("--binary", help="Read the keys as one object (1) on black or transparent (0).")
    ] = False,
    new_kind: options.NewKind = None,
    preset: Annotated[
        str, typer.Option(help="default (or accurate, which is the same), or paper for the method as published.")
    ] = "default",
    config: options.Config = None,
    threads: options.Threads = _THREADS,
    overwrite: options.Overwrite = False,
    **source_options: Any,
) -> None:
    """Label every frame of a clip from the masks of a few."""
    done = skyground.propagate(**{name: value for name, value in context.params.items() if value is not None})
    count, places = counted(len(done.confidence), "mask"), " and ".join(map(str, filter(None, (masks, kind_masks))))
    typer.echo(f"Wrote {count} to {places}, with {done.density:.1%} of pixels labelled")
    if done.label_next:
        typer.echo(f"Label next: {done.label_next} (mean confidence {done.confidence[done.label_next]:.3f})")
    if done.partial:
        raise PartialError(f"{source} is partial: {done.partial}; the frames that could be read were labelled")
