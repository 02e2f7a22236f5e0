"""What systemd hears, over a socket like its own."""

import socket
import threading
from unittest.mock import Mock

import pytest
from support.samples import PlainLabeler, Working, frames
from support.servers import wait_until

from skyground.stream import heartbeat, loop
from skyground.tools.running.watchdog import watchdog


@pytest.fixture
def heard(tmp_path_factory, monkeypatch):
    """`heard(seconds)` is the next message, or None."""
    path = str(tmp_path_factory.mktemp("s") / "s")
    monkeypatch.setenv("NOTIFY_SOCKET", path)
    monkeypatch.setenv("WATCHDOG_USEC", "200000")
    monkeypatch.setattr(heartbeat, "STUCK_SECONDS", 0.1)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(path)

        def listen(seconds):
            systemd.settimeout(seconds)
            try:
                return systemd.recv(99)
            except TimeoutError:
                return None

        yield listen


@pytest.mark.parametrize("where", ["live labeler", "replaying labeler", "sink", "heartbeat"])
def test_the_watchdog_goes_unfed_while_work_is_stuck(where, heard):
    stuck, freed, labeler = threading.Event(), threading.Event(), PlainLabeler()

    def hang(*arguments):
        stuck.set()
        freed.wait()
        return PlainLabeler().update(next(frames(1)).bgr, 0)

    if where.endswith("labeler"):
        labeler.update = hang
    sinks = [Mock(write=hang)] if where == "sink" else []
    with (
        loop.Run(on_status=hang if where == "heartbeat" else None) as run,
        watchdog(run.heartbeat),
        Working(lambda stop: run.label("camera", frames(1), labeler, sinks, realtime=where == "live labeler")),
    ):
        try:
            assert heard(30) == b"READY=1"
            wait_until(lambda: stuck.is_set() and not run.heartbeat.healthy)
            wait_until(lambda: heard(0.2) is None)
            assert heard(0.1) is None
        finally:
            freed.set()
        assert heard(30) == b"WATCHDOG=1"


def test_a_run_that_waits_for_its_camera_feeds_the_watchdog(heard):
    def absent(stop):
        stop.wait()
        yield from ()

    with (
        loop.Run() as run,
        watchdog(run.heartbeat),
        Working(lambda stop: run.label("camera", absent(stop), PlainLabeler(), realtime=True)),
    ):
        assert [heard(30) for _ in range(20)] == [b"READY=1"] + [b"WATCHDOG=1"] * 19
