"""Sending a recording's results again, without labelling."""

import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from skyground.configs.cameras import check_names
from skyground.errors import SkygroundError
from skyground.stream.recording import Recording
from skyground.stream.selection import Selection
from skyground.stream.transport.status import DEFAULT_CAMERA
from skyground.tools.provenance import cut_notes
from skyground.tools.running.feeds import SourceOptions
from skyground.tools.running.outputs import Outputs
from skyground.tools.running.report import conclude
from skyground.tools.running.watchdog import watchdog
from skyground.tools.signals import stop_on_signals


def republish(
    path: Path,
    chosen: SourceOptions,
    outputs: Outputs,
    realtime: bool,
    stop: threading.Event,
    places: Sequence[Path] = (),
) -> list[str]:
    """At the recording's own pace for those who watch; every result, as fast as it is taken, for the rest.

    `places` are where the live view should look for a source that has moved.
    """
    chosen.refuse("a recording", "start", "end", "stride")
    outputs.protect(path)
    watched = (outputs.publishes or outputs.shows) and not outputs.wait_for
    realtime = realtime or watched
    with Recording(path) as recording, stop_on_signals(stop), ExitStack() as service:
        names = [name or DEFAULT_CAMERA for name in recording.cameras]
        check_names(names)
        each = Selection(chosen.start, chosen.end, chosen.stride).count(recording.count // len(names), recording.rate)
        views = []
        if outputs.shows:
            from skyground.tools.running.watching import view_of_recording

            views.append(service.enter_context(view_of_recording(recording, places, outputs, stop)))
        with (
            outputs.start(names, lossless=not realtime, count=each * len(names), stop=stop, watchers=views) as run,
            ExitStack() as files,
        ):
            rates = dict.fromkeys(names, recording.rate / chosen.stride)
            recorder, sinks = outputs.open_files(rates, recording.settings, recording.model, files)
            if recorder:
                recorder.sources = cut_notes(recording.sources, chosen.start)
            service.enter_context(watchdog(run.heartbeat))
            run.wait_for_subscribers()
            began = time.monotonic()
            run.republish(
                recording.select(chosen.start, chosen.end, chosen.stride),
                sinks,
                realtime=realtime,
            )
            seconds = time.monotonic() - began
            if stop.is_set() and not realtime:
                raise SkygroundError("stopped before the end")
            if recording.partial:
                for name in names:
                    run.health[name].mark_partial("the recording lacks frames")
            if recorder:
                recorder.partial = recording.partial or stop.is_set()
    return conclude("Republished", [run.heartbeat.status(name) for name in names], seconds)
