"""The receiving end of the stream. It loads none of the labeler's libraries."""

import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from skyground.errors import StreamError
from skyground.stream.result import Result
from skyground.stream.transport import wire
from skyground.stream.transport.receiver import Receiver
from skyground.stream.transport.status import DEFAULT_CAMERA, Status

_WORST_FIRST = ("failed", "stale", "starting", "degraded", "ok", "ended")


class StreamTimeout(StreamError, TimeoutError):
    """No result came within the subscriber's time-out."""

    @classmethod
    def after(cls, seconds: float, subscriber: "Subscriber") -> "StreamTimeout":
        status = subscriber.status
        return cls(f"no result from {subscriber.endpoint} for {seconds:g} s: {status.reason or status.state}")


class Subscriber(AbstractContextManager["Subscriber"], Iterator[Result]):
    """Iterates over a publisher's results until its run ends. The publisher may start later, or be restarted.

    By default it holds only each camera's newest result. With `lossless` it reads every one in order, and a
    lossless publisher keeps its pace; a live one does not, and results that are missed raise an error.
    `camera` follows one camera of several. `timeout` is the most seconds that iteration waits for a result.
    `keys` is a folder made by `skyground keys`.
    """

    def __init__(
        self,
        endpoint: str,
        *,
        lossless: bool = False,
        camera: str | None = None,
        timeout: float | None = None,
        keys: Path | str | None = None,
    ) -> None:
        self.endpoint = endpoint
        self._camera = camera
        self._timeout = timeout
        self._receiver = Receiver(endpoint, lossless, camera, None if keys is None else Path(keys))
        weakref.finalize(self, self._receiver.close)

    def __exit__(self, *_: object) -> None:
        self.close()

    def __next__(self) -> Result:
        result = self.receive(self._timeout)
        if result is not None:
            return result
        if self.ended:
            raise StopIteration
        raise StreamTimeout.after(self._timeout or 0, self)

    def receive(self, timeout: float | None = None) -> Result | None:
        """The next result, or None if `timeout` seconds pass or the stream has `ended`.

        Raises StreamError on a message that cannot be read, where a lossless subscriber has missed results, and at
        the end of a run that failed.
        """
        payload = self._receiver.take(timeout)
        if isinstance(payload, StreamError):
            raise payload
        if payload is not None:
            return wire.decode_result(payload)
        if self.ended and (status := self.status).state == "failed":
            raise StreamError(f"the publisher failed on {status.camera}: {status.reason}")
        return None

    @property
    def ended(self) -> bool:
        """Whether nothing is left to read and nothing more will come."""
        return self._receiver.ended

    @property
    def statuses(self) -> dict[str, Status]:
        """Each followed camera's status now. All turn stale when the publisher's heartbeat stops."""
        return self._receiver.statuses()

    @property
    def status(self) -> Status:
        """The camera's status now; of several cameras, the worst."""
        unheard = Status(camera=self._camera or DEFAULT_CAMERA, state="stale", reason="no publisher has been heard")
        statuses = self.statuses.values()
        return min(statuses, key=lambda each: (_WORST_FIRST.index(each.state), not each.reason), default=unheard)

    def close(self) -> None:
        self._receiver.close()
