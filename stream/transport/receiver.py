"""The thread that empties a subscriber's socket, so that results and status stay fresh while the reader is busy."""

import math
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import zmq
from zmq.utils.monitor import recv_monitor_message

from skyground.errors import StreamError
from skyground.stream.transport import wire
from skyground.stream.transport.encryption import secure_subscriber
from skyground.stream.transport.inbox import Inbox
from skyground.stream.transport.sockets import QUEUE_LENGTH, not_an_endpoint, open_socket
from skyground.stream.transport.status import Status

_POLL_SECONDS = 0.05
_PAUSE_SECONDS = 1.0  # between two polls, which shows that the whole process was stopped
_BACKLOG_SECONDS = 0.25  # after a pause, during which what arrives is taken to have waited in a queue
_RETRY_NOTICE_SECONDS = 1.0
_HANDSHAKES_TO_TRY = 5

_HANDSHAKE_FAILED = zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL


class Receiver:
    def __init__(self, endpoint: str, lossless: bool, camera: str | None, keys: Path | None) -> None:
        self._endpoint = endpoint
        self._lossless = lossless
        self._inbox = Inbox(lossless, camera)
        self._changed = threading.Condition()
        self._running = True
        self._polled_at = time.monotonic()
        self._backlog_until = 0.0
        self._behind = False  # whether the publisher may have found this subscriber's queue full
        self._dropped_at = math.inf
        self._failed_handshakes = 0
        with ExitStack() as cleanup:
            context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
            cleanup.callback(context.destroy, linger=0)
            self._socket = open_socket(context, zmq.SUB, endpoint)
            self._events = self._socket.get_monitor_socket()
            self._connect(camera, keys)
            self._thread = threading.Thread(target=self._run, args=(cleanup.pop_all(),), daemon=True)
        self._thread.start()

    @property
    def ended(self) -> bool:
        with self._changed:
            return not self._running and not self._inbox.unread

    def statuses(self) -> dict[str, Status]:
        with self._changed:
            return self._inbox.statuses(time.monotonic())

    def take(self, timeout: float | None) -> bytes | StreamError | None:
        with self._changed:
            ready = self._changed.wait_for(lambda: self._has_fresh() or not self._running, timeout)
            self._changed.notify_all()
            return self._inbox.unread.popleft()[1] if ready and self._inbox.unread else None

    def close(self) -> None:
        with self._changed:
            self._running = False
            self._inbox.unread.clear()
            self._changed.notify_all()
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def _connect(self, camera: str | None, keys: Path | None) -> None:
        self._socket.maxmsgsize = wire.MAX_MESSAGE_BYTES
        if keys is not None:
            secure_subscriber(self._socket, keys)
        try:
            self._socket.connect(self._endpoint)
        except zmq.ZMQError:
            raise not_an_endpoint(self._endpoint) from None
        self._socket.subscribe(wire.STATUS_PREFIX)
        if self._lossless:
            self._socket.subscribe(wire.WAIT_FOR_ME)
        self._socket.subscribe(wire.topic(wire.RESULT_PREFIX, camera) if camera else wire.RESULT_PREFIX)

    def _has_fresh(self) -> bool:
        return bool(self._inbox.unread) and (self._lossless or time.monotonic() - self._polled_at < _PAUSE_SECONDS)

    def _run(self, cleanup: ExitStack) -> None:
        with cleanup:
            try:
                while self._running and not self._inbox.ended:
                    self._poll()
            except StreamError as error:
                with self._changed:
                    self._inbox.put_error(error)
            finally:
                with self._changed:
                    self._running = False
                    self._changed.notify_all()

    def _poll(self) -> None:
        message = self._socket.recv() if self._socket.poll(int(1000 * _POLL_SECONDS)) else None
        with self._changed:
            now = time.monotonic()
            if now - self._polled_at > _PAUSE_SECONDS:
                self._backlog_until = now + _BACKLOG_SECONDS
                self._behind = True
            self._polled_at = now
            if message is None:
                self._watch_connection(now)
                self._behind = self._behind and now < self._backlog_until
            elif self._running:
                try:
                    self._inbox.put(message, now)
                except StreamError as error:
                    self._inbox.put_error(error)
            if now < self._backlog_until and not self._lossless:
                self._inbox.discard_results()
            self._changed.notify_all()
            while self._running and self._lossless and len(self._inbox.unread) >= QUEUE_LENGTH:
                self._inbox.heard_at = time.monotonic()  # the silence is the reader's own doing
                self._behind = True
                self._changed.wait(_POLL_SECONDS)

    def _watch_connection(self, now: float) -> None:
        """Names the failures that ZeroMQ would leave as silence."""
        while self._events.poll(0):
            event = recv_monitor_message(self._events)["event"]
            if event == zmq.EVENT_HANDSHAKE_FAILED_AUTH:
                raise StreamError(f"{self._endpoint} does not admit this subscriber's key")
            if event & _HANDSHAKE_FAILED:
                self._failed_handshakes += 1
            elif event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                self._failed_handshakes = 0
            elif event == zmq.EVENT_DISCONNECTED:
                self._dropped_at = now
                if self._lossless and self._behind and self._inbox.statuses(now):  # the end was lost with the rest
                    self._behind = False
                    self._inbox.put_loss("fell behind, and lost its publisher before the end of the stream")
            elif event == zmq.EVENT_CONNECT_RETRIED:
                self._dropped_at = math.inf
        given_up = now - self._dropped_at > _RETRY_NOTICE_SECONDS  # ZeroMQ does not retry after a breach of protocol
        if self._failed_handshakes >= (1 if given_up else _HANDSHAKES_TO_TRY):
            raise StreamError(f"{self._endpoint} refuses the handshake; check that it is a publisher, and the keys")
        if given_up:
            raise StreamError(f"{self._endpoint} sent a broken message, or one over {wire.MAX_MESSAGE_BYTES} bytes")
