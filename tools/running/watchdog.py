"""Tells systemd that a run is ready, and then that it is alive. See sd_notify(3)."""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from skyground.stream.heartbeat import Heartbeat


@contextmanager
def watchdog(heartbeat: Heartbeat) -> Iterator[None]:
    over = threading.Event()

    def feed(seconds: float) -> None:
        while not over.wait(seconds):
            if heartbeat.healthy:
                _notify(b"WATCHDOG=1")

    _notify(b"READY=1")
    if microseconds := int(os.environ.get("WATCHDOG_USEC", "0")):
        threading.Thread(target=feed, args=(microseconds / 1e6 / 10,), name="watchdog", daemon=True).start()
    try:
        yield
    finally:
        over.set()


def _notify(message: bytes) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        # systemd acts on a message that does not come, so a failure needs no handling here.
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.sendto(message, socket.MSG_DONTWAIT, "\0" + address[1:] if address[0] == "@" else address)
