"""A run's figures, served on loopback for Prometheus."""

from collections.abc import Iterator

from skyground.errors import OutputError, needs_extra
from skyground.stream.frame import Frame
from skyground.stream.result import Result
from skyground.stream.sinks.sink import Sink
from skyground.stream.transport.status import STATES, Status

with needs_extra("metrics"):
    from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, start_http_server
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
    from prometheus_client.registry import Collector

_LATENCY_BUCKETS = (0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5, 1.0)  # seconds
_COUNTERS = {"frames": "Results made", "drops": "Frames skipped", "reconnects": "Connections made again"}


class Metrics(Sink, Collector):
    def __init__(self, port: int) -> None:
        self._statuses: dict[str, Status] = {}
        registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        self._latency = Histogram(
            "skyground_latency_seconds", "From frame to result", ["camera"], buckets=_LATENCY_BUCKETS, registry=registry
        )
        try:
            self._server, _ = start_http_server(port, "127.0.0.1", registry)
        except OSError as error:
            raise OutputError(f"cannot serve metrics on port {port}: {error.strerror}") from error

    def write(self, result: Result, frame: Frame | None) -> None:
        self._latency.labels(result.camera).observe(max(0, result.published_ns - result.received_ns) / 1e9)

    def write_status(self, status: Status) -> None:
        self._statuses[status.camera] = status

    def collect(self) -> Iterator[Metric]:
        statuses = list(self._statuses.values())
        for name, meaning in _COUNTERS.items():
            counter = CounterMetricFamily(f"skyground_{name}", meaning, labels=["camera"])
            for status in statuses:
                counter.add_metric([status.camera], getattr(status, name))
            yield counter
        gauge = GaugeMetricFamily("skyground_state", "1 for the camera's present state", labels=["camera", "state"])
        for status in statuses:
            for state in STATES:
                gauge.add_metric([status.camera, state], state == status.state)
        yield gauge

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
