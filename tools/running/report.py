"""What a person reads about a run."""

import logging
from collections.abc import Collection

import typer

from skyground.errors import PartialError
from skyground.stream.transport.status import Status
from skyground.tools.cells import counted

log = logging.getLogger(__name__)


class StateLog:
    """Logs each turn for the worse, and each recovery. A replay that is not `live` may be as slow as it likes."""

    def __init__(self, live: bool = True) -> None:
        self._bad_states = ("degraded", "stale") if live else ("degraded",)
        self._troubles: dict[str, str] = {}

    def __call__(self, status: Status) -> None:
        if status.state in self._bad_states and self._troubles.get(status.camera) != status.state:
            self._troubles[status.camera] = status.state
            log.warning("%s is %s: %s", status.camera, status.state, status.reason)
        elif status.state == "ok" and self._troubles.pop(status.camera, ""):
            log.info("%s is ok", status.camera)


def conclude(verb: str, statuses: Collection[Status], seconds: float) -> None:
    """Prints the closing summary, a line a camera. Of a partial run it then raises PartialError."""
    typer.echo("\n".join(_summary(verb, status, seconds) for status in statuses))
    check_whole(statuses)


def check_whole(statuses: Collection[Status]) -> None:
    if reasons := [_named(status, status.reason) for status in statuses if status.partial]:
        raise PartialError("; ".join(reasons))


def _summary(verb: str, status: Status, seconds: float) -> str:
    rate = status.frames / max(seconds, 1e-9)
    parts = [f"{verb} {counted(status.frames, 'frame')} in {seconds:.1f} s ({rate:.1f} a second)"]
    if status.drops:
        parts.append(f"dropped {status.drops}")
    if status.reconnects:
        parts.append(f"reconnected {counted(status.reconnects, 'time')}")
    if status.partial:
        parts.append("the result is partial")
    return _named(status, "; ".join(parts))


def _named(status: Status, text: str) -> str:
    return f"{status.camera}: {text}" if len(status.cameras) > 1 else text
