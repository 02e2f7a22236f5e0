"""From a drive and a lens to a calibration file and its grid."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import cv2

from skyground.arrays import U8
from skyground.configs.loading import validate
from skyground.errors import InputError, SettingsError
from skyground.models.scaling import fit_size, resize
from skyground.stream.frame import Frame
from skyground.stream.geometry.calibration import Calibration, Camera, FieldOfView, as_toml, load_calibration
from skyground.stream.geometry.camera_info import load_camera_info
from skyground.stream.geometry.lens import DistortionModel, Lens, check_fov
from skyground.stream.geometry.mounting import Mounting
from skyground.stream.sinks.sink import writing
from skyground.tools.calibration.grid import draw_grid
from skyground.tools.calibration.horizon import Estimate, estimate
from skyground.tools.calibration.steps import follow

_TRACKED_PIXELS, _GRID_PIXELS = 640 * 360, 1280 * 720
_MOST_FRAMES = 3600

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Outcome:
    camera: Camera
    estimate: Estimate
    grid: U8


def choose_lens(fov: float | None, fisheye: bool, camera_info: Path | None, calibration: Path | None) -> Calibration:
    """With none of them given, it is empty, for a bag's CameraInfo to complete."""
    if sum(way is not None for way in (fov, camera_info, calibration)) > 1:
        raise SettingsError("give only one of --fov, --camera-info and --calibration")
    if fov is not None:
        model: DistortionModel = "equidistant" if fisheye else "plumb_bob"
        check_fov(fov, model)
        return Calibration(FieldOfView(fov_deg=fov, distortion_model=model))
    if fisheye:
        raise SettingsError("--fisheye goes with --fov; a file names its own distortion_model")
    if camera_info:
        return Calibration(load_camera_info(camera_info))
    return Calibration(load_calibration(calibration).lens if calibration else None)


def calibrate(drive: Iterable[Frame], known: Calibration, height_m: float, finding: str = "") -> Outcome:
    """`finding` is what a bag said of its lens."""
    validate(Mounting, {"height_m": height_m, "pitch_deg": 0}, "--height")
    if known.lens is None:
        why = f" ({finding})" if finding else ""
        raise SettingsError(f"the lens is not known{why}; give --fov DEGREES, --camera-info FILE or --calibration FILE")
    frames = iter(drive)
    if (first := next(frames, None)) is None:
        raise InputError("the source has no frames there; check --start and --end")
    height, width = first.bgr.shape[:2]
    lens = known.upright(first.transform).lens_for(width, height)
    tracked = _scaled(lens, min(_TRACKED_PIXELS, width * height))
    found = estimate(follow(_alike(first, frames), tracked), tracked, height_m)
    camera = Calibration(lens, found.mounting).camera(width, height)
    drawn = _scaled(lens, _GRID_PIXELS)
    return Outcome(
        camera, found, draw_grid(resize(first.bgr, (drawn.width, drawn.height)), Camera(drawn, found.mounting))
    )


def grid_path(out: Path) -> Path:
    return out.with_suffix(".grid.png")


def save(outcome: Outcome, out: Path) -> None:
    with writing(grid_path(out)):
        grid_path(out).write_bytes(cv2.imencode(".png", outcome.grid)[1].tobytes())
    with writing(out):
        out.write_text(as_toml(outcome.camera), encoding="utf-8")


def report(outcome: Outcome, out: Path) -> str:
    found, mounting = outcome.estimate, outcome.camera.mounting
    roll = "The footage does not show the roll, so the camera is taken to be level; set roll_deg if it is not."
    if found.roll_error_deg is not None:
        roll = f"Roll {mounting.roll_deg:.1f} degrees (+-{found.roll_error_deg:.1f}), from {found.roll_from}."
    return (
        f"Pitch {mounting.pitch_deg:.2f} degrees down (+-{max(found.pitch_error_deg, 0.05):.2f}), "
        f"from {found.seconds:.1f} s of straight travel.\n{roll}\n"
        f"Wrote {out}. Check {grid_path(out)}: the blue line should lie on the horizon, and the squares be a metre."
    )


def _scaled(lens: Lens, pixels: int) -> Lens:
    return lens.resized(*fit_size(lens.width, lens.height, pixels, multiple=2))


def _alike(first: Frame, frames: Iterator[Frame]) -> Iterator[Frame]:
    """Up to where the size changes, since the lens may change with it."""
    for count, frame in enumerate(chain([first], frames)):
        if frame.bgr.shape != first.bgr.shape or count == _MOST_FRAMES:
            _log.info("Using only the first %d frames.", count)
            return
        yield frame
