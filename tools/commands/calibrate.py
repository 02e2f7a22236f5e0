"""`skyground calibrate`."""

from typing import Any

import typer

from skyground.tools import options
from skyground.tools.calibration.calibrating import calibrate


@options.taken_from(calibrate, options.source_options, without=["stride"])
def command(**given: Any) -> None:
    """Find the camera's pitch and roll from a short drive, and draw a metre grid to check them by.

    Without --end, it reads 30 seconds.
    """
    report = calibrate(**given)
    found = report.estimate
    roll = "The footage does not show the roll, so the camera is taken to be level; set roll_deg if it is not."
    if found.roll_error_deg is not None:
        roll = f"Roll {found.mounting.roll_deg:.1f} degrees (+-{found.roll_error_deg:.1f}), from {found.roll_from}."
    typer.echo(
        f"Pitch {found.mounting.pitch_deg:.2f} degrees down (+-{max(found.pitch_error_deg, 0.05):.2f}), "
        f"from {found.seconds:.1f} s of straight travel.\n{roll}\n"
        f"Wrote {given['out']}. Check {report.grid}: the blue line should be the horizon, and the squares a metre."
    )
