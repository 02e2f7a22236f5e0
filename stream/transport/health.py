"""One camera's state, worked out from its results and their timing. Time is passed in, as monotonic seconds."""

import threading
from collections import deque
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from skyground.errors import SkygroundError
from skyground.models.classes import UNKNOWN
from skyground.stream.geometry.scan import Scan
from skyground.stream.result import BODY_ID, Result
from skyground.stream.transport.status import Status

STALE_SECONDS = 0.75  # without a result; the next heartbeat still reports it within a second
DEGRADED_SHARE = 0.2  # of the picture that is unknown, not counting the vehicle's body
RECOVERED_SHARE = 0.15  # lower, so that a share near the limit does not make the state flicker
_MOST_UNSEEN_AHEAD = 0.25  # of the middle half of the scan
_RATE_SECONDS = 2.0


class Health:
    def __init__(self, status: Status) -> None:
        self._lock = threading.Lock()
        self._status = status
        self._expected_since: float | None = None
        self._notes: list[str] = []
        self._recent: deque[float] = deque(maxlen=256)

    def expect_results(self, now: float) -> None:
        """Until this is called, the camera is starting for as long as that takes."""
        self._expected_since = now

    def add(self, result: Result, now: float) -> None:
        with self._lock:
            blind = blindness(result, was_blind=self._status.state == "degraded")
            self._expected_since = now
            self._recent.append(now)
            self._status = replace(
                self._status,
                state="degraded" if blind else "ok",
                reason=blind,
                frames=self._status.frames + 1,
                drops=result.drops,
                latency_ns=max(0, result.published_ns - result.received_ns),
            )

    def note(self, problem: str) -> None:
        """Adds to the reason of every later status, and leaves the state as it is: the labels are still good."""
        with self._lock:
            self._notes.append(problem)

    def mark_partial(self, damage: str, drops: int = 0) -> None:
        self.note(f"the source is partial: {damage}")
        with self._lock:
            self._status = replace(self._status, partial=True, drops=max(drops, self._status.drops))

    def finish(self, error: BaseException | None = None) -> None:
        """Marks the camera as ended or failed. The first ending stands."""
        # Only our own messages are known to hold no password.
        reason = str(error) if isinstance(error, SkygroundError) else type(error).__name__ if error else ""
        with self._lock:
            if not self._status.final:
                self._status = replace(self._status, state="failed" if error else "ended", reason=reason)

    def status(self, now: float, trouble: str = "") -> Status:
        """`trouble` is the source's own account of why it gives no frames."""
        with self._lock:
            status = replace(self._status, rate=recent_rate(self._recent, now))
            if not status.final and self._expected_since is not None and now - self._expected_since > STALE_SECONDS:
                status = replace(status, state="stale", reason=trouble or "there is no new result", rate=0.0)
            return replace(status, reason="; ".join(dict.fromkeys(filter(None, [status.reason, *self._notes]))))


def recent_rate(moments: Iterable[float], now: float) -> float:
    recent = [moment for moment in moments if now - moment < _RATE_SECONDS]
    span = recent[-1] - recent[0] if recent else 0
    return (len(recent) - 1) / span if span else 0.0


def blindness(result: Result, was_blind: bool = False) -> str:
    """Why a result is not to be driven on, or nothing."""
    if (share := unknown_share(result)) > (RECOVERED_SHARE if was_blind else DEGRADED_SHARE):
        return f"{share:.0%} of the picture shows nothing: it is covered, blurred, dark or dazzled"
    if result.fault or not result.scan:
        return result.fault
    share = float(np.isnan(result.scan.ranges[middle_half(result.scan)]).mean())
    return f"{share:.0%} of the way ahead cannot be seen" if share > _MOST_UNSEEN_AHEAD else ""


def middle_half(scan: Scan) -> slice:
    """Further out, a bearing may be unseen only because it leaves the picture."""
    quarter = len(scan.ranges) // 4
    return slice(quarter, len(scan.ranges) - quarter)


def unknown_share(result: Result) -> float:
    unknown, in_view = result.segment_labels == UNKNOWN, result.segment_ids != BODY_ID
    if not (unknown & in_view).any():
        return 0.0
    cells = result.segment_map[in_view[result.segment_map]]
    return float(unknown[cells].mean()) if cells.size else 1.0
