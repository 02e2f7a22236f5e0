"""From what the user named to sources of frames."""

import os
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from skyground.configs.cameras import CameraSettings, check_names, load_cameras
from skyground.configs.loading import validate
from skyground.errors import SettingsError
from skyground.stream.sources.live.address import Address, is_live, parse_address, read_password
from skyground.stream.sources.live.camera import Camera
from skyground.stream.sources.recorded import open_recorded
from skyground.stream.sources.source import Source
from skyground.stream.transport.status import DEFAULT_CAMERA

PASSWORD_VARIABLE = "SKYGROUND_PASSWORD"


@dataclass(frozen=True)
class Choice:
    """Which frames of a recorded source to take, and how to time them."""

    topic: str | None = None
    track: int | None = None
    fps: float | None = None
    timestamps: Path | None = None
    start: float | None = None
    end: float | None = None
    stride: int = 1

    def refuse(self, source: str, *allowed: str) -> None:
        for field in fields(self):
            if field.name not in allowed and getattr(self, field.name) != field.default:
                raise SettingsError(f"--{field.name} does not apply to {source}")


@dataclass(frozen=True)
class Feed:
    name: str
    source: Source
    path: Path | None  # of a recorded source
    labeler_options: dict[str, Any]  # this camera's own keywords for `Labeler`


def name_cameras(source: str, name: str | None, given: Mapping[str, Any]) -> tuple[dict[str, CameraSettings], Path]:
    """The cameras by name, and the folder that their paths count from. `given` holds command-line settings."""
    if source.lower().endswith(".toml") and not is_live(source):
        if name or given:
            raise SettingsError(f"set each camera's name, mounting, transport, password and trust in {source}")
        return load_cameras(Path(source)), Path(source).parent
    name = name or DEFAULT_CAMERA
    check_names([name])
    return {name: validate(CameraSettings, {"source": source, **given}, "")}, Path()


def open_feed(
    name: str,
    camera: CameraSettings,
    choice: Choice,
    *,
    folder: Path,
    stop: threading.Event,
    resources: ExitStack,
) -> Feed:
    """Paths count from `folder`. A live camera is not touched until its frames are asked for."""
    options = {"body_mask": camera.body_mask and folder / camera.body_mask.expanduser()}
    if is_live(camera.source):
        choice.refuse("a live camera")
        return Feed(name, Camera(camera_address(camera, folder), stop, camera.rotate), None, options)
    path = folder / camera.source
    source = resources.enter_context(open_recorded(path, **asdict(choice), rotate=camera.rotate))
    return Feed(name, source, path, options)


def files_named(camera: CameraSettings, folder: Path) -> list[Path]:
    """What a camera's settings have the run read, besides its source."""
    names = [camera.body_mask, camera.password_file, camera.trust]
    names += [camera.options.get(option) for option in ("ca_file", "cert_file", "key_file")]
    return [folder / Path(name).expanduser() for name in names if name]


def camera_address(camera: CameraSettings, folder: Path = Path()) -> Address:
    if camera.password_file:
        password = read_password(folder / camera.password_file.expanduser())
    elif camera.password_env:
        password = os.environ.get(camera.password_env, "")
        if not password:
            raise SettingsError("the environment variable that password_env names is not set")
    else:
        # The variable may be meant for another camera, so one without a user does not take it.
        password = os.environ.get(PASSWORD_VARIABLE, "") if "@" in camera.source else ""
    return parse_address(camera.source, password, camera.transport, camera.options, trust=camera.trust, folder=folder)
