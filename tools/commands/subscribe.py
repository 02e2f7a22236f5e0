"""`skyground subscribe`."""

import json
import logging
from pathlib import Path
from time import monotonic, time_ns
from typing import Annotated, Any

import numpy as np
import typer

from skyground.models.classes import CLASS_NAMES, UNKNOWN
from skyground.stream.result import Result
from skyground.stream.transport.sockets import DEFAULT_ENDPOINT
from skyground.stream.transport.status import HEARTBEAT_SECONDS
from skyground.stream.transport.subscriber import StreamTimeout, Subscriber
from skyground.tools.running.report import StateLog, check_whole
from skyground.tools.signals import stop_on_signals

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 2.0  # before saying that nobody publishes


def command(
    endpoint: Annotated[str, typer.Argument(help="The publisher's endpoint.")] = DEFAULT_ENDPOINT,
    newest: Annotated[
        bool, typer.Option("--newest/--lossless", help="Skip to the newest result, or read every one in order.")
    ] = False,
    camera: Annotated[str | None, typer.Option(help="Follow one camera of several.")] = None,
    count: Annotated[int | None, typer.Option(min=1, help="Stop after this many results.")] = None,
    timeout: Annotated[float | None, typer.Option(min=0, help="Fail after this many seconds with no result.")] = None,
    keys: Annotated[Path | None, typer.Option(help="A folder of keys, for an encrypted stream.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print each result as one line of JSON.")] = False,
) -> None:
    """Print a line for each result that a publisher sends, until its stream ends."""
    received, last_heard, state_log, told_to_wait = 0, monotonic(), StateLog(), False
    with Subscriber(endpoint, lossless=not newest, camera=camera, keys=keys) as results, stop_on_signals() as stop:
        while received != count and not stop.is_set():
            result = results.receive(HEARTBEAT_SECONDS)
            for status in results.statuses.values():
                state_log(status)
            if result is not None:
                received, last_heard = received + 1, monotonic()
                typer.echo(json.dumps(_describe(result)) if as_json else _line(result))
            elif results.ended:
                break
            elif timeout is not None and monotonic() - last_heard > timeout:
                raise StreamTimeout.after(timeout, results)
            elif not told_to_wait and not results.statuses and monotonic() - last_heard > _PATIENCE_SECONDS:
                told_to_wait = True
                log.info("Waiting for a publisher on %s", endpoint)
        sent = sum(status.frames for status in results.statuses.values())
        log.info("Received %d results%s", received, f"; the run ended after {sent}" if results.ended else "")
        if results.ended:
            check_whole(results.statuses.values())


def _shares(result: Result) -> dict[str, float]:
    cells = np.bincount(result.segment_labels[result.segment_map].ravel(), minlength=UNKNOWN + 1)
    names = {**dict(enumerate(CLASS_NAMES)), UNKNOWN: "unknown"}
    return {name: round(float(cells[label] / cells.sum()), 4) for label, name in names.items()}


def _describe(result: Result) -> dict[str, Any]:
    names = ("camera", "index", "stamp_ns", "clock", "width", "height", "received_ns", "published_ns", "drops")
    header = {name: getattr(result, name) for name in (*names, "run_id", "model", "frame_id", "name", "transform")}
    return header | {"segments": len(result.segment_ids), "shares": _shares(result)}


def _line(result: Result) -> str:
    shares = "  ".join(f"{name} {share:3.0%}" for name, share in _shares(result).items())
    age_ms = (time_ns() - result.received_ns) / 1e6
    return f"{result.camera}  frame {result.index}  {result.stamp_ns / 1e9:.3f} s  {shares}  age {age_ms:.0f} ms"
