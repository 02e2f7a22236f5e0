"""From a drive and a lens to a calibration file and its grid."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import cv2
import typer

from skyground.configs.loading import validate
from skyground.errors import OutputError, SettingsError
from skyground.models.scaling import fit_size, resize
from skyground.stream.frame import Frame
from skyground.stream.geometry.calibration import (
    Calibration,
    Camera,
    FieldOfView,
    as_toml,
    calibration_files,
    load_calibration,
)
from skyground.stream.geometry.lens import DistortionModel, Lens, check_fov
from skyground.stream.geometry.lens_files import LENS_SUFFIXES, load_lens
from skyground.stream.geometry.mounting import Mounting
from skyground.stream.sinks.sink import claim_file, protect_source, writing
from skyground.stream.sources.recorded import open_recorded
from skyground.tools import options
from skyground.tools.calibration.grid import draw_grid
from skyground.tools.calibration.horizon import MountingEstimate, estimate_mounting
from skyground.tools.calibration.steps import track_motion

_TRACKED_PIXELS, _GRID_PIXELS = 640 * 360, 1280 * 720
_USUAL_SECONDS, _MOST_FRAMES = 30, 3600

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CalibrationReport:
    calibration: Calibration  # as `Labeler` takes it
    estimate: MountingEstimate
    grid: Path


def calibrate(
    source: Annotated[Path, typer.Argument(help="A recorded source, of driving straight on flat ground.")] | str,
    out: Annotated[Path, typer.Option(help="The TOML file to write. The grid goes beside it, as NAME.grid.png.")] | str,
    *,
    height: Annotated[float, typer.Option(help="Metres from the ground up to the lens.")],
    fov: Annotated[float | None, typer.Option(help="Degrees from the upright frame's left edge to its right.")] = None,
    fisheye: Annotated[bool, typer.Option("--fisheye", help="The lens that --fov describes is a fisheye.")] = False,
    camera_info: Annotated[Path | None, typer.Option(help="A ROS, OpenCV, Kalibr or ORB-SLAM lens file.")] | str = None,
    calibration: Annotated[Path | None, typer.Option(help="A calibration file to take the lens from.")] | str = None,
    overwrite: options.Overwrite = False,
    **source_options: Any,
) -> CalibrationReport:
    """Finds the pitch and roll of a camera `height` metres up, from a recorded `source` of driving straight.

    The lens comes from `fov` (degrees across; `fisheye` if it is one), a `camera_info` file, a `calibration` file,
    or else the bag. It writes the calibration file `out`, and a metre grid beside it. `source_options` are those of
    `open_recorded`; without `end`, it reads 30 seconds.
    """
    source, out = Path(source), Path(out)
    validate(Mounting, {"height_m": height, "pitch_deg": 0}, "`height`")
    given = _given_lens(fov, fisheye, camera_info, calibration)
    # A calibration file may be renewed in place, but not the lens file that it names.
    named = calibration_files(Path(calibration)) if calibration else []
    lens_files = named[1:] or [path for path in named if path.suffix.lower() in LENS_SUFFIXES]
    grid = out.with_name(f"{out.stem}.grid.png") if out.name else out
    for kept in filter(None, (source, camera_info, *lens_files)):
        protect_source(Path(kept), out, grid)
    if out.suffix.lower() in LENS_SUFFIXES:
        raise OutputError(f"{out} would be read as a lens file, and a calibration is TOML; name it {out.stem}.toml")
    for path in (out, grid):
        claim_file(path, overwrite)

    if source_options.get("end") is None:
        source_options["end"] = (source_options.get("start") or 0) + _USUAL_SECONDS
    with open_recorded(source, **source_options) as drive:
        known = Calibration(given or drive.calibration.lens)
        if known.lens is None:
            why = f" ({drive.findings['lens']})" if drive.findings else ""
            raise SettingsError(f"the lens is not known{why}; give `fov`, `camera_info` or `calibration`")
        frames, lens = iter(drive), known.upright(drive.transform).lens_for(*drive.size)
        first, tracked = next(frames), _scaled(lens, min(_TRACKED_PIXELS, lens.width * lens.height))
        found = estimate_mounting(track_motion(_of_one_size(first, frames), tracked), tracked, height)
    whole, drawn = Calibration(lens, found.mounting), _scaled(lens, _GRID_PIXELS)
    text = as_toml(whole.camera(lens.width, lens.height))
    picture = draw_grid(resize(first.bgr, (drawn.width, drawn.height)), Camera(drawn, found.mounting))
    with writing(grid):
        grid.write_bytes(cv2.imencode(".png", picture)[1].tobytes())
    try:  # a lens that is cropped far off its axis fails the checks that typed numbers get
        validate(Lens, lens.model_dump(), f"{out} would be refused")
    except SettingsError as error:
        raise SettingsError(f"{error}. Write it yourself, with camera_info and {found.mounting.summary}") from None
    with writing(out):
        out.write_text(text, encoding="utf-8")
    return CalibrationReport(whole, found, grid)


def _given_lens(
    fov: float | None, fisheye: bool, camera_info: Path | str | None, calibration: Path | str | None
) -> Lens | FieldOfView | None:
    if sum(way is not None for way in (fov, camera_info, calibration)) > 1:
        raise SettingsError("give only one of `fov`, `camera_info` and `calibration`")
    if fov is not None:
        model: DistortionModel = "equidistant" if fisheye else "plumb_bob"
        check_fov(fov, model)
        return FieldOfView(fov_deg=fov, distortion_model=model)
    if fisheye:
        raise SettingsError("`fisheye` goes with `fov`; a file names its own distortion_model")
    if camera_info:
        return load_lens(Path(camera_info))
    return load_calibration(calibration).lens if calibration else None


def _scaled(lens: Lens, pixels: int) -> Lens:
    return lens.resized(*fit_size(lens.width, lens.height, pixels, multiple=2))


def _of_one_size(first: Frame, frames: Iterator[Frame]) -> Iterator[Frame]:
    """Up to where the size changes, since the lens may change with it."""
    for count, frame in enumerate(chain([first], frames)):
        if frame.bgr.shape != first.bgr.shape or count == _MOST_FRAMES:
            _log.info("Using only the first %d frames.", count)
            return
        yield frame
