"""Each camera's status, told ten times a second from a thread of its own."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from skyground.stream.sources.source import Source
from skyground.stream.transport.health import Health
from skyground.stream.transport.status import HEARTBEAT_SECONDS, Status

STUCK_SECONDS = 5.0  # on one frame, after which a run no longer counts as alive


class Heartbeat(threading.Thread):
    def __init__(self, cameras: Sequence[str], run_id: str, tell: Callable[[Status], object]) -> None:
        super().__init__(name="heartbeat", daemon=True)
        self.health = {
            name: Health(Status(camera=name, state="starting", run_id=run_id, cameras=tuple(cameras)))
            for name in cameras
        }
        self.sources = dict.fromkeys(cameras, Source())
        self._tell = tell
        self._busy_since: dict[int, float] = {}  # by thread
        self._over = threading.Event()

    @property
    def healthy(self) -> bool:
        """Whether it goes on and no work is stuck. To wait for a camera or a subscriber is not to be stuck."""
        now = time.monotonic()
        stuck = any(now - since > STUCK_SECONDS for since in self._busy_since.copy().values())
        return not stuck and (self.is_alive() or self._over.is_set())

    @contextmanager
    def busy(self) -> Iterator[None]:
        """Marks work that should not take long."""
        self._busy_since[threading.get_ident()] = time.monotonic()
        try:
            yield
        finally:
            del self._busy_since[threading.get_ident()]

    def status(self, name: str) -> Status:
        source = self.sources[name]
        status = self.health[name].status(time.monotonic(), source.trouble)
        return replace(status, published_ns=time.time_ns(), reconnects=source.reconnects)

    def run(self) -> None:
        while True:
            with self.busy():
                for name in self.health:
                    self._tell(self.status(name))
            if self._over.wait(HEARTBEAT_SECONDS):
                return

    def close(self) -> None:
        self._over.set()
        self.join()
