"""From what the user named to sources of frames."""

import logging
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
from skyground.stream.geometry.calibration import Calibration, calibration_files, load_calibration, read_calibration
from skyground.stream.sources.live.address import Address, is_live, parse_address, read_password
from skyground.stream.sources.live.camera import LiveCamera
from skyground.stream.sources.recorded import RecordedSource, open_recorded
from skyground.stream.sources.source import Source
from skyground.stream.transport.status import DEFAULT_CAMERA
from skyground.tools.provenance import source_note

log = logging.getLogger(__name__)

PASSWORD_VARIABLE = "SKYGROUND_PASSWORD"


@dataclass(frozen=True)
class SourceOptions:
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
    note: dict[str, Any] | None = None  # by which a recording finds a recorded source again


def name_cameras(source: str, name: str | None, given: Mapping[str, Any]) -> tuple[dict[str, CameraSettings], Path]:
    """The cameras by name, and the folder that their paths count from. `given` holds command-line settings."""
    if source.lower().endswith(".toml") and not is_live(source):
        if name or given:
            raise SettingsError(
                f"set each camera's name, mounting, calibration, odometry, transport, password and trust in {source}"
            )
        return load_cameras(Path(source)), Path(source).parent
    name = name or DEFAULT_CAMERA
    check_names([name])
    return {name: validate(CameraSettings, {"source": source, **given}, "")}, Path()


def open_feed(
    name: str,
    camera: CameraSettings,
    source_options: SourceOptions,
    *,
    folder: Path,
    stop: threading.Event,
    resources: ExitStack,
) -> Feed:
    """Paths count from `folder`. A live camera is not touched until its frames are asked for."""
    origin, calibration = _given_calibration(name, camera, folder)
    options = {"body_mask": camera.body_mask and folder / camera.body_mask.expanduser(), "calibration": calibration}
    if is_live(camera.source):
        source_options.refuse("a live camera")
        if camera.odometry:
            raise SettingsError("a live camera takes its odometry from a topic, which needs `skyground ros`")
        check_calibration(calibration, origin, None)
        return Feed(name, LiveCamera(camera_address(camera, folder), stop, camera.rotate), None, options)
    path = folder / camera.source
    reading: dict[str, Any] = asdict(source_options) | {"rotate": camera.rotate}
    source = resources.enter_context(open_recorded(path, **reading))
    check_calibration(calibration, origin, source)
    if camera.odometry:
        source.use_odometry(camera.odometry, folder, bool(calibration))
    return Feed(name, source, path, options, source_note(path, **reading))


def check_calibration(given: Calibration | None, origin: object, source: RecordedSource | None) -> None:
    """Refuses what the first frame would, before any output is made. A live camera's size is not known yet."""
    if given is None:
        return
    whole = given.completed(source.calibration.lens, source.calibration.mounting) if source else given
    try:
        whole.check_whole()
        if source:
            whole.upright(source.transform).camera(*source.size)
    except SettingsError as error:
        why = _lack(whole, source) if source else ""
        raise SettingsError(f"{origin}: {error}" + (f". {why}" if why else "")) from None


def tell_of_calibration(feed: Feed) -> None:
    """Says what a run without a calibration makes of a bag's own."""
    if isinstance(source := feed.source, RecordedSource) and not feed.labeler_options["calibration"]:
        if why := _lack(source.calibration, source):
            log.info("%s gives no metres without --calibration. %s", feed.path, why)
        elif source.findings:
            log.info("%s is calibrated: %s", feed.path, "; ".join(source.findings.values()))


def _lack(calibration: Calibration, source: RecordedSource) -> str:
    """Why a bag did not supply the first half that is missing."""
    missing = [half for half in source.findings if not getattr(calibration, half)]
    return f"The bag's {missing[0]}: {source.findings[missing[0]]}" if missing else ""


def _given_calibration(name: str, camera: CameraSettings, folder: Path) -> tuple[object, Calibration | None]:
    """With what to call it in errors."""
    if isinstance(camera.calibration, Path):
        path = folder / camera.calibration.expanduser()
        return path, load_calibration(path)
    origin = f"cameras.{name}.calibration"
    return origin, read_calibration(camera.calibration, folder, origin) if camera.calibration else None


def files_named(camera: CameraSettings, folder: Path) -> list[Path]:
    """What a camera's settings have the run read, besides its source."""
    names = [camera.body_mask, camera.password_file, camera.trust, camera.odometry]
    names += [camera.options.get(option) for option in ("ca_file", "cert_file", "key_file")]
    files = [folder / Path(name).expanduser() for name in names if name]
    return files + calibration_files(camera.calibration or {}, folder)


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
