"""From what the user named to sources of frames."""

import logging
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
from skyground.stream.selection import SourceOptions
from skyground.stream.sources.live.address import Address, is_live, parse_address
from skyground.stream.sources.live.camera import LiveCamera
from skyground.stream.sources.recorded import RecordedSource, open_recorded
from skyground.stream.sources.source import Source
from skyground.stream.transport.status import DEFAULT_CAMERA
from skyground.tools.provenance import source_note

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Feed:
    name: str
    source: Source
    path: Path | None  # of a recorded source
    labeler_options: dict[str, Any]  # this camera's own keywords for `Labeler`
    note: dict[str, Any] | None = None  # by which a recording finds a recorded source again

    def tell_of_calibration(self) -> None:
        """Says what a run makes of a bag's own, or that the bag contradicts the one that was given."""
        if not isinstance(source := self.source, RecordedSource):
            return
        if given := self.labeler_options["calibration"]:
            try:
                if given.mounting:
                    source.tf.check_optical(given.mounting, source.transform)
            except SettingsError as error:
                log.warning("%s: ROS messages in metres would be misplaced, since %s", self.path, error)
        elif why := _lack(source.calibration, source):
            log.info("%s gives no metres without --calibration. %s", self.path, why)
        elif source.findings:
            log.info("%s is calibrated: %s", self.path, "; ".join(source.findings.values()))


def split_options(options: Mapping[str, Any]) -> tuple[SourceOptions, dict[str, Any]]:
    """Those of a command's options that choose frames, and the camera's settings that were given."""
    given = {name: value for name, value in options.items() if value is not None and name != "source"}
    selected = SourceOptions(**{each.name: given[each.name] for each in fields(SourceOptions) if each.name in given})
    return selected, {name: value for name, value in given.items() if name in CameraSettings.model_fields}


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
    options = labeler_options(name, camera, folder)
    calibration, origin = options["calibration"], _calibration_origin(name, camera, folder)
    if is_live(camera.source):
        source_options.refuse("a live camera", "rotate")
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


def _lack(calibration: Calibration, source: RecordedSource) -> str:
    """Why a bag did not supply the first half that is missing."""
    missing = [half for half in source.findings if not getattr(calibration, half)]
    return f"The bag's {missing[0]}: {source.findings[missing[0]]}" if missing else ""


def labeler_options(name: str, camera: CameraSettings, folder: Path) -> dict[str, Any]:
    """A camera's own keywords for `Labeler`."""
    origin, table = _calibration_origin(name, camera, folder), camera.calibration
    given = read_calibration(table, folder, origin) if isinstance(table, dict) else table and load_calibration(origin)
    return {"body_mask": camera.body_mask and folder / camera.body_mask.expanduser(), "calibration": given}


def _calibration_origin(name: str, camera: CameraSettings, folder: Path) -> Any:
    """Its file, or its table's name."""
    given = camera.calibration
    return folder / given.expanduser() if isinstance(given, Path) else f"cameras.{name}.calibration"


def files_named(camera: CameraSettings, folder: Path) -> list[Path]:
    """What a camera's settings have the run read, besides its source."""
    names = [camera.body_mask, camera.password_file, camera.trust, camera.odometry]
    names += [camera.options.get(option) for option in ("ca_file", "cert_file", "key_file")]
    files = [folder / Path(name).expanduser() for name in names if name]
    return files + calibration_files(camera.calibration or {}, folder)


def camera_address(camera: CameraSettings, folder: Path) -> Address:
    password = camera.password(folder)
    return parse_address(camera.source, password, camera.transport, camera.options, trust=camera.trust, folder=folder)
