"""`skyground calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from skyground.tools import options


def command(
    source: Annotated[Path, typer.Argument(help="A video, picture folder or bag of driving straight on flat ground.")],
    height: Annotated[float, typer.Option(help="Metres from the ground up to the lens.")],
    out: Annotated[Path, typer.Option(help="The file to write. The grid goes beside it, as NAME.grid.png.")],
    fov: Annotated[float | None, typer.Option(help="Degrees from the upright frame's left edge to its right.")] = None,
    fisheye: Annotated[bool, typer.Option("--fisheye", help="The lens that --fov describes is a fisheye.")] = False,
    camera_info: Annotated[
        Path | None, typer.Option(help="A ROS camera_info YAML to take the lens from, if no bag tells it.")
    ] = None,
    calibration: Annotated[Path | None, typer.Option(help="A calibration file to take the lens from.")] = None,
    topic: options.Topic = None,
    track: options.Track = None,
    fps: options.Fps = None,
    start: options.Start = None,
    end: Annotated[float | None, typer.Option(help="Stop at this many seconds. By default, 30 after --start.")] = None,
    rotate: options.Rotate = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Find the camera's pitch and roll from a short drive, and draw a metre grid to check them by."""
    from skyground.stream.sinks.sink import claim_file, protect_source
    from skyground.stream.sources.recorded import open_recorded
    from skyground.tools.calibration.calibrating import calibrate, choose_lens, grid_path, report, save

    known = choose_lens(fov, fisheye, camera_info, calibration)
    for kept in filter(None, (source, camera_info)):
        protect_source(kept, out)
    for path in (out, grid_path(out)):
        claim_file(path, overwrite)
    end = (start or 0) + 30 if end is None else end
    with open_recorded(source, topic=topic, track=track, fps=fps, start=start, end=end, rotate=rotate) as drive:
        outcome = calibrate(drive, known.completed(drive.calibration.lens), height, drive.findings.get("lens", ""))
    save(outcome, out)
    typer.echo(report(outcome, out))
