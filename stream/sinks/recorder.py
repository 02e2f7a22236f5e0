"""Writes results to MCAP so that a crash costs about a second. docs/recording-format.md describes the file."""

import json
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mcap.writer import Writer

from skyground.errors import OutputError, needs_extra
from skyground.stream.frame import Frame
from skyground.stream.mcap_file import Lags
from skyground.stream.recording import CLOSING, FORMAT_VERSION, OPENING, RecordedResult
from skyground.stream.result import Result
from skyground.stream.sinks.reservation import empty, reserve_file
from skyground.stream.sinks.ros.names import topic_prefix
from skyground.stream.sinks.sink import Sink, writing
from skyground.stream.timing import SECOND
from skyground.stream.transport.wire import encode_result

_CHUNK_BYTES = 8 << 20  # only full-size ROS images fill a chunk before its second is over
_SYNC_PERIOD = 0.5  # seconds

_Serialise = Callable[[Result, Frame | None, bytes], dict[int, bytes]]  # with the payload; gives messages by channel


class Recorder(Sink):
    """One file for any number of cameras and threads. An earlier one stays until the first result.

    Set `partial` before closing if frames are missing; leaving a `with` block by an exception does so.
    """

    def __init__(
        self, path: Path, *, settings: Mapping[str, Any], model: str, overwrite: bool = False, ros: bool = False
    ) -> None:
        if path.suffix.lower() != ".mcap" and path.suffix != ".part":
            raise OutputError(f"{path}: a recording's name must end in .mcap")
        self._ros_channels = None
        if ros:
            with needs_extra("ros"):
                from skyground.stream.sinks.ros.channels import RosChannels
            self._ros_channels = RosChannels
        self.partial = False
        self.notes: dict[str, Any] = {}  # stored on closing
        self.sources: dict[str, Any] = {}  # each camera's note of its source; set before the first result
        self._path = path
        self._opening = {
            "format": str(FORMAT_VERSION),
            "version": version("skyground"),
            "model": model,
            "settings": json.dumps(settings),
        }
        self._started = False
        self._log_clock = _LogClock()
        self._lags = Lags()
        self._cameras: dict[str, _Serialise] = {}
        self._prefixes: set[str] = set()
        self._chunk_stamps: dict[str, int] = {}  # of each camera's first result in the unwritten chunk
        self._chunk_began = 0.0
        self._failure: OutputError | None = None
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._syncer = threading.Thread(target=self._keep_synced, name="recorder", daemon=True)
        self._reservation = ExitStack()
        self._file = self._reservation.enter_context(reserve_file(path, overwrite))

    def write(self, result: Result, frame: Frame | None) -> None:
        payload = encode_result(result)
        with self._lock, self._writing():
            if not self._started:
                self._start()
            if abs(result.stamp_ns - self._chunk_stamps.get(result.camera, result.stamp_ns)) >= SECOND:
                self._end_chunk()
            if not self._chunk_stamps:
                self._chunk_began = time.monotonic()
            self._chunk_stamps.setdefault(result.camera, result.stamp_ns)
            if result.camera not in self._cameras:
                self._cameras[result.camera] = self._add_camera(result.camera)
            log_time = max(self._log_clock.time(result, frame), 0)
            self._lags.add(log_time, max(result.stamp_ns, 0))
            for channel, data in self._cameras[result.camera](result, frame, payload).items():
                self._writer.add_message(channel, log_time, data, max(result.stamp_ns, 0), result.index % 2**32)

    def close(self) -> None:
        with self._reservation:
            if not self._started or self._file.closed:
                return
            self._closing.set()
            if self._syncer.is_alive():
                self._syncer.join()
            with self._lock, self._writing():
                self._end_chunk()
                closing = {"partial": self.partial, "notes": self.notes, "lags": self._lags.span}
                self._writer.add_metadata(CLOSING, {key: json.dumps(value) for key, value in closing.items()})
                self._writer.finish()
                self._file.flush()
                os.fsync(self._file.fileno())

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.partial = self.partial or error is not None
        self.close()

    def _start(self) -> None:
        self._started = True
        empty(self._file)
        self._writer = Writer(self._file, chunk_size=_CHUNK_BYTES)
        self._writer.start(profile="ros2" if self._ros_channels else "")
        self._writer.add_metadata(OPENING, {**self._opening, "sources": json.dumps(self.sources)})
        self._end_chunk()
        self._syncer.start()

    def _add_camera(self, camera: str) -> _Serialise:
        prefix = topic_prefix(camera)
        while prefix in self._prefixes:
            prefix += "_"
        self._prefixes.add(prefix)
        if self._ros_channels:
            return self._ros_channels(self._writer, prefix, camera).serialise
        channel = self._writer.register_channel(f"{prefix}/result", "msgpack", 0, {"camera": camera})
        return lambda result, frame, payload: {channel: payload}

    def _end_chunk(self) -> None:
        self._writer.flush()
        self._chunk_stamps.clear()

    def _keep_synced(self) -> None:
        """Writes out a chunk that a slow or stalled source leaves waiting, and gets it past the system's cache."""
        synced = 0
        with suppress(OutputError):  # kept, for the next `write` or `close` to raise
            while not self._closing.wait(_SYNC_PERIOD):
                with self._lock, self._writing():
                    if self._chunk_stamps and time.monotonic() - self._chunk_began >= 1:
                        self._end_chunk()
                    written = self._file.tell()
                if written > synced:
                    with self._writing():  # outside the lock: a slow disk must not hold up labelling
                        os.fsync(self._file.fileno())
                    synced = written

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """After one failure nothing more is written, since it would follow a torn record."""
        if self._failure:
            raise self._failure
        try:
            with writing(self._path):
                yield
        except OutputError as error:
            self._failure = error
            raise


class _LogClock:
    """When each frame was recorded, in Unix time."""

    def __init__(self) -> None:
        self._began_ns = 0
        self._last: dict[str, tuple[int, int, int]] = {}  # each camera's last stamp, elapsed time and log time

    def time(self, result: Result, frame: Frame | None) -> int:
        if frame and frame.log_time_ns is not None:  # a bag's, or a live camera's
            return frame.log_time_ns
        if isinstance(result, RecordedResult):
            return result.log_time_ns
        if result.clock in ("unix", "ros"):
            return result.stamp_ns
        # The source does not say when. Its stamps are counted from now, so that players keep its pace.
        self._began_ns = self._began_ns or time.time_ns()
        elapsed_ns = frame.elapsed_ns if frame else 0  # which runs on where the stamps start again
        last_stamp, last_elapsed, log_time = self._last.get(
            result.camera, (result.stamp_ns, elapsed_ns, self._began_ns)
        )
        log_time += max(result.stamp_ns - last_stamp, elapsed_ns - last_elapsed, 0)
        self._last[result.camera] = result.stamp_ns, elapsed_ns, log_time
        return log_time
