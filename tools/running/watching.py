"""The live view of a run, and where it finds the pictures of a recorded source."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from threading import Event

from skyground.errors import InputError
from skyground.stream.recording import Recording
from skyground.stream.transport.status import DEFAULT_CAMERA
from skyground.tools.pages.picture_reader import OpenPictures
from skyground.tools.pages.timeline import BufferedTimeline, RecordedTimeline
from skyground.tools.pages.view import LiveView
from skyground.tools.provenance import SourceFrames, SourceReference, origin_of
from skyground.tools.running.feeds import Feed
from skyground.tools.running.outputs import Outputs

log = logging.getLogger(__name__)


def view_of_feeds(feeds: Sequence[Feed], port: int | None, stop: Event) -> LiveView:
    # A service that has lost its camera must be free to restart.
    view = LiveView(port, None if any(feed.source.live for feed in feeds) else stop)
    for feed in feeds:
        if feed.path and feed.note:
            timeline = BufferedTimeline(feed.source.rate)
            if feed.path.is_file() or feed.path.is_dir():
                view.add_timeline(feed.name, timeline, partial(SourceFrames, SourceReference.from_note(feed.note)))
            else:  # a second reader would rob the run
                view.add_timeline(feed.name, timeline, "a pipe is read only once")
    return view


def view_of_recording(recording: Recording, places: Sequence[Path], outputs: Outputs, stop: Event) -> LiveView:
    cameras: list[tuple[str, RecordedTimeline, OpenPictures | str]] = []
    for camera in recording.cameras:  # first, so that a failure leaves no server behind
        name, timeline = camera or DEFAULT_CAMERA, RecordedTimeline(recording.path, camera)
        try:
            origin = origin_of(recording, camera)
            outputs.protect(origin.locate(places))
            cameras.append((name, timeline, partial(SourceFrames, origin, places)))
        except InputError as error:
            log.warning("The view shows labels and no pictures: %s", error)
            cameras.append((name, timeline, str(error)))
    view = LiveView(outputs.view_port, stop)
    for each in cameras:
        view.add_timeline(*each)
    return view
