"""Labelling the rendered drive, as `run` would a camera."""

import itertools
import logging
from contextlib import ExitStack
from pathlib import Path

from tqdm import tqdm

from skyground.errors import StreamError
from skyground.stream.frame import Frame
from skyground.stream.loop import label_stream
from skyground.stream.pipeline.labeler import Labeler
from skyground.stream.result import Result
from skyground.stream.sinks.overlay import OverlayWriter
from skyground.stream.sinks.sink import Sink
from skyground.stream.sources.rendered import RenderedDrive
from skyground.stream.transport.publisher import DEFAULT_ENDPOINT, Publisher
from skyground.stream.transport.status import DEFAULT_CAMERA
from skyground.tools.cells import counted
from skyground.tools.pages.timeline import BufferedTimeline
from skyground.tools.pages.view import LiveView
from skyground.tools.running.watching import staying
from skyground.tools.signals import stop_on_signals

log = logging.getLogger(__name__)

WIDTH, HEIGHT, RATE = 640, 360, 25
USUAL_SECONDS = 10


def demonstrate(
    labeler: Labeler,
    *,
    seconds: float | None,
    overlay: Path | None,
    overwrite: bool,
    endpoint: str | None,
    view: bool,
    view_port: int | None,
) -> str:
    """Returns the closing summary."""
    filmed = max(1, round((seconds or USUAL_SECONDS) * RATE))
    overlay = overlay or _next_name(overwrite)
    with ExitStack() as viewing, ExitStack() as stack:
        video = stack.enter_context(_Opening(OverlayWriter(overlay, RATE, overwrite), filmed))
        publisher = stack.enter_context(open_publisher(endpoint))
        log.info("Warming up")
        drive = RenderedDrive(WIDTH, HEIGHT, rate=RATE, count=None if view and seconds is None else filmed)
        drive.frame(0)
        labeler.calibration = drive.calibration
        labeler.warm_up(regions=view)

        stop = stack.enter_context(stop_on_signals())
        log.info("To watch the stream: skyground subscribe %s", publisher.endpoint)
        page = viewing.enter_context(LiveView(view_port)) if view else None
        if page:
            page.add_timeline(DEFAULT_CAMERA, BufferedTimeline(RATE), lambda: _Redrawn(drive))
            viewing.enter_context(staying(page, stop))
        progress = stack.enter_context(tqdm(total=drive.count, unit=" frames", disable=None, leave=False))
        status = label_stream(
            drive,
            labeler,
            sinks=[video, page] if page else [video],
            publisher=publisher,
            realtime=view,
            progress=progress.update,
            stop=stop,
        )
    return f"Labelled {counted(status.frames, 'frame')}." + (
        f" The overlay video is {overlay}" if status.frames else ""
    )


def open_publisher(endpoint: str | None) -> Publisher:
    try:
        return Publisher(endpoint or DEFAULT_ENDPOINT)
    except StreamError:
        if endpoint:
            raise
        return Publisher("tcp://127.0.0.1:*")  # something else has the usual port


def _next_name(overwrite: bool) -> Path:
    paths = (Path(f"skyground-demo{f'-{number}' if number > 1 else ''}.mp4") for number in itertools.count(1))
    return next(path for path in paths if overwrite or not path.exists())


class _Redrawn:
    def __init__(self, drive: RenderedDrive) -> None:
        self._drive = drive

    def frame(self, result: Result) -> Frame:
        return self._drive.frame(result.index)

    def close(self) -> None:
        """There is nothing to close."""


class _Opening(Sink):
    """Passes on only the start of the drive, so that an endless one does not fill the disk."""

    def __init__(self, sink: Sink, frames: int) -> None:
        self._sink, self._frames = sink, frames

    def write(self, result: Result, frame: Frame | None) -> None:
        if result.index < self._frames:
            self._sink.write(result, frame)
        else:
            self.close()

    def close(self) -> None:
        self._sink.close()
