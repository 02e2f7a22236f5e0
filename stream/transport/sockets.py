"""What both ends of the stream set on their sockets."""

import re

import zmq

from skyground.errors import StreamError

DEFAULT_ENDPOINT = "tcp://127.0.0.1:5555"

# Messages that either end holds for a peer. ZeroMQ's default of 1000 lets a stalled peer cost far more memory.
QUEUE_LENGTH = 64


def host_of(endpoint: str) -> str | None:
    """None for an ipc path. It checks what ZeroMQ does not: that would take port 99999 as 34463."""
    if re.fullmatch("ipc://.+", endpoint):
        return None
    parts = re.fullmatch(r"tcp://(.+):(\*|[0-9]{1,5})", endpoint)
    if not parts or (parts[2] != "*" and int(parts[2]) >= 1 << 16):
        raise not_an_endpoint(endpoint)
    return parts[1]


def not_an_endpoint(text: str) -> StreamError:
    shown = "that" if "@" in text else repr(text)  # a camera's address in the wrong place may hold a password
    return StreamError(f"{shown} is not an endpoint; write one like {DEFAULT_ENDPOINT} or ipc:///run/labels")


def open_socket(context: zmq.Context[zmq.Socket[bytes]], kind: int, endpoint: str) -> zmq.Socket[bytes]:
    host = host_of(endpoint) or ""
    socket = context.socket(kind)
    socket.linger = 0
    socket.hwm = QUEUE_LENGTH
    socket.ipv6 = ":" in host
    # A peer that loses power sends no goodbye. The kernel answers these probes even for a paused process.
    socket.tcp_keepalive = 1
    socket.tcp_keepalive_idle = 2
    socket.tcp_keepalive_intvl = 1
    socket.tcp_keepalive_cnt = 5
    return socket
