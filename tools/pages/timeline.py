"""One camera's results, for a page to step and seek in. Reading a timeline has no effect on the run."""

import threading
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import itemgetter
from pathlib import Path

from skyground.stream.frame import Frame
from skyground.stream.recording import RecordedResult, Recording
from skyground.stream.result import Result
from skyground.stream.timing import SECOND, Playhead
from skyground.stream.transport.wire import decode_result, encode_result

KEPT_BYTES = 200 << 20

Entry = tuple[int, Callable[[], Result]]  # a result's place, in nanoseconds into the drive, and how to read it


class Timeline(ABC):
    span = (0, 0)  # the first place and the last

    @abstractmethod
    def add(self, result: Result, frame: Frame | None) -> int:
        """Hears of the run's newest result, and gives its place."""

    @abstractmethod
    def between(self, start: int, end: int) -> list[Entry]:
        """In order, with `end` left out."""

    def close(self) -> None:
        return

    def find(self, place: int, step: int = 0) -> Entry | None:
        """The result on show at `place`, or with a `step` of 1 or -1 the next that way. It stops at the ends."""
        first, last = self.span
        place, reach = min(max(place + step, first), last), SECOND // 4
        while True:
            start, end = (place, place + reach) if step > 0 else (place - reach, place + 1)
            if entries := self.between(start, end):
                return entries[0 if step > 0 else -1]
            if reach > last - first:
                return None
            reach *= 8


class BufferedTimeline(Timeline):
    """What a run has labelled so far, in memory as it goes on the wire. Past `KEPT_BYTES` the oldest is forgotten."""

    def __init__(self, rate: float) -> None:
        self._playhead = Playhead(rate)
        self._origin = 0
        self._kept: list[tuple[int, Callable[[], Result], int]] = []  # each entry, and its bytes
        self._bytes = 0
        self._lock = threading.Lock()

    def add(self, result: Result, frame: Frame | None) -> int:
        payload, regions = encode_result(result), dict(result.regions)  # the wire leaves out the hierarchy
        size = len(payload) + sum(level.nbytes for level in regions.values())
        with self._lock:
            if not self._kept and frame:
                self._origin = frame.elapsed_ns
            place = self._origin + self._playhead.advance(result.stamp_ns)
            if self._kept:
                place = max(place, self._kept[-1][0] + 1)  # stamps may repeat
            self._kept.append((place, lambda: replace(decode_result(payload), regions=regions), size))
            self._bytes += size
            while self._bytes > KEPT_BYTES:
                self._bytes -= self._kept.pop(0)[2]
            self.span = self._kept[0][0], place
        return place

    def between(self, start: int, end: int) -> list[Entry]:
        with self._lock:
            low, high = (bisect_left(self._kept, place, key=itemgetter(0)) for place in (start, end))
            return [(place, read) for place, read, _ in self._kept[low:high]]


class RecordedTimeline(Recording, Timeline):
    """The whole of a recording, by log time, however far its run has come."""

    def __init__(self, path: Path, camera: str) -> None:
        super().__init__(path)
        self._own = {key for key, channel in self._channels.items() if channel.metadata["camera"] == camera}
        self._origin = self._first.log_time
        self._lock = threading.Lock()  # for the file's position

        def first_from(seconds: int) -> int | None:
            messages = self._messages(self._origin + seconds * SECOND)
            return next((each.log_time - self._origin for each in messages if each.channel_id in self._own), None)

        over = bisect_left(range(2**32), True, key=lambda seconds: first_from(seconds) is None)
        if ending := self.between((over - 1) * SECOND, over * SECOND):
            self.span = first_from(0) or 0, ending[-1][0]

    def add(self, result: Result, frame: Frame | None) -> int:
        return result.log_time_ns - self._origin if isinstance(result, RecordedResult) else 0

    def between(self, start: int, end: int) -> list[Entry]:
        with self._lock:
            messages = self._messages(self._origin + start, self._origin + end)
            own = [each for each in messages if each.channel_id in self._own]
        return sorted(((each.log_time - self._origin, partial(self._decode, each)) for each in own), key=itemgetter(0))
