"""The lens files of ROS, OpenCV, Kalibr and ORB-SLAM. Each is turned into the fields of a CameraInfo."""

import re
from pathlib import Path
from typing import Any

from skyground.configs.text_files import read_text
from skyground.errors import SettingsError, needs_extra
from skyground.stream.geometry.camera_info import lens_from_message
from skyground.stream.geometry.lens import Lens

LENS_SUFFIXES = (".yaml", ".yml", ".xml", ".json", ".ini")

Fields = dict[str, Any]

_KALIBR_MODELS = {"radtan": "plumb_bob", "none": "plumb_bob", "equi": "equidistant"}


def load_lens(path: Path, rectified: bool = False, camera: str | None = None) -> Lens:
    """`camera` chooses among those of a file that has several."""
    # OpenCV knows its formats by their first line, so nothing may come before it.
    text = re.sub(r"\A([ \t]*(#.*)?\n)+", "", read_text(path, error=SettingsError).replace("\r\n", "\n"))
    try:
        cameras = _cameras(text)
    except KeyError as error:
        raise SettingsError(f"{path} has no {error.args[0]}") from error
    except (AttributeError, TypeError, ValueError, RecursionError) as error:
        raise SettingsError(f"{path} cannot be read as a lens: {' '.join(str(error).split())[:200]}") from error
    if "" not in cameras and (camera or len(cameras) > 1) and camera not in cameras:
        raise SettingsError(
            f"{path} has the cameras {', '.join(cameras)}; in a calibration file, "
            f'choose one by camera = "{next(iter(cameras))}" beside camera_info'
        )
    return lens_from_message(cameras.get(camera or "", next(iter(cameras.values()))), rectified, path)


def _cameras(text: str) -> dict[str, Fields]:
    if re.search(r"(?m)^camera matrix\s*$", text):
        return _ros_ini(text)
    by_opencv = text.startswith(("%YAML", "<")) or "opencv-matrix" in text
    values = _parse_opencv(text) if by_opencv else _parse_yaml(text)
    if not isinstance(values, dict):
        raise ValueError("give a calibration from ROS, OpenCV, Kalibr or ORB-SLAM")
    if names := [name for name in values if re.fullmatch(r"cam\d+", str(name))]:
        return {name: _kalibr(values[name]) for name in names}
    if names := [name.removesuffix(".fx") for name in values if re.fullmatch(r"Camera\d?\.fx", str(name))]:
        return {name: _orb_slam(values, name) for name in names}
    if "fisheye_model" in values:  # as OpenCV's sample writes it
        values.setdefault("distortion_model", "equidistant" if values["fisheye_model"] else "plumb_bob")
    return {"": values}


def _parse_yaml(text: str) -> Any:
    """The first document: `ros2 topic echo` prints one for each message."""
    with needs_extra("ros"):
        from ruamel.yaml import YAML
        from ruamel.yaml.error import YAMLError
    try:
        return next(filter(None, YAML(typ="safe", pure=True).load_all(text)), None)
    except YAMLError as error:
        raise ValueError(f"it is not valid YAML: {error}") from error


def _parse_opencv(text: str) -> Any:
    import cv2  # here, since subscribers load the geometry and not OpenCV

    def plain(node: cv2.FileNode) -> Any:
        if node.isMap():
            return {key: plain(node.getNode(key)) for key in node.keys()}  # noqa: SIM118 (it is no dict)
        if node.isSeq():
            return [plain(node.at(index)) for index in range(node.size())]
        return node.real() if node.isReal() or node.isInt() else node.string()

    storage = cv2.FileStorage()
    try:
        storage.open(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        return plain(storage.root())
    except cv2.error as error:
        raise ValueError(f"OpenCV says {str(error).rpartition('error:')[2][-120:]}") from error


def _kalibr(camera: Fields) -> Fields:
    if camera["camera_model"] != "pinhole":
        raise ValueError(f"it has the model {camera['camera_model']}; calibrate with pinhole-radtan or pinhole-equi")
    model = _KALIBR_MODELS.get(camera["distortion_model"]) or camera["distortion_model"]
    return _fields(camera["resolution"], camera["intrinsics"], model, camera["distortion_coeffs"])


def _orb_slam(values: Fields, name: str) -> Fields:
    fisheye = values.get("Camera.type") == "KannalaBrandt8"
    coefficients = ("k1", "k2", "k3", "k4") if fisheye else ("k1", "k2", "p1", "p2", "k3")
    return _fields(
        [values["Camera.width"], values["Camera.height"]],
        [values[f"{name}.{key}"] for key in ("fx", "fy", "cx", "cy")],
        "equidistant" if fisheye else "plumb_bob",
        [values.get(f"{name}.{key}", 0) for key in coefficients],
    )


def _fields(size: list[int], intrinsics: list[float], model: str, d: list[float]) -> Fields:
    (width, height), (fx, fy, cx, cy) = size, intrinsics
    return {"width": width, "height": height, "k": [fx, 0, cx, 0, fy, cy, 0, 0, 1], "distortion_model": model, "d": d}


def _ros_ini(text: str) -> dict[str, Fields]:
    """The `ost.txt` of `camera_calibration`: [image], and then a section named after the camera."""
    cameras: dict[str, Fields] = {}
    size: Fields = {}
    _, *sections = re.split(r"(?m)^\[(.*)\]\s*$", re.sub(r"[#;].*", "", text))
    for name, body in zip(sections[::2], sections[1::2], strict=True):
        _, *entries = re.split(r"(?m)^([a-z][a-z ]*?)\s*$", body)
        numbers = dict(zip(entries[::2], map(str.split, entries[1::2]), strict=True))
        if name == "image":
            size = {side: "".join(numbers[side]) for side in ("width", "height")}
        elif "camera matrix" in numbers:
            matrices = {"k": numbers["camera matrix"], "d": numbers["distortion"], "p": numbers.get("projection", ())}
            cameras[name] = size | matrices
    return cameras or {"": {}}
