"""`skyground demo`."""

from pathlib import Path
from typing import Annotated

import typer

from skyground.errors import SettingsError
from skyground.tools import options


def command(
    view: Annotated[bool, typer.Option("--view", help="Show the drive in a browser, live, until Ctrl-C.")] = False,
    view_port: Annotated[int | None, typer.Option(min=0, max=65535, help="The live view's port.")] = None,
    seconds: Annotated[float | None, typer.Option(help="The drive's length; 10, or endless with --view.")] = None,
    overlay: Annotated[
        Path | None, typer.Option(help="The video to leave; skyground-demo.mp4, or the next free name.")
    ] = None,
    publish: Annotated[
        str | None, typer.Option(metavar="ENDPOINT", help="Where to publish; tcp://127.0.0.1:5555, or a free port.")
    ] = None,
    preset: options.Preset = "default",
    model: options.Model = None,
    threads: options.Threads = 2,
    overwrite: options.Overwrite = False,
) -> None:
    """Try it out: label a built-in rendered drive, publish it, and leave an overlay video."""
    from skyground.stream.pipeline.labeler import Labeler
    from skyground.stream.sinks.sink import protect_source
    from skyground.tools.running.demo import demonstrate

    if seconds is not None and not 0 < seconds <= 86_400:
        raise SettingsError(f"--seconds must be more than 0 and at most 86400, not {seconds}")
    if model:
        protect_source(model, overlay)
    summary = demonstrate(
        Labeler(preset=preset, threads=threads, model=model),
        seconds=seconds,
        overlay=overlay,
        overwrite=overwrite,
        endpoint=publish,
        view=view or view_port is not None,
        view_port=view_port,
    )
    typer.echo(summary)
