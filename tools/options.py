"""Options that several commands share, and how a command takes its options from a function."""

import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer

Preset = Annotated[str, typer.Option(help="The settings and model to start from: default, fast, accurate or paper.")]
Model = Annotated[Path | None, typer.Option(help="A model bundle to use instead of the preset's.")]
Config = Annotated[Path | None, typer.Option(help="A TOML file of settings that override the preset's.")]
Threads = Annotated[int, typer.Option(min=1, help="Threads for the neural network. Results do not depend on it.")]
BodyMask = Annotated[Path | None, typer.Option(help="A picture that is white on the vehicle's own body.")]
Calibration = Annotated[
    Path | None, typer.Option(help="The camera's lens and mounting, for metres; `skyground calibrate` writes one.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace output that exists already.")]
RecordRos = Annotated[bool, typer.Option("--record-ros", help="Also record the ROS 2 node's topics.")]
ViewPort = Annotated[int | None, typer.Option(min=0, max=65535, help="The live view's port.")]
BundleOut = Annotated[Path, typer.Option(help="The bundle to write.")]
Clips = Annotated[list[Path] | None, typer.Option(help="Unlabelled footage, or a folder of videos. May be repeated.")]
NewKind = Annotated[
    list[str] | None, typer.Option(metavar="NAME=CLASS", help="A new name's class, as kerb=ground; may be repeated.")
]


def source_options(
    topic: Annotated[str | None, typer.Option(help="The camera topic of a bag that has several.")] = None,
    track: Annotated[int | None, typer.Option(min=0, help="The video track of a file with several, from 0.")] = None,
    start: Annotated[float | None, typer.Option(help="Skip this many seconds of a recorded source.")] = None,
    end: Annotated[float | None, typer.Option(help="Stop this many seconds after its first frame.")] = None,
    stride: Annotated[int, typer.Option(min=1, help="Take every Nth frame.")] = 1,
    fps: Annotated[float | None, typer.Option(help="The rate of a picture folder, or a video with no stamps.")] = None,
    rotate: Annotated[int, typer.Option(help="Turn the frames clockwise: 0, 90, 180 or 270.")] = 0,
) -> None:
    """Keywords of `open_recorded`."""


def camera_options(
    rotate: Annotated[int | None, typer.Option(help="Clockwise degrees that make the picture upright.")] = None,
    body_mask: BodyMask = None,
    calibration: Calibration = None,
    odometry: Annotated[
        str | None, typer.Option(metavar="FILE_OR_TOPIC", help="The vehicle's poses: a TUM file, or an Odometry topic.")
    ] = None,
    transport: Annotated[Literal["tcp", "udp"] | None, typer.Option(help="For RTSP; tcp by default.")] = None,
    password_file: Annotated[
        Path | None, typer.Option(help="A file with the password; or set SKYGROUND_PASSWORD.")
    ] = None,
    trust: Annotated[
        str | None, typer.Option(help="The camera's certificate: a sha256: fingerprint or a file.")
    ] = None,
) -> None:
    """Fields of `CameraSettings`."""


def model_options(preset: Preset = "default", model: Model = None, config: Config = None, threads: Threads = 1) -> None:
    """Keywords of `Labeler`."""


def taken_from(*functions: Callable[..., object], without: Collection[str] = ()) -> Callable[[Any], Any]:
    """Adds their parameters to a command's own, which win. The command gets them as `**keywords`.

    Of a union such as `Config | str`, the command line takes the first member. The rest are for Python's callers.
    """

    def decorate(command: Any) -> Any:
        parameters = {}
        for function in (*functions, command):
            for name, each in inspect.signature(function).parameters.items():
                kind = get_args(each.annotation)[0] if get_origin(each.annotation) is Union else each.annotation
                if each.kind != each.VAR_KEYWORD and name not in without:
                    parameters[name] = each.replace(kind=each.KEYWORD_ONLY, annotation=kind)
        command.__signature__ = inspect.Signature(list(parameters.values()))
        return command

    return decorate
