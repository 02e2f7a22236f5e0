"""`skyground run`."""

import logging
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from skyground.errors import SettingsError
from skyground.tools import options
from skyground.tools.running.labelling import run_source
from skyground.tools.running.outputs import Outputs

LogLevel = Literal["debug", "info", "warning", "error"]


@options.with_source_options(without=["rotate"])  # which here is a camera's setting
def command(
    context: typer.Context,
    source: Annotated[
        str,
        typer.Argument(help="A video, picture folder, bag, recording, camera URL or index, or a TOML file of cameras."),
    ],
    publish: Annotated[
        str | None,
        typer.Option(metavar="ENDPOINT", help="Where to publish; tcp://127.0.0.1:5555 if no output is named."),
    ] = None,
    wait_for: Annotated[
        int,
        typer.Option(min=0, help="Start when this many subscribers have joined; a recorded source then loses none."),
    ] = 0,
    keys: Annotated[Path | None, typer.Option(help="Encrypt with the keys in this folder (`skyground keys`).")] = None,
    insecure: Annotated[bool, typer.Option("--insecure", help="Publish beyond this machine without keys.")] = False,
    masks: Annotated[Path | None, typer.Option(help="A folder for one PNG of class ids a frame.")] = None,
    kind_masks: Annotated[Path | None, typer.Option(help="A folder for one PNG of kind ids a frame.")] = None,
    overlay: Annotated[
        Path | None, typer.Option(help="Write a video of the frames, with kinds, things and the map.")
    ] = None,
    record: Annotated[Path | None, typer.Option(help="An MCAP file for the results.")] = None,
    record_ros: options.RecordRos = False,
    overwrite: options.Overwrite = False,
    view: Annotated[bool, typer.Option("--view", help="Show the results in a browser on this machine.")] = False,
    view_port: options.ViewPort = None,
    metrics_port: Annotated[int | None, typer.Option(min=1, max=65535, help="A port for Prometheus metrics.")] = None,
    timestamps: Annotated[Path | None, typer.Option(help="A file with a time for each picture of a folder.")] = None,
    places: Annotated[
        list[Path] | None, typer.Option("--source", help="For --view of a recording: where its source has moved to.")
    ] = None,
    realtime: Annotated[bool, typer.Option("--realtime", help="Play a file at its own pace, as if live.")] = False,
    camera: Annotated[str | None, typer.Option(help="The camera's name in topics and results.")] = None,
    rotate: options.CameraRotate = None,
    body_mask: options.BodyMask = None,
    calibration: options.Calibration = None,
    odometry: options.Odometry = None,
    transport: options.Transport = None,
    password_file: options.PasswordFile = None,
    trust: options.Trust = None,
    preset: options.Preset = "default",
    model: options.Model = None,
    config: options.Config = None,
    threads: options.Threads = 2,
    log_level: Annotated[LogLevel, typer.Option(help="The least serious messages to log.")] = "info",
    **source_options: Any,
) -> None:
    """Label a camera or a recorded drive, and publish or store the results."""
    chosen = locals() | source_options
    if context.args:  # never echoed: they may be the rest of a password
        raise SettingsError("run takes one source; quote one that has spaces, or list several in a TOML file")
    logging.getLogger("skyground").setLevel(log_level.upper())
    outputs = Outputs(**{each.name: chosen[each.name] for each in fields(Outputs) if each.init})
    run_source(source, chosen, outputs)
