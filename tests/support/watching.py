"""Reading a camera in tests."""

import threading
from contextlib import contextmanager

from support.samples import Working
from support.servers import wait_until

from skyground.stream.sources.live.address import parse_address
from skyground.stream.sources.live.camera import LiveCamera


@contextmanager
def watching(address):
    """The camera, and the list that its frames are added to."""
    seen, camera = [], LiveCamera(parse_address(address) if isinstance(address, str) else address, threading.Event())

    def watch(stop):
        camera.stop = stop
        for frame in camera:
            seen.append(frame)

    with Working(watch):
        yield camera, seen


def wait_for_more(seen, count=5):
    wanted = len(seen) + count
    wait_until(lambda: len(seen) >= wanted)


def first_frame(address):
    return next(iter(LiveCamera(address, threading.Event())))
