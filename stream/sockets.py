"""What both ends of the stream set on their sockets."""

import zmq

# Messages that either end holds for a peer. ZeroMQ's default of 1000 lets a stalled peer cost far more memory.
QUEUE_LENGTH = 64


def open_socket(context: zmq.Context[zmq.Socket[bytes]], kind: int, endpoint: str) -> zmq.Socket[bytes]:
    socket = context.socket(kind)
    socket.linger = 0
    socket.hwm = QUEUE_LENGTH
    socket.ipv6 = endpoint.startswith("tcp://[")
    # A peer that loses power sends no goodbye. The kernel answers these probes even for a paused process.
    socket.tcp_keepalive = 1
    socket.tcp_keepalive_idle = 2
    socket.tcp_keepalive_intvl = 1
    socket.tcp_keepalive_cnt = 5
    return socket
