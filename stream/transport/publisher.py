"""The sending end of the stream."""

import errno
import ipaddress
import socket
import threading
from collections import Counter
from contextlib import AbstractContextManager, ExitStack, closing
from pathlib import Path

import zmq

from skyground.errors import StreamError
from skyground.stream.result import Result
from skyground.stream.transport import wire
from skyground.stream.transport.connections import Connections
from skyground.stream.transport.encryption import secure_publisher
from skyground.stream.transport.sockets import DEFAULT_ENDPOINT, host_of, open_socket
from skyground.stream.transport.status import DEFAULT_CAMERA, HEARTBEAT_SECONDS, Status

_RETRY_SECONDS = 0.01
_LINGER_MS = 250
_LOSSLESS_LINGER_MS = 30_000
_MAX_SUBSCRIPTION_BYTES = 4096


class Publisher(AbstractContextManager["Publisher"]):
    """Sends results and statuses to any number of subscribers. Threads may share one.

    No subscriber holds it up unless it is `lossless`: then `publish` keeps the slowest one's pace, and `close`
    stays until they have everything, or their machine vanishes. Setting `stop` ends every wait.
    """

    def __init__(
        self,
        endpoint: str = DEFAULT_ENDPOINT,
        *,
        wait_for: int = 0,
        lossless: bool = False,
        keys: Path | str | None = None,
        insecure: bool = False,
    ) -> None:
        endpoint = endpoint.replace("tcp://localhost:", "tcp://127.0.0.1:")
        if not _stays_on_this_machine(endpoint) and keys is None and not insecure:
            raise StreamError(
                f"{endpoint} can be reached from other machines; "
                "give `keys` (see `skyground keys`), or `insecure` to publish to anyone, unencrypted"
            )
        self.stop = threading.Event()
        self._wait_for = wait_for
        self._lossless = lossless
        self._lock = threading.Lock()
        self._subscriptions: Counter[str] = Counter()  # to "results", and of those "waited for"
        self._last_statuses: list[bytes] = []
        self._sent: Counter[tuple[str, str]] = Counter()  # results, by run and camera
        with ExitStack() as cleanup:
            context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
            cleanup.callback(context.term)
            self._socket = cleanup.enter_context(open_socket(context, zmq.XPUB, endpoint))
            self._socket.setsockopt(zmq.XPUB_VERBOSER, 1)
            self._socket.setsockopt(zmq.XPUB_NODROP, lossless)
            self._socket.maxmsgsize = _MAX_SUBSCRIPTION_BYTES
            self._socket.linger = _LINGER_MS
            if keys is not None:
                secure_publisher(self._socket, Path(keys), cleanup)
            self._connections = cleanup.enter_context(closing(Connections(self._socket)))
            self._bind(endpoint)
            self._cleanup = cleanup.pop_all()
        self.endpoint = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def subscribers(self) -> int:
        """How many subscriptions to results there are now."""
        return self._counted("results")

    def wait_for_subscribers(self) -> None:
        """Returns once `wait_for` subscribers have joined, and at once ever after."""
        while self.subscribers < self._wait_for and not self.stop.wait(2 * _RETRY_SECONDS):
            pass
        self._wait_for = 0

    def publish(self, result: Result) -> None:
        camera = result.camera or DEFAULT_CAMERA
        with self._lock:
            sequence = self._sent[result.run_id, camera]
            self._sent[result.run_id, camera] += 1
        message = wire.topic(wire.RESULT_PREFIX, camera) + wire.encode_result(result, sequence)
        while not self._send(message) and not self.stop.wait(_RETRY_SECONDS):
            pass

    def publish_status(self, status: Status, *, last: bool = False) -> None:
        """A heartbeat that finds a lossless queue full is left out; the `last` status waits like a result."""
        message = wire.topic(wire.STATUS_PREFIX, status.camera) + wire.encode_status(status)
        while not self._send(message) and last:
            if self.stop.wait(_RETRY_SECONDS):
                with self._lock:  # those who have room still hear the end
                    self._socket.setsockopt(zmq.XPUB_NODROP, 0)
        if last:
            self._last_statuses.append(message)

    def close(self) -> None:
        if self._socket.closed:
            return
        # Closing a connection can discard what its peer has not read, so lossless subscribers hang up first.
        lingers = self._lossless and self._last_statuses
        while lingers and self._counted("waited for") > 0 and not self.stop.wait(HEARTBEAT_SECONDS):
            for message in self._last_statuses:  # for a subscriber that has joined since
                self._send(message)
        if self._lossless and not self.stop.is_set():
            self._socket.linger = _LOSSLESS_LINGER_MS
        self._cleanup.close()

    def _bind(self, endpoint: str) -> None:
        try:
            _refuse_taken_path(endpoint)
            self._socket.bind(endpoint)
        except zmq.ZMQError as error:
            advice = "; choose another endpoint" if error.errno == errno.EADDRINUSE else ""
            raise StreamError(f"cannot publish on {endpoint}: {zmq.strerror(error.errno or 0)}{advice}") from None

    def _send(self, message: bytes) -> bool:
        with self._lock:
            self._count_subscriptions()
            try:
                self._socket.send(message, zmq.NOBLOCK)
            except zmq.Again:
                return False
            return True

    def _counted(self, what: str) -> int:
        with self._lock:
            self._count_subscriptions()
            return self._subscriptions[what]

    def _count_subscriptions(self) -> None:
        """Each notice is 1 for a subscription or 0 for its end, then the topic. Unread, they would pile up."""
        self._connections.drop_vanished()
        while self._socket.poll(0):
            notice = self._socket.recv()
            change, topic = {b"\1": 1, b"\0": -1}.get(notice[:1], 0), notice[1:]
            if topic == wire.WAIT_FOR_ME:
                self._subscriptions["waited for"] += change
            elif topic.startswith(wire.RESULT_PREFIX) or wire.RESULT_PREFIX.startswith(topic):
                self._subscriptions["results"] += change


def _stays_on_this_machine(endpoint: str) -> bool:
    host = host_of(endpoint)
    if host is None:
        return True
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "lo"


def _refuse_taken_path(endpoint: str) -> None:
    """ZeroMQ deletes whatever is at an ipc path, be it a file or another publisher's socket."""
    path = Path(endpoint.removeprefix("ipc://"))
    if endpoint.startswith("ipc://") and path.exists():
        with socket.socket(socket.AF_UNIX) as probe:
            if not path.is_socket() or probe.connect_ex(str(path)) == 0:
                raise zmq.ZMQError(errno.EADDRINUSE)
