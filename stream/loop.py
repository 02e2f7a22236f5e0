"""A run: frames go through a labeler to the publisher and the sinks, while a heartbeat tells how it goes."""

import threading
import time
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import TYPE_CHECKING

from skyground.errors import InputError, SkygroundError
from skyground.stream.body import BodyMask
from skyground.stream.frame import Frame
from skyground.stream.health import Health
from skyground.stream.publisher import Publisher
from skyground.stream.result import Result
from skyground.stream.sinks.sink import Sink
from skyground.stream.sources.camera import Camera
from skyground.stream.sources.newest import Newest, paced
from skyground.stream.status import DEFAULT_CAMERA, HEARTBEAT_SECONDS, Status

if TYPE_CHECKING:
    from skyground.stream.labeler import Labeler

_HANG_UP_SECONDS = 0.15  # to wait for a camera's connection to close


class Run:
    """The cameras that share a run id, a publisher and a heartbeat. Each may be labelled in its own thread.

    Leaving the `with` block tells subscribers that the stream has ended, or how it failed.
    """

    def __init__(
        self,
        cameras: Sequence[str] = (DEFAULT_CAMERA,),
        *,
        publisher: Publisher | None = None,
        on_status: Callable[[Status], object] | None = None,
        progress: Callable[[], object] | None = None,
        stop: threading.Event | None = None,
    ) -> None:
        self.stop = stop or threading.Event()
        self._publisher = publisher
        self._on_status = on_status
        self._progress = progress
        self._id = uuid.uuid4().hex
        self._health = {
            name: Health(Status(camera=name, state="starting", run_id=self._id, cameras=tuple(cameras)))
            for name in cameras
        }
        self._cameras: dict[str, Camera] = {}
        self._over = threading.Event()
        self._heart = threading.Thread(target=self._beat, name="heartbeat", daemon=True)
        if publisher:
            publisher.stop = self.stop

    def __enter__(self) -> "Run":
        self._heart.start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._over.set()
        self._heart.join()
        if isinstance(error, KeyboardInterrupt):
            self.stop.set()
        for name in self._health:
            self.finish(name, error)
        self._report(last=True)

    def label(
        self,
        name: str,
        frames: Iterable[Frame],
        labeler: "Labeler",
        sinks: Sequence[Sink] = (),
        *,
        realtime: bool = False,
        body: BodyMask | None = None,
    ) -> None:
        """Labels every frame of a recorded source; of a camera, or with `realtime`, always the newest."""
        self._begin([name])
        with ExitStack() as cleanup:
            if isinstance(frames, Camera):
                self._cameras[name] = frames
                frames = Newest(frames, self.stop)
                cleanup.callback(frames.close, _HANG_UP_SECONDS)
            elif realtime:
                frames = Newest(paced(frames, self.stop), self.stop)
                cleanup.callback(frames.close, None)
            received = (replace(frame, received_ns=frame.received_ns or time.time_ns()) for frame in frames)
            if isinstance(frames, Newest):  # working ahead would hold each result back
                results = ((frame, labeler.update(frame.bgr, frame.stamp_ns)) for frame in received)
            else:
                results = labeler.update_all(received)
            for frame, result in cleanup.enter_context(closing(results)):
                if self.stop.is_set():
                    break
                self._deliver(replace(frame.annotate(body.hide(result) if body else result), camera=name), frame, sinks)

    def republish(self, results: Iterable[Result], sinks: Mapping[str, Sequence[Sink]], *, realtime: bool) -> None:
        """Sends recorded results again. `sinks` holds those of each camera."""
        self._begin(self._health)
        for result in paced(results, self.stop) if realtime else results:
            if self.stop.is_set():
                break
            name = result.camera or DEFAULT_CAMERA
            if name not in sinks:
                raise InputError(f"a result is of the camera {name!r}, which its recording does not list")
            self._deliver(replace(result, camera=name, received_ns=time.time_ns()), None, sinks[name])

    def finish(self, name: str, error: BaseException | None = None) -> None:
        """Marks one camera as ended or failed, while the others go on."""
        # Only our own messages are known to hold no password.
        reason = str(error) if isinstance(error, SkygroundError) else type(error).__name__
        self._health[name].finish("failed" if error else "ended", reason if error else "")

    def status(self, name: str) -> Status:
        camera = self._cameras.get(name)
        status = self._health[name].status(time.monotonic(), camera.trouble if camera else "")
        return replace(status, published_ns=time.time_ns(), reconnects=camera.reconnects if camera else 0)

    def wait_for_subscribers(self) -> None:
        if self._publisher:
            self._publisher.wait_for_subscribers()

    def _begin(self, names: Iterable[str]) -> None:
        self.wait_for_subscribers()
        for name in names:
            self._health[name].expect_results(time.monotonic())

    def _deliver(self, result: Result, frame: Frame | None, sinks: Sequence[Sink]) -> None:
        result = replace(result, run_id=self._id, published_ns=time.time_ns())
        if self._publisher:
            self._publisher.publish(result)
        self._health[result.camera].add(result, time.monotonic())
        for sink in sinks:
            sink.write(result, frame)
        if self._progress:
            self._progress()

    def _beat(self) -> None:
        self._report()
        while not self._over.wait(HEARTBEAT_SECONDS):
            self._report()

    def _report(self, last: bool = False) -> None:
        for status in map(self.status, self._health):
            if self._publisher:
                self._publisher.publish_status(status, last=last)
            if self._on_status:
                self._on_status(status)


def label_stream(
    frames: Iterable[Frame],
    labeler: "Labeler",
    *,
    sinks: Sequence[Sink] = (),
    publisher: Publisher | None = None,
    camera: str = DEFAULT_CAMERA,
    realtime: bool = False,
    progress: Callable[[], object] | None = None,
    on_status: Callable[[Status], object] | None = None,
    stop: threading.Event | None = None,
) -> Status:
    """A whole run of one source, which returns its last status. The caller opens and closes the sinks and publisher."""
    with Run([camera], publisher=publisher, on_status=on_status, progress=progress, stop=stop) as run:
        run.label(camera, frames, labeler, sinks, realtime=realtime)
    return run.status(camera)
