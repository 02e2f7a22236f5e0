"""A run: frames go through a labeler to the publisher and the sinks. `run`, `batch` and `demo` all use it."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import TYPE_CHECKING

from skyground.errors import InputError, OutputError
from skyground.stream.frame import Frame
from skyground.stream.geometry.calibration import Calibration
from skyground.stream.heartbeat import Heartbeat
from skyground.stream.load import LoadWatch
from skyground.stream.recording import RecordedResult
from skyground.stream.result import Result
from skyground.stream.sinks.sink import Sink
from skyground.stream.sources.live.newest import ReadAhead, paced
from skyground.stream.sources.source import Source, as_source
from skyground.stream.transport.publisher import Publisher
from skyground.stream.transport.status import DEFAULT_CAMERA, Status

if TYPE_CHECKING:
    from skyground.stream.pipeline.labeler import Labeler

log = logging.getLogger(__name__)

_HANG_UP_SECONDS = 0.15  # to wait for a camera's connection to close

Labelled = Generator[tuple[Frame, Result], None, None]


class Run:
    """The cameras that share a run id, a publisher and a heartbeat. Each may be labelled in its own thread.

    `sinks` take the results and statuses of every camera. Leaving the `with` block tells them and the subscribers that
    the stream has ended, or how it failed. A sink that fails while results are published live is left out from then
    on, and its error is raised only there.
    """

    def __init__(
        self,
        cameras: Sequence[str] = (DEFAULT_CAMERA,),
        *,
        sinks: Sequence[Sink] = (),
        publisher: Publisher | None = None,
        on_status: Callable[[Status], object] | None = None,
        progress: Callable[[], object] | None = None,
        stop: threading.Event | None = None,
    ) -> None:
        self.stop = stop or threading.Event()
        self._id = uuid.uuid4().hex
        self.heartbeat = Heartbeat(cameras, self._id, self._tell)
        self.health = self.heartbeat.health
        self._sinks = sinks
        self._publisher = publisher
        self._listeners = [on_status, *(getattr(sink, "write_status", None) for sink in sinks)]
        self._progress = progress
        self._failed_sinks: dict[int, OutputError] = {}  # by the sink's id
        if publisher:
            publisher.stop = self.stop

    def __enter__(self) -> "Run":
        self.heartbeat.start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.heartbeat.close()
        if isinstance(error, KeyboardInterrupt):
            self.stop.set()
        put_off = None if error else next(iter(self._failed_sinks.values()), None)
        for name in self.health:
            self.health[name].finish(error or put_off)
            self._tell(self.heartbeat.status(name), last=True)
        if put_off:
            raise put_off

    def label(
        self, name: str, frames: Iterable[Frame], labeler: "Labeler", sinks: Sequence[Sink] = (), realtime: bool = False
    ) -> None:
        """Labels every frame of a recorded source; of a live one, or with `realtime`, always the newest.

        `sinks` take this camera's results alone, and no status, so they may be closed before the run ends.
        """
        self._begin([name])
        source = self.heartbeat.sources[name] = as_source(frames)
        newest = None
        with ExitStack() as cleanup:
            if source.live or realtime:
                newest = ReadAhead(_received(source if source.live else paced(source, self.stop, _stamp)), self.stop)
                cleanup.callback(newest.close, _HANG_UP_SECONDS if source.live else None)
                frames = (replace(frame, drops=frame.drops + newest.drops) for frame in newest)
            frames = _calibrating(frames if newest else _received(source), source, labeler.calibration)
            # Working ahead would hold each live result back.
            results = self._label_each(name, frames, labeler) if newest else self._label_ahead(frames, labeler)
            for frame, result in cleanup.enter_context(closing(results)):
                if self.stop.is_set():
                    break
                self._deliver(replace(frame.annotate(result), camera=name), frame, sinks, live=bool(newest))
        if source.damage:  # no result counts the frames that were lost after the last whole one
            self.health[name].mark_partial(source.damage, source.drops + (newest.drops if newest else 0))

    def republish(self, results: Iterable[Result], sinks: Mapping[str, Sequence[Sink]], *, realtime: bool) -> None:
        """Sends recorded results again. `sinks` holds those of each camera."""
        self._begin(self.health)
        for result in paced(results, self.stop, _stamp) if realtime else results:
            if self.stop.is_set():
                break
            name = result.camera or DEFAULT_CAMERA
            if name not in sinks:
                raise InputError(f"a result is of the camera {name!r}, which its recording does not list")
            self._deliver(replace(result, camera=name, received_ns=time.time_ns()), None, sinks[name], realtime)

    def wait_for_subscribers(self) -> None:
        if self._publisher:
            self._publisher.wait_for_subscribers()

    def _begin(self, names: Iterable[str]) -> None:
        self.wait_for_subscribers()
        for name in names:
            self.health[name].expect_results(time.monotonic())

    def _label_each(self, name: str, frames: Iterable[Frame], labeler: "Labeler") -> Labelled:
        load = LoadWatch(labeler.settings)
        for frame in frames:
            began = time.monotonic()
            with self.heartbeat.busy():
                trace = labeler.trace(frame.bgr, frame.stamp_ns, frame.calibration, frame.pose)
            now, view = time.monotonic(), trace.scene.view
            if advice := load.add(now, now - began, bool(view and view.fresh), frame.drops):
                log.warning("%s: %s", name, advice)
            yield frame, trace.result

    def _label_ahead(self, frames: Iterable[Frame], labeler: "Labeler") -> Labelled:
        with closing(labeler.update_all(frames)) as results:
            while True:
                with self.heartbeat.busy():
                    labelled = next(results, None)
                if labelled is None:
                    return
                yield labelled

    def _deliver(self, result: Result, frame: Frame | None, sinks: Sequence[Sink], live: bool) -> None:
        result = replace(result, run_id=self._id, published_ns=time.time_ns())
        if self._publisher:
            self._publisher.publish(result)
        self.health[result.camera].add(result, time.monotonic())
        with self.heartbeat.busy():
            for sink in (*self._sinks, *sinks):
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
        for health in self.health.values():
            health.note(str(error))

    def _tell(self, status: Status, last: bool = False) -> None:
        if self._publisher:
            self._publisher.publish_status(status, last=last)
        for listener in filter(None, self._listeners):
            listener(status)


def _received(frames: Iterable[Frame]) -> Iterator[Frame]:
    return (replace(frame, received_ns=frame.received_ns or time.time_ns()) for frame in frames)


def _calibrating(frames: Iterable[Frame], source: Source, given: Calibration | None) -> Iterator[Frame]:
    """Gives each frame the `given` calibration, completed from the source's and turned as the frames were.

    With none given, it is whole only from a source that knows both its lens and its mounting.
    """
    last, known = None, None
    for frame in frames:
        if last != (told := source.calibration, frame.transform):
            last, whole = (told, frame.transform), (given or Calibration()).completed(told.lens, told.mounting)
            known = (whole if given or (told.lens and told.mounting) else Calibration(told.lens)).upright(
                frame.transform
            )
        yield replace(frame, calibration=known)


def _stamp(item: Frame | Result) -> int:
    """A recording is paced by its log times, since stamps start again with each camera and each connection."""
    return item.log_time_ns if isinstance(item, RecordedResult) else item.stamp_ns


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
    with Run([camera], sinks=sinks, publisher=publisher, on_status=on_status, progress=progress, stop=stop) as run:
        run.label(camera, frames, labeler, realtime=realtime)
    return run.heartbeat.status(camera)
