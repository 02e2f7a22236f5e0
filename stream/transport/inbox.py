"""What a subscriber has been sent and has not yet read. The caller locks it and tells it the time."""

from collections import deque
from dataclasses import replace

from skyground.errors import StreamError
from skyground.stream.transport import wire
from skyground.stream.transport.status import Status

SILENCE_SECONDS = 0.8  # without a heartbeat, after which the publisher counts as stale

_MAX_TOPIC_BYTES = 256


class Inbox:
    def __init__(self, lossless: bool, camera: str | None) -> None:
        self._lossless = lossless
        self._camera = camera
        self._statuses: dict[str, Status] = {}
        self._next: dict[bytes, tuple[str, int]] = {}  # by camera: the run, and the sequence number that is due
        # Oldest first, by topic. An error waits its turn like a result, so those around it can still be read.
        self.unread: deque[tuple[bytes | None, bytes | StreamError]] = deque()
        self.heard_at = 0.0

    @property
    def ended(self) -> bool:
        """Whether every camera that is followed has sent its last result."""
        if not self._statuses:
            return False
        followed = (self._camera,) if self._camera else next(iter(self._statuses.values())).cameras
        return all(name in self._statuses and self._statuses[name].final for name in {*followed, *self._statuses})

    def statuses(self, now: float) -> dict[str, Status]:
        silent = now - self.heard_at > SILENCE_SECONDS
        return {
            name: replace(status, state="stale", reason="the publisher is silent")
            if silent and not status.final
            else status
            for name, status in self._statuses.items()
        }

    def put(self, message: bytes, now: float) -> None:
        topic, delimiter, payload = message.partition(wire.DELIMITER)
        if not delimiter or len(topic) > _MAX_TOPIC_BYTES:
            raise StreamError("malformed message: it has no topic")
        self.heard_at = now
        if topic.startswith(wire.STATUS_PREFIX):
            self._put_status(wire.decode_status(payload))
            return
        if self._lossless:
            self._follow_sequence(topic.removeprefix(wire.RESULT_PREFIX), payload)
        self._queue(topic, payload)

    def put_error(self, error: StreamError) -> None:
        self._queue(None, error)

    def put_loss(self, what: str) -> None:
        advice = "read faster, read only the newest, or replay a recorded source with a publisher that waits for it"
        self.put_error(StreamError(f"this lossless subscriber {what}; {advice}"))

    def discard_results(self) -> None:
        self.unread = deque((topic, error) for topic, error in self.unread if topic is None)

    def _follow_sequence(self, camera: bytes, payload: bytes) -> None:
        run_id, sequence = wire.decode_place(payload)
        if sequence >= 0:
            self._check_none_missed(camera, run_id, sequence)
            _check_camera_count(len(self._next))
            self._next[camera] = (run_id, sequence + 1)

    def _check_none_missed(self, camera: bytes, run_id: str, sent: int) -> None:
        """Results that were sent before the first one heard of a run are not missed: a subscriber may join late."""
        followed_run, due = self._next.pop(camera, (run_id, sent))
        if followed_run == run_id and sent > due:
            self.put_loss(f"missed {sent - due} results of {camera.decode(errors='replace')}")

    def _queue(self, topic: bytes | None, item: bytes | StreamError) -> None:
        """Unless it is lossless, an item takes its forerunner's place, so a fast camera cannot starve a slow one."""
        if not self._lossless:
            for place, (waiting, _) in enumerate(self.unread):
                if waiting == topic:
                    self.unread[place] = (topic, item)
                    return
            if topic is not None:
                _check_camera_count(len(self.unread))
        self.unread.append((topic, item))

    def _put_status(self, status: Status) -> None:
        if self._camera and self._camera not in status.cameras:
            raise StreamError(f"the publisher has no camera {self._camera!r}; it has: {', '.join(status.cameras)}")
        if any(known.run_id != status.run_id for known in self._statuses.values()):
            self._statuses.clear()
        if self._camera in (None, status.camera):
            _check_camera_count(len(self._statuses))
            self._statuses[status.camera] = status
            if status.state == "ended":
                self._check_none_missed(status.camera.encode(), status.run_id, status.frames)


def _check_camera_count(count: int) -> None:
    if count >= wire.MAX_ENTRIES:
        raise StreamError(f"the publisher names {wire.MAX_ENTRIES} cameras or more")
