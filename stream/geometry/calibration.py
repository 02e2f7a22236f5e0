"""What turns pixels into metres, and the file that holds it."""

import difflib
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import StrictFloat

from skyground.arrays import F64
from skyground.configs.loading import Section, read_toml, validate
from skyground.errors import SettingsError
from skyground.stream.geometry.lens import DistortionModel, Lens, check_fov
from skyground.stream.geometry.lens_files import LENS_SUFFIXES, load_lens
from skyground.stream.geometry.mounting import Mounting
from skyground.stream.result import IDENTITY, Transform

_LEAST_DEPRESSION = math.radians(3)  # of the picture's lower edge, which is then 19 camera heights away
_NO_LENS = "the calibration has no lens, and no CameraInfo came; add fov_deg or camera_info to it"
_NO_MOUNTING = "the calibration has no height_m and pitch_deg; `skyground calibrate` finds the pitch"
_MOUNTING_KEYS = Mounting.model_fields.keys() - {"stored"}
_LENS_KEYS = Lens.model_fields.keys() - {"stored"}


class FieldOfView(Section):
    """An ideal lens, for an upright frame of any shape."""

    fov_deg: StrictFloat  # from the left edge to the right
    distortion_model: DistortionModel = "plumb_bob"

    @property
    def summary(self) -> str:
        return f"{self.fov_deg:g} degrees wide"


class _CameraInfoFile(Section):
    camera_info: str
    rectified: bool = False
    camera: str | None = None  # in a file that has several


@dataclass(frozen=True)
class Camera:
    """A whole calibration, for upright frames of one size."""

    lens: Lens
    mounting: Mounting

    def pixels(self, ground: F64) -> F64:
        """...x2 pixels of ...x2 points on the ground, in metres ahead and left. NaN where the lens does not reach."""
        below = np.full((*ground.shape[:-1], 1), -self.mounting.height_m)
        return self.lens.pixels(np.concatenate([ground, below], axis=-1) @ self.mounting.axes)

    def rays(self, pixels: F64) -> F64:
        """...x3 unit rays in the level frame."""
        return self.lens.rays(pixels) @ self.mounting.axes.T


@dataclass(frozen=True)
class Calibration:
    """Either half may be missing, until `completed` takes it from a bag or a topic."""

    lens: Lens | FieldOfView | None = None
    mounting: Mounting | None = None

    def completed(self, lens: Lens | FieldOfView | None = None, mounting: Mounting | None = None) -> "Calibration":
        """What it has already stands."""
        return Calibration(self.lens or lens, self.mounting or mounting)

    def upright(self, transform: Transform) -> "Calibration":
        """Turns what came from ROS, which describes the stored frame, as a frame with this `transform` was turned."""
        lens = self.lens.upright(transform) if isinstance(self.lens, Lens) else self.lens
        return replace(self, lens=lens, mounting=self.mounting and self.mounting.upright(transform))

    def check_whole(self) -> None:
        """All that can be checked before a frame's size is known."""
        if self.lens is None or self.mounting is None:
            raise SettingsError(_NO_MOUNTING if self.lens else _NO_LENS)

    def lens_for(self, width: int, height: int) -> Lens:
        """For upright frames of this size."""
        if self.lens is None:
            raise SettingsError(_NO_LENS)
        if isinstance(self.lens, FieldOfView):
            return Lens.from_fov(self.lens.fov_deg, width, height, self.lens.distortion_model)
        self.lens.check_shape(width, height)
        return self.lens.resized(width, height)

    def camera(self, width: int, height: int) -> Camera:
        """For upright frames of this size. It refuses another shape, a missing half, and a view with no ground."""
        if self.mounting is None:
            raise SettingsError(_NO_MOUNTING)
        camera = Camera(self.lens_for(width, height), self.mounting.upright(IDENTITY))
        middle = np.stack([np.full(64, camera.lens.cx), np.linspace(0, height - 1, 64)], axis=1)
        if not (camera.rays(middle)[:, 2] < -math.sin(_LEAST_DEPRESSION)).any():
            raise SettingsError(f"no ground is in view at pitch_deg = {self.mounting.pitch_deg:g}; down is positive")
        return camera


def load_calibration(path: Path | str) -> Calibration:
    """The file's own numbers describe the upright frame. A `camera_info` that it names describes the stored one."""
    path = Path(path)
    if path.suffix.lower() in LENS_SUFFIXES:
        return Calibration(load_lens(path))
    return read_calibration(read_toml(path), path.parent, path)


def calibration_files(setting: Path | Mapping[str, Any], folder: Path = Path()) -> list[Path]:
    """What a calibration is read from: its file, unless it is a table of settings, and any `camera_info` it names."""
    if isinstance(setting, Path):
        path = folder / setting.expanduser()
        is_lens = path.suffix.lower() in LENS_SUFFIXES
        return [path] if is_lens else [path, *calibration_files(read_toml(path), path.parent)]
    named = setting.get("camera_info")
    return [folder / Path(named).expanduser()] if isinstance(named, str) else []


def read_calibration(table: Mapping[str, Any], folder: Path, origin: object) -> Calibration:
    """From the settings that a file would hold. Paths count from `folder`, and errors name `origin`."""
    values = dict(table)
    known = _MOUNTING_KEYS | _LENS_KEYS | FieldOfView.model_fields.keys() | _CameraInfoFile.model_fields.keys()
    if unknown := [name for name in values if name not in known]:
        close = difflib.get_close_matches(unknown[0].lower(), known, 1)
        advice = f"is it {close[0]}?" if close else f"a calibration has {', '.join(sorted(known))}"
        raise SettingsError(f"{origin}: {unknown[0]!r} is no setting; {advice}")
    if "height" in values and "height_m" not in values and ("width" not in values or type(values["height"]) is float):
        raise SettingsError(f"{origin}: height is the picture's, in pixels; the camera's, in metres, is height_m")
    if not values:
        raise SettingsError(f"{origin} is empty; `skyground calibrate` writes a calibration")
    placed = {name: values.pop(name) for name in _MOUNTING_KEYS & values.keys()}
    lens, mounting = _read_lens(values, folder, origin), validate(Mounting, placed, origin) if placed else None
    if isinstance(lens, Lens) and mounting and not lens.stored:
        try:
            Calibration(lens, mounting).camera(lens.width, lens.height)
        except SettingsError as error:
            raise SettingsError(f"{origin}: {error}") from None
    return Calibration(lens, mounting)


def _read_lens(values: dict[str, Any], folder: Path, origin: object) -> Lens | FieldOfView | None:
    if len(ways := [name for name in ("fx", "fov_deg", "camera_info") if name in values]) > 1:
        raise SettingsError(f"{origin}: give either {ways[0]} or {ways[1]}, not both")
    if "camera_info" in values:
        named = validate(_CameraInfoFile, values, f"{origin}, beside camera_info")
        return load_lens(folder / Path(named.camera_info).expanduser(), named.rectified, named.camera)
    if "fov_deg" not in values:
        return validate(Lens, values, origin) if values else None
    size = [values.pop(name) for name in ("width", "height") if name in values]
    view = validate(FieldOfView, values, f"{origin}, beside fov_deg")
    check_fov(view.fov_deg, view.distortion_model)
    if not size:
        return view
    if len(size) < 2 or not all(type(side) is int and side > 0 for side in size):
        raise SettingsError(f"{origin}: give both width and height, in whole pixels, or neither")
    return Lens.from_fov(view.fov_deg, size[0], size[1], view.distortion_model)


def as_toml(camera: Camera) -> str:
    """The text of a file that `load_calibration` reads."""
    values = camera.lens.model_dump(exclude_defaults=True) | camera.mounting.model_dump()
    del values["stored"]
    rounded = {name: round(value, 3) if isinstance(value, float) else value for name, value in values.items()}
    lines = [f"{name} = {json.dumps(value)}" for name, value in rounded.items()]
    return "\n".join(["# For the upright frame. Pitch is positive down; roll, right side down.", *lines, ""])
