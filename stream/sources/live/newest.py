"""Capture in a thread of its own, which keeps only the newest frame."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TypeVar

from skyground.stream.frame import Frame

LONGEST_GAP_SECONDS = 5.0  # between stamps; a longer one is a jump of the clock, and is not waited out
_STOP_POLL_SECONDS = 0.1

Item = TypeVar("Item")


def paced(items: Iterable[Item], stop: threading.Event, stamp_ns: Callable[[Item], int]) -> Iterator[Item]:
    """Gives each item when its stamp falls due."""
    due, last_ns = 0.0, None
    for item in items:
        gap = -1.0 if last_ns is None else (stamp_ns(item) - last_ns) / 1e9
        due = due + gap if 0 <= gap <= LONGEST_GAP_SECONDS else time.monotonic()
        last_ns = stamp_ns(item)
        if stop.wait(due - time.monotonic()):
            return
        yield item


class Newest:
    """Iterates over the newest of `frames`, and adds those passed over to each one's `drops`."""

    def __init__(self, frames: Iterable[Frame], stop: threading.Event) -> None:
        self._stop = stop
        self._changed = threading.Condition()
        self._frame: Frame | None = None
        self.drops = 0
        self._error: Exception | None = None
        self._capturing = True
        # A daemon, since a connection that is being opened cannot be interrupted.
        self._thread = threading.Thread(target=self._capture, args=(frames,), name="capture", daemon=True)
        self._thread.start()

    def __iter__(self) -> Iterator[Frame]:
        while not self._stop.is_set():
            with self._changed:
                self._changed.wait_for(lambda: self._frame or not self._capturing, _STOP_POLL_SECONDS)
                frame, self._frame = self._frame, None
                drops, capturing = self.drops, self._capturing
            if frame is not None:
                yield replace(frame, drops=frame.drops + drops)
            elif self._error is not None:
                raise self._error
            elif not capturing:
                return

    def close(self, timeout: float | None) -> None:
        """Waits for the thread to let go of the source, which it does at the next frame."""
        self._capturing = False
        self._thread.join(timeout)

    def _capture(self, frames: Iterable[Frame]) -> None:
        try:
            for frame in frames:
                with self._changed:
                    if not self._capturing:
                        break
                    self.drops += self._frame is not None
                    self._frame = replace(frame, received_ns=frame.received_ns or time.time_ns())
                    self._changed.notify()
        except Exception as error:
            self._error = error
        finally:
            with self._changed:
                self._capturing = False
                self._changed.notify()
