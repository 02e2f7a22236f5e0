"""`skyground run`."""

import logging
import threading
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from skyground.errors import SettingsError
from skyground.tools import options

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
        Path | None, typer.Option(help="Write a video of the frames, with kinds, things and the scan.")
    ] = None,
    record: Annotated[Path | None, typer.Option(help="An MCAP file for the results.")] = None,
    record_ros: Annotated[bool, typer.Option("--record-ros", help="Also record the ROS 2 node's topics.")] = False,
    overwrite: options.Overwrite = False,
    view: Annotated[bool, typer.Option("--view", help="Show the results in a browser on this machine.")] = False,
    view_port: Annotated[int | None, typer.Option(min=0, max=65535, help="The live view's port.")] = None,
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
    import skyground
    from skyground.stream.recording import is_recording
    from skyground.tools.running.feeds import SourceOptions, files_named, name_cameras, open_feed, tell_of_calibration
    from skyground.tools.running.labelling import label_feeds
    from skyground.tools.running.outputs import Outputs
    from skyground.tools.running.republishing import republish

    if context.args:  # never echoed: they may be the rest of a password
        raise SettingsError("run takes one source; quote one that has spaces, or list several in a TOML file")
    logging.getLogger("skyground").setLevel(log_level.upper())
    stop = threading.Event()
    selected = SourceOptions(timestamps=timestamps, **source_options)
    outputs = Outputs(
        publish=publish,
        wait_for=wait_for,
        keys=keys,
        insecure=insecure,
        masks=masks,
        kind_masks=kind_masks,
        overlay=overlay,
        record=record,
        record_ros=record_ros,
        overwrite=overwrite,
        view=view,
        view_port=view_port,
        metrics_port=metrics_port,
    )
    mounting = {"rotate": rotate, "body_mask": body_mask, "calibration": calibration, "odometry": odometry}
    access = {"transport": transport, "password_file": password_file, "trust": trust}
    given = {name: value for name, value in (mounting | access).items() if value is not None}

    republishing = "://" not in source and is_recording(source)
    if places and not (republishing and outputs.shows):
        raise SettingsError("--source tells --view where a recording's pictures are; it goes only with those two")
    if republishing:
        if given or camera or model or config or preset != "default":
            raise SettingsError("a recording is not labelled again; leave out the camera and model options")
        lines = republish(Path(source), selected, outputs, realtime, stop, places or ())
    else:
        cameras, folder = name_cameras(source, camera, given)
        inputs = [timestamps, model, config, Path(source) if source.lower().endswith(".toml") else None]
        for path in inputs + [path for settings in cameras.values() for path in files_named(settings, folder)]:
            if path:
                outputs.protect(path)
        with ExitStack() as resources:
            feeds = [
                open_feed(name, settings, selected, folder=folder, stop=stop, resources=resources)
                for name, settings in cameras.items()
            ]
            for feed in feeds:
                tell_of_calibration(feed)
            new_labeler = partial(skyground.Labeler, preset=preset, threads=threads, model=model, config=config)
            lines = label_feeds(feeds, new_labeler, outputs, realtime, stop)
    typer.echo("\n".join(lines))
