"""Intrinsics as ROS gives them. They describe the frame as the source stores it, before any --rotate."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from skyground.configs.loading import validate
from skyground.errors import SettingsError, needs_extra
from skyground.stream.geometry.lens import Lens

_MOST_BYTES = 100_000
_RECTIFIED = re.compile(r"(?<![a-z])(rect|rectified|undistorted)(?![a-z])")


def info_topics(image_topic: str, raw: bool) -> list[str]:
    """Where the images' CameraInfo may be, the nearest first. image_transport puts it beside the raw topic."""
    parts = image_topic.strip("/").split("/")
    transported = not raw and not parts[-1].startswith("image")  # as image_raw/compressed is
    depths = range(min(2 + transported, len(parts) + 1))
    return ["/".join(["", *parts[: len(parts) - depth], "camera_info"]) for depth in depths]


def is_rectified(image_topic: str) -> bool:
    return bool(_RECTIFIED.search(image_topic.lower()))


def lens_from_message(message: Any, rectified: bool = False) -> Lens:
    """From a `sensor_msgs/CameraInfo` of ROS 1 or 2. `rectified` is for pictures whose distortion has been removed."""
    k, d, p = (getattr(message, name if hasattr(message, name) else name.upper()) for name in "kdp")
    size = message.width, message.height
    lens = _lens(size, k, message.distortion_model, d, p if rectified else None, "CameraInfo")
    roi = message.roi  # binning is only a change of scale
    if not (roi.width and roi.height):
        return lens
    crop = {"width": roi.width, "height": roi.height, "cx": lens.cx - roi.x_offset, "cy": lens.cy - roi.y_offset}
    return lens.model_copy(update=crop)


def load_camera_info(path: Path, rectified: bool = False) -> Lens:
    """From the YAML that `camera_calibration` writes, or that `ros2 topic echo` prints."""
    with needs_extra("ros"):
        from ruamel.yaml import YAML
        from ruamel.yaml.error import YAMLError
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise SettingsError(f"{path} is over {_MOST_BYTES:,} bytes, too long for one camera_info")
        values = next(filter(None, YAML(typ="safe", pure=True).load_all(path.read_bytes())), None)
    except OSError as error:
        raise SettingsError(f"cannot read {path}: {error.strerror}") from error
    except (YAMLError, ValueError, RecursionError) as error:
        raise SettingsError(f"{path} is not valid YAML: {' '.join(str(error).split())[:200]}") from error

    def field(*names: str) -> Any:
        found = [values[name] for name in names if name in values] if isinstance(values, dict) else []
        if not found:
            raise SettingsError(f"{path} has no {names[0]}; give a ROS camera_info file")
        return found[0].get("data") if isinstance(found[0], dict) else found[0]

    size = field("image_width", "width"), field("image_height", "height")
    k, d = field("camera_matrix", "k", "K"), field("distortion_coefficients", "d", "D")
    p = field("projection_matrix", "p", "P") if rectified else None
    try:
        return _lens(size, k, (values or {}).get("distortion_model"), d, p, path)
    except SettingsError:
        raise
    except (TypeError, ValueError) as error:
        raise SettingsError(f"{path}: its matrices must be flat lists of numbers") from error


def _lens(
    size: tuple[int, int],
    k: Sequence[float],
    model: str | None,
    d: Sequence[float],
    p: Sequence[float] | None,
    origin: object,
) -> Lens:
    if p is not None:
        k, model, d = [value for index, value in enumerate(p) if index % 4 < 3], None, ()
    if len(k) != 9 or not any(k):
        raise SettingsError(f"{origin} has no 3x3 camera matrix; calibrate the camera, or give its field of view")
    values = {name: float(k[index]) for name, index in {"fx": 0, "cx": 2, "fy": 4, "cy": 5}.items()}
    distortion = {"distortion_model": model or "plumb_bob", "distortion": tuple(map(float, d))}
    return validate(Lens, {"width": size[0], "height": size[1], "stored": True, **values, **distortion}, origin)
