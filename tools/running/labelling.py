"""A run from start to end, for `run` and `ros`: labelling cameras, or sending a recording's results again."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import skyground
from skyground.configs.cameras import check_names
from skyground.errors import SettingsError, SkygroundError
from skyground.stream.loop import Run
from skyground.stream.recording import Recording, is_recording
from skyground.stream.sinks.sink import Sink
from skyground.stream.transport.status import DEFAULT_CAMERA
from skyground.tools.cells import counted
from skyground.tools.provenance import cut_notes
from skyground.tools.running.feeds import Feed, files_named, name_cameras, open_feed, split_options
from skyground.tools.running.outputs import Outputs
from skyground.tools.running.report import conclude
from skyground.tools.running.watchdog import watchdog
from skyground.tools.running.watching import view_of_feeds, view_of_recording
from skyground.tools.signals import stop_on_signals

log = logging.getLogger(__name__)

Sinks = Mapping[str, Sequence[Sink]]  # by camera

_DEFAULT_MODEL = {"preset": "default", "model": None, "config": None}


def run_source(
    source: str, options: Mapping[str, Any], outputs: Outputs, open_feed: Callable[..., Feed] = open_feed
) -> None:
    """`options` are the command's. It prints a summary, and raises PartialError only once the outputs are whole."""
    if options.get("places") and not (is_recording(source) and outputs.shows):
        raise SettingsError("--source tells --view where a recording's pictures are; it goes only with those two")
    if is_recording(source):
        _republish(Path(source), options, outputs)
    else:
        _label(source, options, outputs, open_feed)


def _label(source: str, options: Mapping[str, Any], outputs: Outputs, open_feed: Callable[..., Feed]) -> None:
    (selected, given), stop = split_options(options), threading.Event()
    model = {name: options[name] for name in _DEFAULT_MODEL}
    cameras, folder = name_cameras(source, options["camera"], given)
    rig = Path(source) if source.lower().endswith(".toml") else None
    outputs.protect(rig, selected.timestamps, model["model"], model["config"])
    with ExitStack() as resources:
        feeds = []
        for name, camera in cameras.items():
            feeds.append(open_feed(name, camera, selected, folder=folder, stop=stop, resources=resources))
            feeds[-1].tell_of_calibration()
            outputs.protect(feeds[-1].path, *files_named(camera, folder))
        labelers = [skyground.Labeler(**model, threads=options["threads"], **feed.labeler_options) for feed in feeds]
        live, rates = [feed.source.live for feed in feeds], {feed.name: feed.source.rate for feed in feeds}
        realtime = options["realtime"] or any(live)
        count = None if realtime else sum(feed.source.count or 0 for feed in feeds)
        notes = {feed.name: feed.note for feed in feeds if feed.note}
        header = {"settings": labelers[0].settings.model_dump(mode="json"), "model": labelers[0].model_hash}
        view = view_of_feeds(feeds, outputs.view_port, stop) if outputs.shows else None
        with _running(outputs, view, stop, rates, count, labelers, all(live), sources=notes, **header) as (run, sinks):
            jobs = {
                feed.name: partial(run.label, feed.name, feed.source, labeler, sinks[feed.name], realtime)
                for feed, labeler in zip(feeds, labelers, strict=True)
            }
            _work(run, jobs)


def _republish(path: Path, options: Mapping[str, Any], outputs: Outputs) -> None:
    """At the recording's own pace for those who watch; every result, as fast as it is taken, for the rest."""
    (selected, given), stop = split_options(options), threading.Event()
    if given or options["camera"] or any(options[name] != usual for name, usual in _DEFAULT_MODEL.items()):
        raise SettingsError("a recording is not labelled again; leave out the camera and model options")
    selected.refuse("a recording", "start", "end", "stride")
    outputs.protect(path)
    realtime = options["realtime"] or ((outputs.publishes or outputs.shows) and not outputs.wait_for)
    with Recording(path) as recording:
        rates = {name or DEFAULT_CAMERA: recording.rate / selected.stride for name in recording.cameras}
        check_names(list(rates))
        count = None if realtime else len(rates) * selected.count(recording.count // len(rates), recording.rate)
        notes = cut_notes(recording.sources, selected.start)
        header: dict[str, Any] = {"settings": recording.settings, "model": recording.model, "sources": notes}
        view = view_of_recording(recording, options.get("places") or (), outputs, stop) if outputs.shows else None
        with _running(outputs, view, stop, rates, count, **header) as (run, sinks):
            run.republish(recording.select(selected.start, selected.end, selected.stride), sinks, realtime=realtime)
            for health in run.health.values() if recording.partial else ():
                health.mark_partial("the recording lacks frames")


@contextmanager
def _running(
    outputs: Outputs,
    view: Sink | None,
    stop: threading.Event,
    rates: Mapping[str, float],
    count: int | None,
    labelers: Sequence["skyground.Labeler"] = (),
    endless: bool = False,
    **header: Any,
) -> Iterator[tuple[Run, Sinks]]:
    """`count` is None if frames may be dropped. `header` holds what a recording says of itself."""
    # The files close before subscribers hear of the end, signals are caught until they have heard, and the page stays.
    with (
        view or nullcontext(),
        ExitStack() as signals,
        outputs.start(list(rates), count=count, stop=stop, view=view) as run,
        ExitStack() as files,
    ):
        recorder, sinks = outputs.open_files(rates, files, **header)
        for labeler in labelers:
            labeler.warm_up(regions=outputs.shows)
        signals.enter_context(stop_on_signals(stop))  # no sooner: compiling cannot be stopped in good order
        signals.enter_context(watchdog(run.heartbeat))
        run.wait_for_subscribers()
        began = time.monotonic()
        yield run, sinks
        seconds, statuses = time.monotonic() - began, list(map(run.heartbeat.status, rates))
        if count is not None and stop.is_set():
            done = counted(sum(status.frames for status in statuses), "frame")
            raise SkygroundError(f"stopped before the end, after {done}")
        failed = [f"{status.camera} failed: {status.reason}" for status in statuses if status.state == "failed"]
        if recorder:
            cut_short = stop.is_set() and not endless
            recorder.partial = bool(failed) or cut_short or any(status.partial for status in statuses)
    if failed:
        raise SkygroundError("; ".join(failed))
    conclude("Labelled" if labelers else "Republished", list(map(run.heartbeat.status, rates)), seconds)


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
