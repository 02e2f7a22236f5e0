"""`skyground calibrate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import skyground
from skyground.tools import options


@options.with_source_options(without=["stride"])
def command(
    context: typer.Context,
    source: Annotated[Path, typer.Argument(help="A video, picture folder or bag of driving straight on flat ground.")],
    height: Annotated[float, typer.Option(help="Metres from the ground up to the lens.")],
    out: Annotated[Path, typer.Option(help="The TOML file to write. The grid goes beside it, as NAME.grid.png.")],
    fov: Annotated[float | None, typer.Option(help="Degrees from the upright frame's left edge to its right.")] = None,
    fisheye: Annotated[bool, typer.Option("--fisheye", help="The lens that --fov describes is a fisheye.")] = False,
    camera_info: Annotated[
        Path | None, typer.Option(help="A lens file from ROS, OpenCV, Kalibr or ORB-SLAM, if no bag tells the lens.")
    ] = None,
    calibration: Annotated[Path | None, typer.Option(help="A calibration file to take the lens from.")] = None,
    overwrite: options.Overwrite = False,
    **source_options: Any,
) -> None:
    """Find the camera's pitch and roll from a short drive, and draw a metre grid to check them by.

    Without --end, it reads 30 seconds.
    """
    report = skyground.calibrate(**context.params)
    found = report.estimate
    roll = "The footage does not show the roll, so the camera is taken to be level; set roll_deg if it is not."
    if found.roll_error_deg is not None:
        roll = f"Roll {found.mounting.roll_deg:.1f} degrees (+-{found.roll_error_deg:.1f}), from {found.roll_from}."
    typer.echo(
        f"Pitch {found.mounting.pitch_deg:.2f} degrees down (+-{max(found.pitch_error_deg, 0.05):.2f}), "
        f"from {found.seconds:.1f} s of straight travel.\n{roll}\n"
        f"Wrote {out}. Check {report.grid}: the blue line should lie on the horizon, and the squares be a metre."
    )
