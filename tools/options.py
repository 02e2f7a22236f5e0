"""Options that several commands share."""

import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Literal

import typer

Command = Callable[..., None]

Preset = Annotated[str, typer.Option(help="The settings and model to start from: default, fast, accurate or paper.")]
Model = Annotated[Path | None, typer.Option(help="A model bundle to use instead of the preset's.")]
Config = Annotated[Path | None, typer.Option(help="A TOML file of settings that override the preset's.")]
Threads = Annotated[
    int, typer.Option(min=1, help="The most threads that labelling may use. Results do not depend on it.")
]
CameraRotate = Annotated[int | None, typer.Option(help="Clockwise degrees that make the picture upright.")]
Transport = Annotated[Literal["tcp", "udp"] | None, typer.Option(help="For RTSP; tcp by default.")]
PasswordFile = Annotated[Path | None, typer.Option(help="The camera's password, in a file; or set SKYGROUND_PASSWORD.")]
Trust = Annotated[str | None, typer.Option(help="The camera's certificate: its sha256: fingerprint, or its file.")]
BodyMask = Annotated[Path | None, typer.Option(help="A picture that is white on the vehicle's own body.")]
Calibration = Annotated[
    Path | None, typer.Option(help="The camera's lens and mounting, for metres; `skyground calibrate` writes one.")
]
Odometry = Annotated[
    str | None, typer.Option(metavar="FILE_OR_TOPIC", help="The vehicle's poses: a TUM file, or an Odometry topic.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace output that exists already.")]
RecordRos = Annotated[bool, typer.Option("--record-ros", help="Also record the ROS 2 node's topics.")]
ViewPort = Annotated[int | None, typer.Option(min=0, max=65535, help="The live view's port.")]
Clips = Annotated[list[Path] | None, typer.Option(help="Unlabelled footage, or a folder of videos. May be repeated.")]
NewKind = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=CLASS", help="The class of a new name in the masks, as kerb=ground; may be repeated."),
]

# Which frames of a recorded source to take, and how.
Topic = Annotated[str | None, typer.Option(help="The camera topic of a bag that has several.")]
Track = Annotated[int | None, typer.Option(min=0, help="The video track of a file that has several, from 0.")]
Start = Annotated[float | None, typer.Option(help="Skip this many seconds of a recorded source.")]
End = Annotated[float | None, typer.Option(help="Stop this many seconds after its first frame.")]
Stride = Annotated[int, typer.Option(min=1, help="Take every Nth frame.")]
Fps = Annotated[float | None, typer.Option(help="The rate of a picture folder, or of a video that has no stamps.")]
Rotate = Annotated[int, typer.Option(help="Turn the frames clockwise: 0, 90, 180 or 270.")]
_SOURCE_OPTIONS = {"topic": Topic, "track": Track, "start": Start, "end": End, "stride": Stride, "fps": Fps}
_SOURCE_OPTIONS |= {"rotate": Rotate}
SOURCE_DEFAULTS = dict.fromkeys(_SOURCE_OPTIONS) | {"stride": 1, "rotate": 0}


def with_source_options(without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Gives a command those options, which reach it as `**source_options`, the keywords of `open_recorded`."""

    def decorate(command: Command) -> Command:
        *own, _ = inspect.signature(command).parameters.values()
        shared = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=SOURCE_DEFAULTS[name], annotation=kind)
            for name, kind in _SOURCE_OPTIONS.items()
            if name not in without
        ]
        command.__dict__["__signature__"] = inspect.Signature([*own, *shared])
        return command

    return decorate
