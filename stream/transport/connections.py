"""Hangs up on subscribers whose machine has vanished, and on no others.

ZeroMQ's heartbeats cannot do this. They wait in the queue behind the results, so they drop a reader that has only
paused, and libzmq 4.3.5 aborts a paused reader that sends its own. TCP's acknowledgements tell the two apart, since
a kernel answers for a paused process. Keepalive probes only idle links, and retransmission goes on for 15 minutes.
"""

import logging
import socket
import struct
import sys
import time
from contextlib import suppress

import zmq
from zmq.utils.monitor import recv_monitor_message

log = logging.getLogger(__name__)

VANISHED_SECONDS = 7.0  # with no answer; as long as keepalive gives an idle link
_ANSWER_MS = 1000  # that the last packet is given
_CHECK_SECONDS = 0.5

# Of Linux's struct tcp_info: retransmits, probes, and the milliseconds last_data_sent and last_ack_recv.
_TCP_INFO = struct.Struct("=2xBB40xI8xI")


class Connections:
    """Those that a socket accepts. Make it before binding, and call `drop_vanished` often, under the socket's lock."""

    def __init__(self, listener: zmq.Socket[bytes]) -> None:
        self._listener = listener
        self._events = listener.get_monitor_socket(zmq.EVENT_ACCEPTED | zmq.EVENT_DISCONNECTED)
        self._descriptors: set[int] = set()
        self._checked_at = 0.0

    def drop_vanished(self) -> None:
        if time.monotonic() - self._checked_at < _CHECK_SECONDS:
            return
        self._checked_at = time.monotonic()
        while self._events.poll(0):
            event = recv_monitor_message(self._events)
            change = self._descriptors.add if event["event"] == zmq.EVENT_ACCEPTED else self._descriptors.discard
            change(int(event["value"]))
        endpoint = self._listener.getsockopt_string(zmq.LAST_ENDPOINT)
        if sys.platform == "linux" and endpoint.startswith("tcp://"):
            for descriptor in self._descriptors:
                # ZeroMQ may close a descriptor at any moment, and its number be used again: hence a copy, and the port.
                with suppress(OSError), socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as connection:
                    if _has_vanished(connection) and endpoint.endswith(f":{connection.getsockname()[1]}"):
                        log.warning("Dropped the subscriber at %s, which does not answer", connection.getpeername()[0])
                        connection.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._listener.disable_monitor()
        self._events.close(linger=0)


def _has_vanished(connection: socket.socket) -> bool:
    facts = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
    retransmits, probes, sent_ms, answered_ms = _TCP_INFO.unpack(facts)
    # A paused reader is probed ever more seldom, so silence counts only if something went unanswered.
    unanswered = probes >= 2 or (retransmits > 0 and _ANSWER_MS < sent_ms < answered_ms)
    return bool(unanswered and answered_ms > 1000 * VANISHED_SECONDS)
