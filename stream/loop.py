"""A run: frames go through a labeler to the publisher and the sinks, while a heartbeat tells how it goes."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from skyground.errors import InputError, OutputError, SkygroundError
from skyground.stream.frame import Frame
from skyground.stream.pipeline.body import BodyMask
from skyground.stream.recording import RecordedResult
from skyground.stream.result import Result
from skyground.stream.sinks.sink import Sink
from skyground.stream.sources.live.camera import Camera
from skyground.stream.sources.live.newest import Newest, paced
from skyground.stream.sources.recorded import RecordedSource
from skyground.stream.transport.health import Health
from skyground.stream.transport.publisher import Publisher
from skyground.stream.transport.status import DEFAULT_CAMERA, HEARTBEAT_SECONDS, Status

if TYPE_CHECKING:
    from skyground.stream.pipeline.labeler import Labeler

log = logging.getLogger(__name__)

STUCK_SECONDS = 5.0  # on one frame, after which a run no longer counts as alive
_HANG_UP_SECONDS = 0.15  # to wait for a camera's connection to close


class _Due(NamedTuple):
    """Paces a recording by its log times, since stamps start again with each camera and each connection."""

    result: Result

    @property
    def stamp_ns(self) -> int:
        return self.result.log_time_ns if isinstance(self.result, RecordedResult) else self.result.stamp_ns


class Run:
    """The cameras that share a run id, a publisher and a heartbeat. Each may be labelled in its own thread.

    Leaving the `with` block tells subscribers that the stream has ended, or how it failed. A sink that fails while
    results are published live is left out from then on, and its error is raised only there.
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
        self._failed_sinks: dict[int, OutputError] = {}  # by the sink's id
        self._busy_since: dict[int, float] = {}  # by thread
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
        put_off = None if error else next(iter(self._failed_sinks.values()), None)
        for name in self._health:
            self.finish(name, error or put_off)
        self._report(last=True)
        if put_off:
            raise put_off

    @property
    def alive(self) -> bool:
        """Whether the heartbeat goes on and no work is stuck. To wait for a camera or a subscriber is to be alive."""
        now = time.monotonic()
        stuck = any(now - since > STUCK_SECONDS for since in self._busy_since.copy().values())
        return not stuck and (self._heart.is_alive() or self._over.is_set())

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
        source = frames
        with ExitStack() as cleanup:
            if isinstance(frames, Camera):
                self._cameras[name] = frames
                frames = Newest(frames, self.stop)
                cleanup.callback(frames.close, _HANG_UP_SECONDS)
            elif realtime:
                frames = Newest(paced(frames, self.stop), self.stop)
                cleanup.callback(frames.close, None)
            received = (replace(frame, received_ns=frame.received_ns or time.time_ns()) for frame in frames)
            live = isinstance(frames, Newest)  # and then working ahead would hold each result back
            results = self._label_each(received, labeler) if live else self._label_ahead(received, labeler)
            for frame, result in cleanup.enter_context(closing(results)):
                if self.stop.is_set():
                    break
                placed = replace(frame.annotate(body.hide(result) if body else result), camera=name)
                self._deliver(placed, frame, sinks, live)
        if isinstance(source, RecordedSource) and source.partial:
            self.mark_partial(name, source.damage)

    def republish(self, results: Iterable[Result], sinks: Mapping[str, Sequence[Sink]], *, realtime: bool) -> None:
        """Sends recorded results again. `sinks` holds those of each camera."""
        self._begin(self._health)
        if realtime:
            results = (due.result for due in paced(map(_Due, results), self.stop))
        for result in results:
            if self.stop.is_set():
                break
            name = result.camera or DEFAULT_CAMERA
            if name not in sinks:
                raise InputError(f"a result is of the camera {name!r}, which its recording does not list")
            self._deliver(replace(result, camera=name, received_ns=time.time_ns()), None, sinks[name], realtime)

    def mark_partial(self, name: str, damage: str) -> None:
        self._health[name].note(f"the source is partial: {damage}", partial=True)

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

    @contextmanager
    def _busy(self) -> Iterator[None]:
        self._busy_since[threading.get_ident()] = time.monotonic()
        try:
            yield
        finally:
            del self._busy_since[threading.get_ident()]

    def _label_each(self, frames: Iterable[Frame], labeler: "Labeler") -> Generator[tuple[Frame, Result], None, None]:
        for frame in frames:
            with self._busy():
                result = labeler.update(frame.bgr, frame.stamp_ns)
            yield frame, result

    def _label_ahead(self, frames: Iterable[Frame], labeler: "Labeler") -> Generator[tuple[Frame, Result], None, None]:
        with closing(labeler.update_all(frames)) as results:
            while True:
                with self._busy():
                    labelled = next(results, None)
                if labelled is None:
                    return
                yield labelled

    def _deliver(self, result: Result, frame: Frame | None, sinks: Sequence[Sink], live: bool) -> None:
        result = replace(result, run_id=self._id, published_ns=time.time_ns())
        if self._publisher:
            self._publisher.publish(result)
        self._health[result.camera].add(result, time.monotonic())
        with self._busy():
            for sink in sinks:
                try:
                    if id(sink) not in self._failed_sinks:
                        sink.write(result, frame)
                except OutputError as error:
                    if not (live and self._publisher):
                        raise
                    self._leave_out(sink, error)
            if self._progress:
                self._progress()

    def _leave_out(self, sink: Sink, error: OutputError) -> None:
        self._failed_sinks[id(sink)] = error
        log.error("%s; that output has stopped, and publishing goes on", error)
        for health in self._health.values():
            health.note(str(error))

    def _beat(self) -> None:
        while True:
            with self._busy():
                self._report()
            if self._over.wait(HEARTBEAT_SECONDS):
                return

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
