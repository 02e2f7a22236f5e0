"""What `skyground info` says."""

import os
import platform
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import av
import zmq
from llvmlite import binding as llvm

import skyground
from skyground.errors import SkygroundError
from skyground.stream.geometry.calibration import Calibration
from skyground.stream.pipeline.label.body import BodyMask
from skyground.stream.recording import Recording, is_recording
from skyground.stream.selection import SourceOptions
from skyground.stream.sources.live.camera import describe_camera
from skyground.stream.sources.recorded import RecordedSource
from skyground.stream.sources.source import Source
from skyground.stream.transport import wire
from skyground.tools.cells import counted
from skyground.tools.running.feeds import Feed, camera_address, name_cameras, open_feed

Facts = Iterator[tuple[str, object]]

_LIBRARIES = ("numpy", "numba", "opencv-python-headless", "onnxruntime", "treelite", "av", "pyzmq", "msgpack")
_EXTRAS = {"ros": "rosbags", "batch": "distributed", "metrics": "prometheus-client", "train": "lightgbm"}
_EXTRAS |= {"encoder": "torch", "tl2cgen": "tl2cgen"}
_FEATURES = ("sse4.2", "avx2", "fma", "avx512f", "avx512vnni", "avxvnni", "amx-int8", "neon", "dotprod", "i8mm", "sve")


def installation_facts() -> Facts:
    yield "skyground", f"{version('skyground')}, wire version {wire.VERSION}"
    yield "python", f"{platform.python_version()} on {platform.platform()}"
    yield "libraries", ", ".join(f"{name} {_version(name) or 'missing'}" for name in _LIBRARIES)
    yield "native", f"FFmpeg {av.ffmpeg_version_info}, libzmq {zmq.zmq_version()}"
    yield "extras", ", ".join(extra for extra, package in _EXTRAS.items() if _version(package)) or "none"
    features = llvm.get_host_cpu_features()
    yield "cpu", f"{llvm.get_host_cpu_name()}, {counted(os.cpu_count() or 1, 'core')}"
    yield "cpu features", " ".join(name for name in _FEATURES if features.get(name))


def model_facts(preset: str = "default", model: Path | None = None, config: Path | None = None) -> Facts:
    labeler = skyground.Labeler(preset=preset, model=model, config=config)
    yield "preset", preset
    yield "model", labeler.model_hash
    yield "kinds", ", ".join(labeler.kinds)


def source_facts(source: str, chosen: SourceOptions, given: Mapping[str, object]) -> Facts:
    """`given` holds a camera's command-line settings."""
    if is_recording(source):
        yield from _recording_facts(source)
        return
    cameras, folder = name_cameras(source, None, given)
    failures = []
    for name, settings in cameras.items():
        if len(cameras) > 1:
            yield "camera", name
        try:
            with ExitStack() as resources:
                feed = open_feed(name, settings, chosen, folder=folder, stop=threading.Event(), resources=resources)
                if body_mask := feed.labeler_options["body_mask"]:
                    BodyMask(body_mask)  # refuses one that a run would
                if feed.source.live:
                    yield from describe_camera(camera_address(settings, folder)).items()
                else:
                    yield from _drive_facts(feed.path, feed.source)
                yield from _calibration_facts(feed)
        except SkygroundError as error:
            failures.append(str(error))
    if failures:
        raise SkygroundError("; ".join(failures))


def _drive_facts(path: Path | None, source: Source) -> Facts:
    first = next(iter(source))
    yield "source", path
    yield "size", f"{first.bgr.shape[1]}x{first.bgr.shape[0]} upright"
    yield "rate", f"{source.rate:.6g} frames a second"
    yield "frames", f"about {source.count}, {source.count / source.rate:.1f} s" if source.count else "not stated"
    yield "first stamp", f"{first.stamp_ns} ns on the {first.clock} clock"
    if first.frame_id:
        yield "frame id", first.frame_id


def _calibration_facts(feed: Feed) -> Facts:
    given, told = feed.labeler_options["calibration"] or Calibration(), feed.source.calibration
    findings = feed.source.findings if isinstance(feed.source, RecordedSource) else {}
    for half in ("lens", "mounting"):
        if own := getattr(given, half):
            yield half, f"{own.summary}, from the calibration"
        elif half in findings:
            yield half, findings[half]
    whole = given.completed(told.lens, told.mounting)
    yield "metres", "yes" if whole.lens and whole.mounting else "no; see `skyground calibrate`"


def _recording_facts(path: str) -> Facts:
    with Recording(path) as recording:
        yield "recording", f"{path}{' (partial)' if recording.partial else ''}"
        yield "cameras", ", ".join(recording.cameras)
        yield "results", recording.count
        yield "rate", f"{recording.rate:.6g} a second"
        yield "model", recording.model
        if first := next(iter(recording), None):
            yield "kinds", ", ".join(first.kind_names)
            yield "metres", "yes" if first.scan else "no"


def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None
