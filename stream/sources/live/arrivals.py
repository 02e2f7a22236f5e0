"""When each packet of a camera came."""

import threading
import time
from collections.abc import Generator, Iterator
from queue import SimpleQueue
from typing import TypeAlias

import av

Packet: TypeAlias = "av.Packet[av.VideoStream]"
Arrival: TypeAlias = tuple[Packet, float]  # seconds on the monotonic clock

_MOST_QUEUED = 256  # packets


def on_arrival(packets: Iterator[Packet]) -> Generator[Arrival, None, None]:
    return ((packet, time.monotonic()) for packet in packets)


def read_ahead(packets: Iterator[Packet]) -> Generator[Arrival, None, None]:
    """Reads in a thread of its own, so that packets with no stamp wait where their age is known, not in a socket.

    Close it before the container that `packets` reads.
    """
    queue: SimpleQueue[Arrival | Exception | None] = SimpleQueue()
    closed = threading.Event()

    def read() -> None:
        try:
            for arrival in on_arrival(packets):
                if closed.is_set() or queue.qsize() > _MOST_QUEUED:
                    break
                queue.put(arrival)
        except Exception as error:
            queue.put(error)
        queue.put(None)

    reader = threading.Thread(target=read, name="read-ahead", daemon=True)
    reader.start()
    try:
        while (item := queue.get()) is not None:
            if isinstance(item, Exception):
                raise item
            yield item
    finally:
        closed.set()
        reader.join()
