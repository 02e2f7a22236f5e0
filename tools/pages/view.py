"""The live view. Labelling only leaves its newest result here; a picture is encoded when a browser asks for one."""

import logging
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from flask import request

from skyground.stream.frame import Frame
from skyground.stream.result import Result
from skyground.stream.sinks.sink import Sink
from skyground.stream.transport.health import recent_rate
from skyground.stream.transport.status import Status
from skyground.tools.pages.server import PageServer, create_app
from skyground.tools.pages.snapshot import encode_snapshot

log = logging.getLogger(__name__)

USUAL_PORT = 8765
ENCODING_SHARE = 0.1  # of one core, however large the frames are and however many tabs are open


@dataclass
class _Camera:
    state: str = "starting"
    detail: str = ""
    result: Result | None = None
    frame: Frame | None = None
    arrivals: deque[float] = field(default_factory=lambda: deque(maxlen=256))  # monotonic seconds

    def summary(self) -> dict[str, Any]:
        status = {"state": self.state, "detail": self.detail}
        if self.result is None:
            return status
        now = time.monotonic()
        received_ns = self.result.received_ns
        return status | {
            "index": self.result.index,
            "drops": self.result.drops,
            "rate": recent_rate(self.arrivals, now),
            "age": max(0, time.time_ns() - received_ns) / 1e9 if received_ns else now - self.arrivals[-1],
        }


class LiveView(Sink):
    """A page on loopback that shows each camera's newest result. Any thread may feed it."""

    def __init__(self, port: int | None = None) -> None:
        self._cameras: dict[str, _Camera] = {}
        self._cameras_lock = threading.Lock()  # never held while encoding or sending
        self._snapshots: dict[str, tuple[Result, dict[str, Any]]] = {}
        self._snapshots_lock = threading.Lock()
        self._rest_until = 0.0

        app = create_app("view.html")
        app.add_url_rule("/api/live", "live", self._answer)
        self._server = PageServer(app, port, USUAL_PORT)
        self.url = self._server.url
        log.info("Live view: %s", self.url)

    def write(self, result: Result, frame: Frame | None) -> None:
        with self._cameras_lock:
            camera = self._cameras.setdefault(result.camera, _Camera(state="ok"))
            camera.result, camera.frame = result, frame
            camera.arrivals.append(time.monotonic())

    def write_status(self, status: Status) -> None:
        with self._cameras_lock:
            shown = self._cameras.setdefault(status.camera, _Camera())
            shown.state, shown.detail = status.state, status.reason

    def close(self) -> None:
        self._server.close()

    def _answer(self) -> dict[str, Any]:
        """Every camera's figures, and the snapshot of the one named by `camera`, unless the page `has` it already."""
        wanted = request.args.get("camera")
        with self._cameras_lock:
            cameras = [{"name": name} | camera.summary() for name, camera in sorted(self._cameras.items())]
        snapshot = self._snapshot(wanted) if wanted is not None and wanted in self._cameras else None
        is_new = snapshot and snapshot["tag"] != request.args.get("has")
        return {"cameras": cameras, "snapshot": snapshot if is_new else None}

    def _snapshot(self, name: str) -> dict[str, Any] | None:
        with self._snapshots_lock:
            time.sleep(max(0, self._rest_until - time.monotonic()))
            with self._cameras_lock:
                result, frame = self._cameras[name].result, self._cameras[name].frame
            if result is None:
                return None
            if name not in self._snapshots or self._snapshots[name][0] is not result:
                start = time.thread_time()
                snapshot = encode_snapshot(result, frame.bgr if frame else None) | {"tag": str(time.time_ns())}
                self._snapshots[name] = result, snapshot
                self._rest_until = time.monotonic() + (time.thread_time() - start) * (1 / ENCODING_SHARE - 1)
            return self._snapshots[name][1]
