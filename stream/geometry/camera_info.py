"""Intrinsics as ROS gives them, from a file, a bag or a topic. They describe the frame as stored, before any turn."""

import re
from typing import Annotated, Any

import numpy as np
from pydantic import AliasChoices, BeforeValidator, Field, NonNegativeInt

from skyground.configs.loading import Section, validate
from skyground.errors import SettingsError
from skyground.stream.geometry.lens import Lens

_RECTIFIED = re.compile(r"(?<![a-z])(rect|rectified|undistorted)(?![a-z])")


def _flat(matrix: Any) -> Any:
    """Files give a matrix as its `data`, or as rows."""
    return np.ravel(np.array(matrix.get("data") if isinstance(matrix, dict) else matrix, object)).tolist()


def _aliased(*names: str, **options: Any) -> Any:
    return Field(validation_alias=AliasChoices(*names), **options)


_Matrix = Annotated[tuple[float, ...], BeforeValidator(_flat)]


class _Roi(Section, extra="ignore", from_attributes=True):
    x_offset: NonNegativeInt = 0
    y_offset: NonNegativeInt = 0
    width: NonNegativeInt = 0
    height: NonNegativeInt = 0


class CameraInfo(Section, extra="ignore", from_attributes=True, allow_inf_nan=True):
    """The message's fields, also as ROS 1, `camera_calibration` and OpenCV's samples spell them."""

    k: _Matrix = _aliased("camera_matrix", "k", "K", "cameraMatrix")
    d: _Matrix = _aliased("distortion_coefficients", "d", "D", "distCoeffs", "dist_coeffs")
    p: _Matrix = _aliased("projection_matrix", "p", "P", default=())
    width: int = _aliased("image_width", "width")
    height: int = _aliased("image_height", "height")
    distortion_model: str | None = None
    binning_x: NonNegativeInt = 0
    binning_y: NonNegativeInt = 0
    roi: _Roi = _Roi()


def info_topics(image_topic: str, raw: bool) -> list[str]:
    """Where the images' CameraInfo may be, the nearest first. image_transport puts it beside the raw topic."""
    parts = image_topic.strip("/").split("/")
    transported = not raw and not parts[-1].startswith("image")  # as image_raw/compressed is
    depths = range(min(2 + transported, len(parts) + 1))
    return ["/".join(["", *parts[: len(parts) - depth], "camera_info"]) for depth in depths]


def is_rectified(image_topic: str) -> bool:
    return bool(_RECTIFIED.search(image_topic.lower()))


def lens_from_message(message: Any, rectified: bool = False, origin: object = "CameraInfo") -> Lens:
    """From a `sensor_msgs/CameraInfo`, or a dict of its fields. `rectified` pictures have had distortion removed."""
    info = validate(CameraInfo, message, origin)
    k, model, d = info.k, info.distortion_model, info.d
    if rectified:
        k, model, d = tuple(value for index, value in enumerate(info.p) if index % 4 < 3), None, ()
    if model is None and len(d) == 4 and any(d):  # an ordinary calibration gives five or more
        raise SettingsError(
            f"{origin}: four coefficients may be a fisheye's; give distortion_model, as equidistant or plumb_bob"
        )
    if len(k) != 9 or not any(k):
        wanted = "3x4 projection matrix, which rectified pictures need" if rectified else "3x3 camera matrix"
        raise SettingsError(f"{origin} has no {wanted}; calibrate the camera, or give its field of view")
    whole = {"width": info.width, "height": info.height, "cx": k[2], "cy": k[5]}
    roi, crop = info.roi, {}
    if roi.width and roi.height:
        crop = {"width": roi.width, "height": roi.height, "cx": k[2] - roi.x_offset, "cy": k[5] - roi.y_offset}
    if roi.x_offset + roi.width > info.width or roi.y_offset + roi.height > info.height:
        whole |= crop  # some drivers state the region's size in place of the sensor's
    values = {"fx": k[0], "fy": k[4], "distortion_model": model or "plumb_bob", "distortion": d, "stored": True}
    lens = validate(Lens, whole | values, origin).model_copy(update=crop)
    # Binning that is alike on both axes is only a change of scale.
    across, down = info.binning_x or 1, info.binning_y or 1
    return lens if across == down else lens.resized(max(lens.width // across, 1), max(lens.height // down, 1))
