"""`skyground subscribe`."""

import json
import logging
import math
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from time import monotonic, time_ns
from typing import Annotated, Any

import numpy as np
import typer

from skyground.arrays import U8
from skyground.models.classes import CLASS_NAMES, UNKNOWN
from skyground.stream.geometry.obstacles import nearest_in_words
from skyground.stream.geometry.scan import Scan
from skyground.stream.geometry.thing import Thing
from skyground.stream.result import Result
from skyground.stream.transport.sockets import DEFAULT_ENDPOINT
from skyground.stream.transport.status import HEARTBEAT_SECONDS
from skyground.stream.transport.subscriber import StreamTimeout, Subscriber
from skyground.tools.cells import counted
from skyground.tools.running.report import StateLog, check_whole
from skyground.tools.signals import stop_on_signals

log = logging.getLogger(__name__)

_QUIET_SECONDS = 2.0  # before saying that nobody publishes
_KINDS_A_LINE = 4
_THING_VECTORS = "position", "velocity", "size", "covariance"
_INFINITE_RANGES = {math.inf: "clear", -math.inf: "blocked"}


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
            elif not told_to_wait and not results.statuses and monotonic() - last_heard > _QUIET_SECONDS:
                told_to_wait = True
                log.info("Waiting for a publisher on %s", endpoint)
        sent = sum(status.frames for status in results.statuses.values())
        log.info("Received %s%s", counted(received, "result"), f"; the run ended after {sent}" if results.ended else "")
        if results.ended:
            check_whole(results.statuses.values())


def _shares(result: Result, ids: U8, names: tuple[str, ...]) -> dict[str, float]:
    """Of the picture. `ids` holds each segment's place in `names`."""
    cells = np.bincount(ids[result.segment_map].ravel(), minlength=UNKNOWN + 1)
    listed = {**dict(enumerate(names)), UNKNOWN: "unknown"}
    return {name: round(float(cells[place] / cells.sum()), 4) for place, name in listed.items()}


def _describe(result: Result) -> dict[str, Any]:
    names = ("camera", "index", "stamp_ns", "clock", "width", "height", "received_ns", "published_ns", "drops")
    header = {name: getattr(result, name) for name in (*names, "run_id", "model", "frame_id", "name", "transform")}
    return header | {
        "segments": len(result.segment_ids),
        "shares": _shares(result, result.segment_labels, CLASS_NAMES),
        "kinds": _shares(result, result.segment_kinds, result.kind_names),
        "things": [_describe_thing(thing) for thing in result.things],
        "scan": result.scan and _describe_scan(result.scan),
        "ego": result.ego and asdict(result.ego),
        "fault": result.fault,
    }


def _describe_thing(thing: Thing) -> dict[str, Any]:
    return {
        **{"id": thing.id, "kind": thing.kind, "confidence": _number(thing.confidence)},
        **{"moving": _number(thing.moving), "is_moving": thing.is_moving, "box": thing.box},
        **{name: getattr(thing, name) and list(map(_number, getattr(thing, name))) for name in _THING_VECTORS},
        "time_to_contact": thing.time_to_contact and (_number(thing.time_to_contact) or "never"),
    }


def _describe_scan(scan: Scan) -> dict[str, Any]:
    return {
        "bearings": [round(bearing, 5) for bearing in scan.bearings.tolist()],
        "ranges": [_INFINITE_RANGES.get(metres) or _number(metres) for metres in scan.ranges.tolist()],
        "range_min": _number(scan.range_min),
        "range_max": _number(scan.range_max),
    }


def _number(value: float) -> float | None:
    """JSON has neither NaN nor infinity."""
    return round(value, 3) if math.isfinite(value) else None


def _line(result: Result) -> str:
    words = [result.camera, f"frame {result.index}", f"{result.stamp_ns / 1e9:.3f} s"]
    words += [f"{name} {share:3.0%}" for name, share in _shares(result, result.segment_labels, CLASS_NAMES).items()]
    words.append(f"age {(time_ns() - result.received_ns) / 1e6:.0f} ms")
    kinds = Counter(_shares(result, result.segment_kinds, result.kind_names)).most_common()
    finer = [f"{name} {share:.0%}" for name, share in kinds if share >= 0.01 and name not in (*CLASS_NAMES, "unknown")]
    words += [", ".join(finer[:_KINDS_A_LINE])] if finer else []
    if count := len(result.things):
        words.append(f"{counted(count, 'thing')} ({sum(thing.is_moving for thing in result.things)} moving)")
    if result.ego:
        words.append(f"speed {result.ego.speed:.1f} m/s")
    if result.scan:
        unseen = np.isnan(result.scan.ranges).mean()
        words.append(f"nearest {nearest_in_words(result)}" + f", {unseen:.0%} unseen" * bool(unseen))
    return "  ".join(words)
