"""Results and statuses over ZeroMQ: the wire format, the publisher and the subscriber."""
