"""The live view of a run, and where it finds the pictures of a recorded source."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from skyground.errors import InputError
from skyground.stream.recording import Recording
from skyground.stream.transport.status import DEFAULT_CAMERA
from skyground.tools.pages.timeline import BufferedTimeline, RecordedTimeline
from skyground.tools.pages.view import LiveView
from skyground.tools.provenance import SourceFrames, SourceReference, origin_of
from skyground.tools.running.feeds import Feed
from skyground.tools.running.outputs import Outputs
from skyground.tools.signals import stop_on_signals

log = logging.getLogger(__name__)


@contextmanager
def staying(view: LiveView, stop: threading.Event) -> Iterator[None]:
    """Enter it before the outputs, so that they are whole and subscribers have heard the end when the page stays."""
    try:
        yield
    except Exception:
        _stay(view, stop)
        raise
    _stay(view, stop)


def _stay(view: LiveView, stop: threading.Event) -> None:
    with stop_on_signals(stop):
        view.stay(stop)


@contextmanager
def view_of_feeds(feeds: Sequence[Feed], port: int | None, stop: threading.Event) -> Iterator[LiveView]:
    with LiveView(port) as view, ExitStack() as resources:
        for feed in feeds:
            if feed.path and feed.note:
                rereadable = feed.path.is_file() or feed.path.is_dir()  # a second reader of a pipe would rob the run
                pictures = (
                    partial(SourceFrames, SourceReference.from_note(feed.note))
                    if rereadable
                    else "a pipe is read only once"
                )
                view.add_timeline(feed.name, BufferedTimeline(feed.source.rate), pictures)
        if not any(feed.source.live for feed in feeds):  # a service that has lost its camera must be free to restart
            resources.enter_context(staying(view, stop))
        yield view


@contextmanager
def view_of_recording(
    recording: Recording, places: Sequence[Path], outputs: Outputs, stop: threading.Event
) -> Iterator[LiveView]:
    with ExitStack() as timelines, LiveView(outputs.view_port) as view:
        for camera in recording.cameras:
            name, timeline = camera or DEFAULT_CAMERA, RecordedTimeline(recording.path, camera)
            timelines.enter_context(timeline)
            try:
                origin = origin_of(recording, camera)
                outputs.protect(origin.locate(places))
                view.add_timeline(name, timeline, partial(SourceFrames, origin, places))
            except InputError as error:
                log.warning("The view shows labels and no pictures: %s", error)
                view.add_timeline(name, timeline, str(error))
        with staying(view, stop):
            yield view
