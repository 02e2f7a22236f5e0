"""The run loop, with a labeler that needs no model."""

import threading
from dataclasses import replace
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
from support.samples import PlainLabeler, Working, frames, make_result, pictures
from support.servers import MjpegServer, wait_until

from skyground.errors import InputError, OutputError
from skyground.stream.loop import label_stream
from skyground.stream.pipeline.label.body import BODY_ID, BodyMask
from skyground.stream.sources.live import newest
from skyground.stream.sources.live.address import parse_address
from skyground.stream.sources.live.camera import LiveCamera
from skyground.stream.sources.live.freshness import Backlog
from skyground.stream.sources.source import Source
from skyground.stream.transport.health import Health
from skyground.stream.transport.publisher import Publisher
from skyground.stream.transport.status import HEARTBEAT_SECONDS, Status


class Kept(list):
    def write(self, result, frame):
        self.append(result)


def test_a_slow_reader_gets_the_newest_frame_and_the_drops_are_counted():
    may_go_on, waiting = threading.Semaphore(0), threading.Semaphore(0)

    def bursts():
        for frame in frames(30):
            if frame.index % 10 == 0:
                may_go_on.acquire()
            yield frame
            if frame.index % 10 == 9:
                waiting.release()

    reader = newest.ReadAhead(bursts(), threading.Event())
    taken, capture = [], iter(reader)
    for _ in range(3):
        may_go_on.release()
        waiting.acquire()
        taken.append((next(capture).index, reader.drops))
    assert taken == [(9, 9), (19, 18), (29, 27)]
    assert list(capture) == []


def test_realtime_accounts_for_every_frame_and_labels_the_last():
    results = Kept()
    status = label_stream(frames(60, rate=200), PlainLabeler(0.05), sinks=[results], realtime=True, camera="front")
    assert status.drops > 0 and status.frames + status.drops == 60
    assert [result.index - result.drops for result in results] == list(range(status.frames))
    assert {(result.camera, result.run_id, result.clock) for result in results} == {("front", status.run_id, "media")}
    assert all(0 < result.received_ns < result.published_ns for result in results)


def test_pacing_follows_stamps_and_does_not_wait_out_a_clock_jump(monkeypatch):
    class Clock:
        now = 100.0

        def monotonic(self):
            return self.now

        def wait(self, seconds):
            self.now += max(seconds, 0)

    monkeypatch.setattr(newest, "time", clock := Clock())
    items = [make_result(stamp_ns=int(seconds * 1e9)) for seconds in (7, 7.5, 9, 3600, 3601, 2, 2.25)]
    assert [clock.now - 100 for _ in newest.paced(items, clock, lambda item: item.stamp_ns)] == [
        0,
        0.5,
        2,
        2,
        3,
        3,
        3.25,
    ]


def test_a_sources_error_crosses_the_capture_thread():
    def breaking():
        yield from frames(2)
        raise InputError("cut short")

    with pytest.raises(InputError, match="cut short"):
        label_stream(breaking(), PlainLabeler(), realtime=True)


@pytest.mark.parametrize(("realtime", "publishes"), [(True, True), (True, False), (False, True)])
def test_only_live_publishing_outlasts_a_failed_output(realtime, publishes):
    full, results, statuses = Mock(**{"write.side_effect": OutputError("the disk is full")}), Kept(), []
    with Publisher("tcp://127.0.0.1:*") as publisher, pytest.raises(OutputError, match="the disk is full"):
        options = {"publisher": publisher if publishes else None, "realtime": realtime, "on_status": statuses.append}
        label_stream(frames(6), PlainLabeler(), sinks=[full, results], **options)
    assert [result.index for result in results[-1:]] == ([5] if realtime and publishes else [])
    assert (full.write.call_count, statuses[-1].state, statuses[-1].reason) == (1, "failed", "the disk is full")


@pytest.mark.parametrize(("rows", "state"), [(2, "ok"), (6, "degraded")])
def test_a_lens_that_is_a_quarter_covered_is_degraded(rows, state):
    result = make_result(segments=2)
    result.segment_map[:], result.segment_weights[1] = 0, 0
    result.segment_map[-rows:] = 1
    health = Health(Status(camera="camera", state="starting"))
    health.add(result, 0)
    assert health.status(0).state == state


def test_degraded_ends_at_a_lower_share_than_it_begins():
    health, states = Health(Status(camera="camera", state="starting")), []
    for rows in (4, 5, 4, 3):  # of 24
        result = make_result(segments=2)
        result.segment_map[:], result.segment_weights[1] = 0, 0
        result.segment_map[-rows:] = 1
        health.add(result, 0)
        states.append(health.status(0).state)
    assert states == ["ok", "degraded", "degraded", "ok"]


@pytest.mark.parametrize("realtime", [False, True])
def test_sinks_hear_a_closing_status_that_counts_the_last_lost_frames(realtime):
    class CutShort(Source):
        damage = "it is cut short"

        def __iter__(self):
            yield from frames(20, rate=200)
            self.drops = 3

    sink = Mock()
    status = label_stream(CutShort(), PlainLabeler(0.01), sinks=[sink], realtime=realtime)
    heard = sink.write_status.call_args.args[0]
    assert (heard.state, heard.partial, heard.frames + heard.drops) == ("ended", True, 23)
    assert status.drops == heard.drops


def test_the_state_turns_stale_within_a_second():
    health = Health(Status(camera="camera", state="starting"))
    assert health.status(1000).state == "starting"
    for index in range(31):
        health.add(make_result(index), 1000 + index / 30)
    assert (health.status(1001.5).state, health.status(1001.5).rate) == ("ok", pytest.approx(30))
    stale = health.status(1002 - 2 * HEARTBEAT_SECONDS, "it does not answer")
    assert (stale.state, stale.reason) == ("stale", "it does not answer")


def test_a_camera_is_ok_then_degraded_when_covered_then_stale_when_gone():
    statuses = [Status(camera="", state="starting")]
    server = MjpegServer(lambda number: pictures()[number % 30])

    def run(stop):
        label_stream(LiveCamera(parse_address(server.url), stop), PlainLabeler(), on_status=statuses.append, stop=stop)

    with Working(run):
        with server:
            wait_until(lambda: statuses[-1].state == "ok")
            server.picture = lambda number: pictures()[0] * 0
            wait_until(lambda: statuses[-1].state == "degraded")
        wait_until(lambda: (statuses[-1].state, statuses[-1].reason) == ("stale", f"{server.url}: Connection refused"))
    assert statuses[-1].state == "ended"


@pytest.mark.parametrize(
    ("arrival", "stamp", "late"),
    [
        (lambda t: t, lambda t: 0.995 * t, []),
        (lambda t: t, lambda t: t - 500 * (t >= 1000), []),
        (lambda t: 1003 if 1000 <= t < 1003 else t, lambda t: t, [1000, 1000.5, 1001, 1001.5]),
        (lambda t: t + 2 * (t >= 1000), lambda t: t, [1000, 1000.5]),
    ],
    ids=["a slow clock", "a jump back", "a stall and a burst", "a clock that paused"],
)
def test_frames_that_sat_in_a_queue_are_late(arrival, stamp, late):
    backlog = Backlog()
    assert [t for t in np.arange(0, 2000, 0.5) if backlog.is_late(stamp(t), arrival(t))] == late


@pytest.mark.parametrize("style", ["grey", "ones", "see-through"])
def test_the_body_is_unknown_to_the_pixel_and_does_not_degrade(tmp_path, style):
    body = np.zeros((75, 101), np.uint8)
    body[31:, 3:] = 1
    layers = {"grey": 255 * body, "ones": body, "see-through": np.dstack([body * 0 + 255] * 3 + [255 * body])}
    cv2.imwrite(tmp_path / "body.png", layers[style])
    plain = replace(make_result(), regions={0.1: np.arange(40) // 4})
    hidden = BodyMask(tmp_path / "body.png").hide(plain)

    assert (hidden.labels[31:, 3:] == 255).all()
    assert np.array_equal(hidden.labels[:27], plain.labels[:27])
    assert hidden.segment_ids[-1] == BODY_ID and len(hidden.regions[0.1]) == 41
    health = Health(Status(camera="camera", state="starting"))
    health.add(hidden, 0)
    assert health.status(0).state == "ok"


def test_a_body_mask_that_cannot_be_right_is_refused(tmp_path):
    cv2.imwrite(path := tmp_path / "body.png", np.zeros((8, 8), np.uint8))
    with pytest.raises(InputError, match="all one colour"):
        BodyMask(path)
    cv2.imwrite(path, np.eye(101, 75, dtype=np.uint8))
    with pytest.raises(InputError, match="75x101, which is not the shape of the 101x75"):
        BodyMask(path).hide(make_result())
