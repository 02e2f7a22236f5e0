"""Keeping up with a source that does not wait: its items come at their own pace, and only the newest are taken."""

import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, TypeVar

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


class Newest(Generic[Item]):
    """One thread puts items, and another iterates over them until `stop` is set. Only the newest `keep` wait."""

    def __init__(self, stop: threading.Event, keep: int = 1) -> None:
        self.drops = 0  # items passed over before the one that was last taken
        self._stop, self._numbers = stop, itertools.count()
        self._waiting: deque[tuple[int, Item]] = deque(maxlen=keep)
        self._changed = threading.Event()
        self._open = True
        self._error: Exception | None = None

    def put(self, item: Item) -> None:
        self._waiting.append((next(self._numbers), item))
        self._changed.set()

    def __iter__(self) -> Iterator[Item]:
        taken = 0
        while not self._stop.is_set():
            self._changed.clear()
            was_open = self._open  # read first, or a last item could come between the two checks
            if self._waiting:
                number, item = self._waiting.popleft()
                self.drops, taken = number - taken, taken + 1
                yield item
            elif was_open:
                self._changed.wait(_STOP_POLL_SECONDS)
            elif self._error:
                raise self._error
            else:
                return


class ReadAhead(Newest[Item]):
    """A thread of its own reads `items`. Their end, or their error, follows the last one."""

    def __init__(self, items: Iterable[Item], stop: threading.Event, keep: int = 1) -> None:
        super().__init__(stop, keep)
        # A daemon, since a connection that is being opened cannot be interrupted.
        self._thread = threading.Thread(target=self._read, args=(items,), name="read-ahead", daemon=True)
        self._thread.start()

    def close(self, timeout: float | None = None) -> None:
        """Waits for the thread to let go of the source, which it does at the next item."""
        self._open = False
        self._thread.join(timeout)

    def _read(self, items: Iterable[Item]) -> None:
        try:
            for item in itertools.takewhile(lambda _: self._open, items):
                self.put(item)
        except Exception as error:
            self._error = error
        finally:
            self._open = False
            self._changed.set()
