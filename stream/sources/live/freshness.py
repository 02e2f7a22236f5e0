"""Telling a camera's present from its past."""

import math
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing

import numpy as np
from numpy.typing import NDArray

from skyground.arrays import U8
from skyground.stream.sources.decoding.whole_frames import Packet
from skyground.stream.sources.live.freezing import cell_means
from skyground.stream.sources.live.newest import ReadAhead

Arrival = tuple[Packet, bool, int | None]  # whether it is late; and the Unix time at which it joined our queue, if any

LATE_SECONDS = 1.0
_LONGEST_QUEUE_SECONDS = 0.5  # that a packet with no stamp may wait for the decoder
_MOST_QUEUED = 256  # packets
_CLOCK_DRIFT = 0.01  # how much slower than ours a camera's clock may run
_PICTURE_START, _PICTURE_END = b"\xff\xd8", b"\xff\xd9"
_PAUSE_SHARE = 0.25
_LONGEST_BACKOFF = 8.0  # seconds


def by_stamp(packets: Iterator[Packet]) -> Generator[Arrival, None, None]:
    backlog = Backlog()
    for packet in packets:
        stamp = None if packet.pts is None or not packet.time_base else float(packet.pts * packet.time_base)
        yield packet, stamp is not None and backlog.is_late(stamp, time.monotonic()), None


def by_queue(packets: Iterator[Packet], stop: threading.Event) -> Generator[Arrival, None, None]:
    """Packets with no stamp wait where their age is known, not in a socket. Close it before their container."""
    with closing(ReadAhead(((packet, time.monotonic()) for packet in packets), stop, _MOST_QUEUED)) as queue:
        drops = 0
        for packet, arrived in queue:
            waited, after_gap, drops = time.monotonic() - arrived, queue.drops > drops, queue.drops
            yield packet, after_gap or waited > _LONGEST_QUEUE_SECONDS, time.time_ns() - round(waited * 1e9)


class Backlog:
    """Spots packets that sat in a queue: after a stall, or because decoding is slower than the camera."""

    def __init__(self) -> None:
        self._least_delay = math.inf  # our clock less the camera's, for the promptest packet
        self._last_stamp = -math.inf
        self._last_prompt = -math.inf
        self._late_since = math.inf

    def is_late(self, stamp: float, now: float) -> bool:
        """Both in seconds, each on its own clock."""
        delay = now - stamp
        jumped_back = stamp < self._last_stamp - LATE_SECONDS
        self._last_stamp = stamp
        # Skipping empties a queue far faster than it fills, so lateness that lasts is the camera's clock.
        if delay - self._least_delay > LATE_SECONDS and not jumped_back:
            self._late_since = min(self._late_since, now)
            if now - self._late_since < LATE_SECONDS:
                return True
            self._least_delay = delay
        allowance = math.inf if jumped_back else _CLOCK_DRIFT * (now - self._last_prompt)
        self._least_delay = min(delay, self._least_delay + allowance)
        self._last_prompt, self._late_since = now, math.inf
        return False


class Congestion:
    """Spots MJPEG that may queue at the camera's end, which no stamp shows.

    A link that keeps up falls silent once for each picture. One that does not is always in the middle of the next.
    """

    def __init__(self) -> None:
        self.busy_seconds = 0.0  # for which the link has hardly paused
        self._since = self._last_read = self._last_end = math.inf
        self._silence = 0.0  # the longest since the last picture ended
        self._ends = self._pauses = 0

    def see(self, data: bytes, now: float) -> None:
        """`data` is all that one read of the socket gave."""
        self._silence, self._last_read = max(self._silence, now - self._last_read), now
        end = data.rfind(_PICTURE_END)
        if end < 0:
            return
        self._since = min(self._since, now)
        self._ends += data.count(_PICTURE_END)
        # A server's output buffer moves the pause into the next picture.
        self._pauses += data.find(_PICTURE_START, end) < 0 or 0 < now - self._last_end < 1.5 * self._silence
        self._silence, self._last_end = 0.0, now
        if now - self._since > LATE_SECONDS and self._ends >= 1 / _PAUSE_SHARE:
            busy = self._pauses < _PAUSE_SHARE * self._ends
            self.busy_seconds = self.busy_seconds + now - self._since if busy else 0.0
            self._since, self._ends, self._pauses = now, 0, 0


class ReconnectBackoff:
    """How long a busy link is kept before a new connection empties the camera's queue.

    A camera that takes its next picture when the last has gone is always busy, and has no queue. It shows that by
    going on, in the new connection, from where it was.
    """

    def __init__(self) -> None:
        self.seconds = LATE_SECONDS
        self._recent: deque[tuple[float, NDArray[np.int16]]] = deque()  # the last second's scenes

    def see(self, bgr: U8, now: float, *, reconnected: bool) -> None:
        scene = cell_means(bgr)
        if reconnected and self._recent:
            earlier, last = self._recent[0][1], self._recent[-1][1]
            went_on = earlier.shape == last.shape == scene.shape and (
                np.abs(scene - last).mean() < np.abs(last - earlier).mean() / 2
            )
            self.seconds = min(2 * self.seconds, _LONGEST_BACKOFF) if went_on else LATE_SECONDS
            self._recent.clear()
        self._recent.append((now, scene))
        while self._recent[0][0] < now - LATE_SECONDS:
            self._recent.popleft()
