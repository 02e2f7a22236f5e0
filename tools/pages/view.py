"""The live view. Labelling only leaves its results here; a picture is encoded when a browser asks for one."""

import logging
import threading
import time
import uuid
from collections import deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from flask import Response, abort, jsonify, request

from skyground.errors import SkygroundError
from skyground.stream.frame import Frame
from skyground.stream.result import Result
from skyground.stream.sinks.sink import Sink
from skyground.stream.timing import SECOND
from skyground.stream.transport.health import recent_rate
from skyground.stream.transport.status import Status
from skyground.tools.pages.open_tabs import TIMEOUT_SECONDS, OpenTabs
from skyground.tools.pages.picture_reader import OpenPictures, PictureReader
from skyground.tools.pages.server import PageServer
from skyground.tools.pages.snapshot import encode_scene, encode_snapshot
from skyground.tools.pages.timeline import Timeline
from skyground.tools.signals import stop_on_signals

log = logging.getLogger(__name__)

USUAL_PORT = 8765
ENCODING_SHARE = 0.1  # of one core, however large the frames are and however many tabs are open
SILENT_SECONDS = 2.0  # without a result, after which a camera that tells no status is stale
FAREWELL_SECONDS = 1.2  # at most, for open tabs to hear how the run ended; a hidden one asks once a second
_MOST_READERS = 4


class _Shown(NamedTuple):
    result: Result
    frame: Frame | None
    place: int  # in the camera's timeline
    tag: str  # tells it from every other, of any run


@dataclass
class _CameraState:
    status: Status | None = None
    newest: _Shown | None = None
    arrivals: deque[float] = field(default_factory=lambda: deque(maxlen=256))  # monotonic seconds
    timeline: Timeline | None = None
    pictures: OpenPictures | str = ""  # or why there are none
    snapshot: dict[str, Any] | None = None  # the last that was made of `newest`

    def summary(self) -> dict[str, Any]:
        summary = {"state": "starting", "detail": ""}
        if self.status:
            summary = {"state": self.status.state, "detail": self.status.reason}
        if self.newest is None:
            return summary
        now, result = time.monotonic(), self.newest.result
        if not self.status:
            summary["state"] = "stale" if now - self.arrivals[-1] > SILENT_SECONDS else "ok"
        return summary | {
            "index": result.index,
            "tag": self.newest.tag,
            "place": self.newest.place,
            "span": self.timeline and self.timeline.span,
            "drops": result.drops,
            "rate": recent_rate(self.arrivals, now),
            "age": max(0, time.time_ns() - result.received_ns) / 1e9 if result.received_ns else now - self.arrivals[-1],
        }


class LiveView(Sink):
    """A page on loopback that shows each camera's newest result. Any thread may feed it.

    With `stay_until`, leaving its `with` block waits until no tab is open, or that event is set by Ctrl-C.
    """

    def __init__(self, port: int | None = None, stay_until: threading.Event | None = None) -> None:
        self._id, self._stay_until = uuid.uuid4().hex, stay_until
        self._cameras: dict[str, _CameraState] = {}
        self._readers: dict[tuple[str, str], PictureReader] = {}  # by tab and camera, the last used last
        self._lock = threading.Lock()  # for those two; never held while encoding or sending
        self._encoding = threading.Lock()
        self._rest_until = 0.0
        self._tabs = OpenTabs()

        answers = {"GET live": self._answer_live, "GET snapshot": self._answer_snapshot, "POST tab": self._hear_tab}
        self._server = PageServer("view.html", answers, port, USUAL_PORT)
        self.url = self._server.url
        log.info("Live view: %s", self.url)

    def add_timeline(self, camera: str, timeline: Timeline, pictures: OpenPictures | str) -> None:
        """Lets tabs step and seek in a recorded source. `pictures` opens it again, or says why that cannot be done."""
        with self._lock:
            shown = self._cameras.setdefault(camera, _CameraState())
            shown.timeline, shown.pictures = timeline, pictures

    def write(self, result: Result, frame: Frame | None) -> None:
        with self._lock:
            camera = self._cameras.setdefault(result.camera, _CameraState())
        place = camera.timeline.add(result, frame) if camera.timeline else 0
        with self._lock:
            camera.newest = _Shown(result, frame, place, uuid.uuid4().hex)
            camera.arrivals.append(time.monotonic())

    def write_status(self, status: Status) -> None:
        with self._lock:
            self._cameras.setdefault(status.camera, _CameraState()).status = status

    def stay(self, stop: threading.Event) -> None:
        """Waits until no tab is open or `stop` is set. With nothing to show, it does not wait."""
        if not stop.is_set() and self._tabs.expected and any(each.newest for each in self._cameras.values()):
            failed = any(each.status and each.status.state == "failed" for each in self._cameras.values())
            ending = "failed" if failed else "ended"
            log.info("The run has %s. Its page stays while it is open: %s (Ctrl-C to leave)", ending, self.url)
            with stop_on_signals(stop):
                while self._tabs.expected and not stop.wait(0.2):
                    pass

    def close(self, error: BaseException | None = None) -> None:
        # Only our own messages are known to hold no password.
        reason = str(error) if isinstance(error, SkygroundError) else type(error).__name__ if error else ""
        with self._lock:
            for name, camera in self._cameras.items():
                if not (camera.status and camera.status.final):
                    camera.status = Status(camera=name, state="failed" if error else "ended", reason=reason)
        self._tabs.wait_until_told(FAREWELL_SECONDS)
        self._server.close()
        with self._lock:
            for each in filter(None, [*self._readers.values(), *(each.timeline for each in self._cameras.values())]):
                each.close()

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._stay_until and isinstance(error, Exception | None):
            self.stay(self._stay_until)
        self.close(error if isinstance(error, Exception) else None)

    def _answer_live(self) -> Response:
        """Every camera's figures. It waits for nothing, so that silence means a hung process."""
        with self._lock:
            cameras = [{"name": name} | camera.summary() for name, camera in sorted(self._cameras.items())]
        over = bool(cameras) and all(camera["state"] in ("ended", "failed") for camera in cameras)
        tab, sign = request.args.get("tab", ""), request.args.get("is")
        response = jsonify(run=self._id, cameras=cameras)
        if sign == "visible":  # a forgotten tab asks too, and must not keep the process for ever
            response.call_on_close(lambda: self._tabs.hear(tab, "visible", told=over))
        return response

    def _hear_tab(self) -> dict[str, Any]:
        if request.args["is"] not in TIMEOUT_SECONDS:
            abort(400, f"a tab is one of: {', '.join(TIMEOUT_SECONDS)}")
        self._tabs.hear(request.args["tab"], request.args["is"])
        return {}

    def _answer_snapshot(self) -> dict[str, Any]:
        """Of the `camera`'s newest result, unless the page `has` it; or of the one a `step` from a `place`."""
        name, place = request.args["camera"], request.args.get("place", type=int)
        camera = self._cameras.get(name) or abort(404, "this run has no such camera")
        step = max(-1, min(request.args.get("step", 0, int), 1))
        time.sleep(max(0, self._rest_until - time.monotonic()))  # first, so that what is sent is the newest
        shown = camera.newest
        if shown and camera.timeline and place is not None:
            place, read = camera.timeline.find(place, step) or abort(404, "the recording is damaged there")
            if place != shown.place:  # the newest has its picture at hand
                shown = _Shown(read(), None, place, f"{self._id} {place}")
        if shown is None or shown.tag == request.args.get("has"):
            return {"snapshot": None}
        if (made := camera.snapshot) and made["tag"] == shown.tag:
            return {"snapshot": made}
        snapshot = self._encode(shown, shown.frame or self._picture(name, shown, step))
        if shown is camera.newest:
            camera.snapshot = snapshot
        return {"snapshot": snapshot}

    def _picture(self, name: str, shown: _Shown, step: int) -> Frame | str | None:
        """Or why there is none; or None if it is still being looked for."""
        timeline, pictures = self._cameras[name].timeline, self._cameras[name].pictures
        if not timeline or isinstance(pictures, str):
            return str(pictures)
        key = request.args.get("tab", ""), name  # each tab has its own place in the source
        with self._lock:
            reader = self._readers.pop(key) if key in self._readers else PictureReader(pictures)
            self._readers[key] = reader
            if len(self._readers) > _MOST_READERS:
                self._readers.pop(next(iter(self._readers))).close()
        start = shown.place - SECOND * (step < 0)
        return reader.picture(shown.result, lambda: [read() for _, read in timeline.between(start, shown.place)])

    def _encode(self, shown: _Shown, picture: Frame | str | None) -> dict[str, Any]:
        with self._encoding:
            start = time.thread_time()
            snapshot = encode_snapshot(shown.result, None if isinstance(picture, str) else picture)
            snapshot |= encode_scene(shown.result)
            spent = time.thread_time() - start
            self._rest_until = max(self._rest_until, time.monotonic() - spent) + spent / ENCODING_SHARE
        return snapshot | {
            "tag": "" if picture is None else shown.tag,  # with no tag, the page asks again
            "place": shown.place,
            "noPicture": picture if isinstance(picture, str) else "",
        }
