"""What a person reads about a run."""

import logging

from skyground.stream.status import Status

log = logging.getLogger(__name__)


class StateLog:
    """Logs each turn for the worse, and each recovery."""

    def __init__(self) -> None:
        self._troubles: dict[str, str] = {}

    def __call__(self, status: Status) -> None:
        if status.state in ("degraded", "stale") and self._troubles.get(status.camera) != status.state:
            self._troubles[status.camera] = status.state
            log.warning("%s is %s: %s", status.camera, status.state, status.reason)
        elif status.state == "ok" and self._troubles.pop(status.camera, ""):
            log.info("%s is ok", status.camera)


def summary(verb: str, status: Status, seconds: float, partial: bool) -> str:
    parts = [f"{verb} {status.frames} frames in {seconds:.1f} s ({status.frames / max(seconds, 1e-9):.1f} a second)"]
    if status.drops:
        parts.append(f"dropped {status.drops}")
    if status.reconnects:
        parts.append(f"reconnected {status.reconnects} times")
    if partial:
        parts.append("the result is partial")
    return (f"{status.camera}: " if len(status.cameras) > 1 else "") + "; ".join(parts)
