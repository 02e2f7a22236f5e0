"""`skyground run`."""

import logging
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from skyground.tools import options
from skyground.tools.running.labelling import run_source
from skyground.tools.running.outputs import Outputs

LogLevel = Literal["debug", "info", "warning", "error"]


@options.taken_from(Outputs, options.source_options, options.camera_options, options.model_options)
def command(
    source: Annotated[
        str,
        typer.Argument(help="A video, picture folder, bag, recording, camera URL or index, or TOML file of cameras."),
    ],
    timestamps: Annotated[Path | None, typer.Option(help="A file with a time for each picture of a folder.")] = None,
    places: Annotated[
        list[Path] | None, typer.Option("--source", help="For --view of a recording: where its source has moved to.")
    ] = None,
    realtime: Annotated[bool, typer.Option("--realtime", help="Play a file at its own pace, as if live.")] = False,
    camera: Annotated[str | None, typer.Option(help="The camera's name in topics and results.")] = None,
    threads: options.Threads = 2,
    log_level: Annotated[LogLevel, typer.Option(help="The least serious messages to log.")] = "info",
    **shared: Any,
) -> None:
    """Label a camera or a recorded drive, and publish or store the results."""
    chosen = locals() | shared
    logging.getLogger("skyground").setLevel(log_level.upper())
    outputs = Outputs(**{each.name: chosen[each.name] for each in fields(Outputs) if each.init})
    run_source(source, chosen, outputs)
