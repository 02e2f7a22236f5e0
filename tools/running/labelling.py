"""Labelling one source, or several at once."""

import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial
from typing import TYPE_CHECKING

from skyground.errors import SkygroundError
from skyground.stream.loop import Run
from skyground.stream.sinks.sink import Sink
from skyground.tools.cells import counted
from skyground.tools.running.feeds import Feed
from skyground.tools.running.outputs import Outputs
from skyground.tools.running.report import conclude
from skyground.tools.running.watchdog import watchdog
from skyground.tools.signals import stop_on_signals

if TYPE_CHECKING:
    from skyground.stream.pipeline.labeler import Labeler

log = logging.getLogger(__name__)


def label_feeds(
    feeds: Sequence[Feed],
    new_labeler: Callable[..., "Labeler"],
    outputs: Outputs,
    realtime: bool,
    stop: threading.Event,
) -> list[str]:
    """Returns the closing summary, a line a camera, or raises PartialError once the outputs are whole."""
    every_frame = not realtime and not any(feed.source.live for feed in feeds)
    for path in filter(None, (feed.path for feed in feeds)):
        outputs.protect(path)
    labelers = [new_labeler(**feed.labeler_options) for feed in feeds]
    count = sum(feed.source.count or 0 for feed in feeds) if every_frame else None
    names = [feed.name for feed in feeds]

    page: AbstractContextManager[Sink | None] = nullcontext()
    if outputs.shows:
        from skyground.tools.running.watching import view_of_feeds

        page = view_of_feeds(feeds, outputs.view_port, stop)

    # The files close before subscribers hear of the end, and signals are caught until they have heard.
    with (
        page as view,
        ExitStack() as signals,
        outputs.start(names, lossless=every_frame, count=count, stop=stop, watchers=[view] if view else []) as run,
        ExitStack() as files,
    ):
        settings, model = labelers[0].settings.model_dump(mode="json"), labelers[0].model_hash
        recorder, sinks = outputs.open_files({feed.name: feed.source.rate for feed in feeds}, settings, model, files)
        if recorder:
            recorder.sources = {feed.name: feed.note for feed in feeds if feed.note}
        jobs = {
            feed.name: partial(run.label, feed.name, feed.source, labeler, sinks[feed.name], not every_frame)
            for feed, labeler in zip(feeds, labelers, strict=True)
        }
        for labeler in labelers:
            labeler.warm_up(regions=outputs.shows)
        signals.enter_context(stop_on_signals(stop))  # no sooner: compiling cannot be stopped in good order
        signals.enter_context(watchdog(run.heartbeat))
        run.wait_for_subscribers()
        began = time.monotonic()
        _work(run, jobs)
        seconds = time.monotonic() - began
        statuses = [run.heartbeat.status(name) for name in names]
        if every_frame and stop.is_set():
            done = counted(sum(status.frames for status in statuses), "frame")
            raise SkygroundError(f"stopped before the end, after {done}")
        failed = [f"{status.camera} failed: {status.reason}" for status in statuses if status.state == "failed"]
        cut_short = stop.is_set() and not all(feed.source.live for feed in feeds)
        if recorder:
            recorder.partial = bool(failed) or cut_short or any(status.partial for status in statuses)
    if failed:
        raise SkygroundError("; ".join(failed))
    return conclude("Labelled", [run.heartbeat.status(name) for name in names], seconds)


def _work(run: Run, jobs: Mapping[str, Callable[[], None]]) -> None:
    """One camera works in this thread. Several have a thread each, and one that fails leaves the rest alone."""
    if len(jobs) == 1:
        next(iter(jobs.values()))()
        return
    working = set(jobs)

    def guarded(name: str) -> None:
        try:
            jobs[name]()
        except Exception as error:
            log.error("%s failed: %s", name, error, exc_info=not isinstance(error, SkygroundError))
            run.health[name].finish(error)
        working.remove(name)
        if working:  # the last camera's end is the run's, which waits for the files to close
            run.health[name].finish()

    with ThreadPoolExecutor(len(jobs), "camera") as pool:
        list(pool.map(guarded, jobs))
