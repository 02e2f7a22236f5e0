"""`skyground demo`."""

import itertools
import logging
from contextlib import ExitStack
from pathlib import Path
from threading import Event
from types import SimpleNamespace
from typing import Annotated, Any

import typer
from tqdm import tqdm

import skyground
from skyground.errors import SettingsError, StreamError
from skyground.stream.frame import Frame
from skyground.stream.loop import label_stream
from skyground.stream.result import Result
from skyground.stream.sinks.overlay import OverlayWriter
from skyground.stream.sinks.sink import protect_source
from skyground.stream.sources.rendered import RenderedDrive
from skyground.stream.transport.publisher import Publisher
from skyground.stream.transport.sockets import DEFAULT_ENDPOINT
from skyground.stream.transport.status import DEFAULT_CAMERA
from skyground.tools import options
from skyground.tools.cells import counted
from skyground.tools.pages.timeline import BufferedTimeline
from skyground.tools.pages.view import LiveView
from skyground.tools.signals import stop_on_signals

log = logging.getLogger(__name__)

WIDTH, HEIGHT, RATE = 640, 360, 25
USUAL_SECONDS = 10


def command(
    view: Annotated[bool, typer.Option("--view", help="Show the drive in a browser, live, until Ctrl-C.")] = False,
    view_port: options.ViewPort = None,
    seconds: Annotated[float | None, typer.Option(help="The drive's length; 10, or endless with --view.")] = None,
    overlay: Annotated[
        Path | None, typer.Option(help="The video to leave; skyground-demo.mp4, or the next free name.")
    ] = None,
    publish: Annotated[
        str | None, typer.Option(metavar="ENDPOINT", help="Where to publish; tcp://127.0.0.1:5555, or a free port.")
    ] = None,
    preset: options.Preset = "default",
    model: options.Model = None,
    threads: options.Threads = 2,
    overwrite: options.Overwrite = False,
) -> None:
    """Try it out: label a built-in rendered drive, publish it, and leave an overlay video."""
    if seconds is not None and not 0 < seconds <= 86_400:
        raise SettingsError(f"--seconds must be more than 0 and at most 86400, not {seconds}")
    if model:
        protect_source(model, overlay)
    names = (Path(f"skyground-demo{f'-{number}' if number > 1 else ''}.mp4") for number in itertools.count(1))
    overlay = overlay or next(path for path in names if overwrite or not path.exists())
    view, filmed, stop = view or view_port is not None, max(1, round((seconds or USUAL_SECONDS) * RATE)), Event()
    drive = RenderedDrive(WIDTH, HEIGHT, rate=RATE, count=None if view and seconds is None else filmed)
    labeler = skyground.Labeler(preset=preset, threads=threads, model=model, calibration=drive.calibration)
    with ExitStack() as viewing, ExitStack() as stack:  # the page stays after the outputs have closed
        video = stack.enter_context(_Opening(overlay, RATE, overwrite))
        video.frames = filmed
        publisher = stack.enter_context(open_publisher(publish))
        log.info("Warming up")
        drive.frame(0)
        labeler.warm_up(regions=view)

        stack.enter_context(stop_on_signals(stop))
        log.info("To watch the stream: skyground subscribe %s", publisher.endpoint)
        pages = [viewing.enter_context(LiveView(view_port, stop))] if view else []
        redrawn: Any = SimpleNamespace(frame=lambda result: drive.frame(result.index), close=lambda: None)
        for page in pages:
            page.add_timeline(DEFAULT_CAMERA, BufferedTimeline(RATE), lambda: redrawn)
        bar = stack.enter_context(tqdm(total=drive.count, unit=" frames", disable=None, leave=False))
        frames = label_stream(
            drive, labeler, sinks=[video, *pages], publisher=publisher, realtime=view, progress=bar.update, stop=stop
        ).frames
    typer.echo(f"Labelled {counted(frames, 'frame')}." + f" The overlay video is {overlay}" * bool(frames))


def open_publisher(endpoint: str | None) -> Publisher:
    try:
        return Publisher(endpoint or DEFAULT_ENDPOINT)
    except StreamError:
        if endpoint:
            raise
        return Publisher("tcp://127.0.0.1:*")  # something else has the usual port


class _Opening(OverlayWriter):
    """Films only the start of the drive, so that an endless one does not fill the disk."""

    frames: int

    def write(self, result: Result, frame: Frame | None) -> None:
        if result.index < self.frames:
            super().write(result, frame)
        else:
            self.close()
