"""Publishers and subscribers, over real sockets."""

import ctypes
import re
import signal
import socket
import stat
import struct
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from itertools import count, islice

import msgpack
import numpy as np
import pytest
import zmq
from support.samples import PlainLabeler, Working, frames, make_result
from support.servers import unused_port, wait_until
from zmq.utils.monitor import recv_monitor_message

from skyground import Subscriber
from skyground.errors import OutputError, StreamError
from skyground.stream.loop import Run, label_stream
from skyground.stream.transport import connections, wire
from skyground.stream.transport.encryption import make_keys
from skyground.stream.transport.publisher import Publisher
from skyground.stream.transport.status import Status
from skyground.stream.transport.subscriber import StreamTimeout

ANY_PORT = "tcp://127.0.0.1:*"
PADDING = "x" * 100_000  # so that a few hundred messages fill the kernel's buffers too


@pytest.fixture
def publisher():
    with Publisher(ANY_PORT) as publisher:
        yield publisher


@pytest.fixture
def join():
    """`join(publisher)` is a subscriber whose subscription has arrived."""
    with ExitStack() as subscribers:

        def subscribe(publisher, **options):
            before = publisher.subscribers
            subscriber = subscribers.enter_context(Subscriber(publisher.endpoint, timeout=30, **options))
            wait_until(lambda: publisher.subscribers > before)
            return subscriber

        yield subscribe


def announce(publisher, subscriber, state="ok", cameras=("camera",), **fields):
    """Returns once the subscriber has taken in all that was sent before."""
    mark = time.time_ns()
    for camera in cameras:
        publisher.publish_status(Status(camera=camera, state=state, cameras=cameras, published_ns=mark, **fields))
    wait_until(lambda: {status.published_ns for status in subscriber.statuses.values()} == {mark})


def test_a_subscriber_loads_none_of_the_heavy_libraries():
    code = (
        "import sys; from skyground import Subscriber; import skyground.tools.commands.subscribe;"
        "print({'cv2', 'numba', 'onnxruntime', 'treelite', 'av'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_late_joiner_decodes_its_first_message(publisher, join):
    for index in range(5):
        publisher.publish(make_result(index))
    subscriber = join(publisher)
    publisher.publish(make_result(5))
    assert np.array_equal(next(subscriber).posteriors, make_result(5).posteriors)


@pytest.mark.parametrize("transport", ["tcp", "ipc"])
def test_lossless_replay_reaches_slow_and_fast_subscribers_whole(transport, tmp_path_factory):
    endpoint = f"ipc://{tmp_path_factory.mktemp('s')}/s" if transport == "ipc" else f"tcp://127.0.0.1:{unused_port()}"
    sample = make_result(frame_id=PADDING)

    def replay(stop):
        with Publisher(endpoint, wait_for=2, lossless=True) as publisher, Run(publisher=publisher, stop=stop) as run:
            results = (replace(sample, index=index) for index in range(300))
            run.republish(results, {"camera": []}, realtime=False)

    seen = []
    with (
        Working(replay) as replaying,
        Subscriber(endpoint, lossless=True, timeout=30) as slow,
        Subscriber(endpoint, lossless=True, timeout=30) as fast,
        Working(lambda stop: seen.extend(result.index for result in fast)),
    ):
        wait_until(lambda: seen)
        time.sleep(1)
        assert [result.index for result in slow] == list(range(300))
        assert (slow.status.state, slow.status.frames) == ("ended", 300)
        replaying.join(30)
        assert not replaying.is_alive()
    assert seen == list(range(300))


def test_a_lossless_run_goes_on_when_its_subscriber_leaves():
    with (
        Publisher(ANY_PORT, wait_for=1, lossless=True) as publisher,
        Working(lambda stop: label_stream(frames(500), PlainLabeler(), publisher=publisher, stop=stop)) as run,
    ):
        with Subscriber(publisher.endpoint, lossless=True, timeout=30) as subscriber:
            assert next(subscriber).index == 0
        run.join(30)
        assert not run.is_alive()


def cut_off(descriptor):
    """The connection takes in no more packets, and so answers none, as if its machine had lost power."""
    drop_all, so_attach_filter = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0)), 26
    with socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as connection:
        connection.setsockopt(socket.SOL_SOCKET, so_attach_filter, struct.pack("HP", 1, ctypes.addressof(drop_all)))


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's TCP_INFO")
@pytest.mark.parametrize("paused_first", [False, True])
def test_a_lossless_run_drops_a_vanished_subscriber_and_keeps_a_paused_one(paused_first, join, monkeypatch, caplog):
    monkeypatch.setattr(connections, "VANISHED_SECONDS", 0.2)
    sample = make_result(frame_id=PADDING)
    with (
        Publisher(ANY_PORT, lossless=True) as publisher,
        zmq.Context() as context,
        context.socket(zmq.SUB) as vanishing,
        vanishing.get_monitor_socket(zmq.EVENT_CONNECTED) as events,
    ):
        vanishing.linger, vanishing.hwm = 0, 1
        vanishing.connect(publisher.endpoint)
        vanishing.subscribe(b"")
        descriptor = int(recv_monitor_message(events)["value"])
        wait_until(lambda: publisher.subscribers)
        publisher.publish(sample)
        vanishing.recv()  # which acknowledges its subscription; it would otherwise go on sending that
        paused = join(publisher, lossless=True)

        def replay(stop):
            with Run(publisher=publisher, stop=stop) as run:
                run.republish((replace(sample, index=index) for index in range(500)), {"camera": []}, realtime=False)

        with Working(replay) if paused_first else ExitStack():
            time.sleep(0.5 * paused_first)
            cut_off(descriptor)
            with ExitStack() if paused_first else Working(replay):
                wait_until(lambda: publisher.subscribers < 2)
                time.sleep(1)
                assert [result.index for result in paused] == list(range(500))
    assert caplog.text.count("Dropped the subscriber") == 1


def overflow(publisher):
    """Sends 400 results, which are more than the queues hold."""
    sample = make_result(frame_id=PADDING)
    for index in range(400):
        publisher.publish(replace(sample, index=index))
        time.sleep(0.001)


@pytest.mark.parametrize("then", ["a result", "the end"])
def test_a_stalled_lossless_subscriber_of_a_live_run_is_told_what_it_missed(then, publisher, join):
    subscriber = join(publisher, lossless=True)
    overflow(publisher)
    seen, missed = [], []

    def go_on(stop):
        if then == "a result":
            for index in count(400):
                publisher.publish(make_result(index))
                if stop.wait(0.05):
                    return
        while not stop.wait(0.05):
            publisher.publish_status(Status(camera="camera", state="ended", frames=400))

    with Working(go_on):
        while not subscriber.ended and max(seen, default=0) < 400:
            try:
                seen += [result.index for result in islice(subscriber, 1)]
            except StreamError as error:
                missed.append(int(re.search(r"missed (\d+) results of camera", str(error))[1]))
    assert missed and len(seen) + sum(missed) == max(400, seen[-1] + 1)


def test_a_lossless_subscriber_that_stalls_past_the_end_is_told_so(publisher, join):
    subscriber = join(publisher, lossless=True)
    announce(publisher, subscriber)
    overflow(publisher)
    publisher.publish_status(Status(camera="camera", state="ended", frames=400), last=True)
    publisher.close()
    with pytest.raises(StreamError, match="this lossless subscriber"):
        list(subscriber)


def test_a_subscriber_that_joins_after_the_last_frame_still_hears_the_end(join):
    publisher = Publisher(ANY_PORT, lossless=True)
    label_stream(frames(1), PlainLabeler(), publisher=publisher)
    late = join(publisher, lossless=True)
    with Working(lambda stop: publisher.close()):
        assert list(late) == []


def test_a_reader_that_pauses_resumes_on_the_newest_and_still_gets_the_last(publisher, join):
    subscriber = join(publisher)
    for index in range(50):
        publisher.publish(make_result(index))
    announce(publisher, subscriber, "ended")
    assert [result.index for result in subscriber] == [49]


def test_a_stopped_process_holds_nobody_up_and_resumes_on_fresh_results(publisher, join):
    code = (
        "import sys; from skyground import Subscriber\n"
        "results = Subscriber(sys.argv[1])\n"
        "for line in sys.stdin: print(next(results).index, flush=True)"
    )
    with subprocess.Popen([sys.executable, "-c", code, publisher.endpoint], stdin=-1, stdout=-1, text=True) as paused:
        try:
            wait_until(lambda: publisher.subscribers)
            other = join(publisher)
            paused.send_signal(signal.SIGSTOP)
            for index in range(200):  # 20 MB: more than every queue on the way holds
                publisher.publish(make_result(index, frame_id=PADDING))
                assert next(other).index == index
            time.sleep(1.1)
            print(file=paused.stdin, flush=True)
            paused.send_signal(signal.SIGCONT)

            def go_on(stop):
                for index in count(200):
                    publisher.publish(make_result(index))
                    if stop.wait(0.05):
                        return

            with Working(go_on):
                assert int(paused.stdout.readline()) >= 200
        finally:
            paused.kill()


def test_a_newest_only_reader_loses_no_camera_to_another(publisher, join):
    everything, one = join(publisher), join(publisher, camera="front")
    publisher.publish(make_result(0, camera="front"))
    for index in range(40):
        publisher.publish(make_result(index, camera="front2"))
    announce(publisher, everything, "ended", cameras=("front", "front2"))
    assert [(result.camera, result.index) for result in everything] == [("front", 0), ("front2", 39)]
    assert [result.camera for result in one] == ["front"]


def test_a_misspelt_camera_is_named(publisher, join):
    subscriber = join(publisher, camera="frnt")
    publisher.publish_status(Status(camera="front", state="ok", cameras=("front", "rear")))
    with pytest.raises(StreamError, match="no camera 'frnt'; it has: front, rear"):
        next(subscriber)


def test_silence_and_a_restart_can_be_told_from_a_still_scene():
    endpoint = f"tcp://127.0.0.1:{unused_port()}"
    with Subscriber(endpoint, timeout=0.05) as subscriber:
        with pytest.raises(StreamTimeout, match="no publisher has been heard"):
            next(subscriber)
        for run_id in ("first", "second"):
            with Publisher(endpoint) as publisher:
                wait_until(lambda: publisher.subscribers)
                publisher.publish(make_result(run_id=run_id))
                announce(publisher, subscriber, run_id=run_id)
                assert subscriber.receive(30).run_id == subscriber.status.run_id == run_id
            wait_until(lambda: subscriber.status.state == "stale")
            with pytest.raises(TimeoutError, match="the publisher is silent"):
                next(subscriber)


def test_a_failed_run_is_not_mistaken_for_a_finished_one(publisher, join):
    subscriber = join(publisher, lossless=True)
    with pytest.raises(OutputError), Run(publisher=publisher) as run:
        run.label("camera", frames(2), PlainLabeler())
        raise OutputError("the disk is full")
    assert [next(subscriber).index, next(subscriber).index] == [0, 1]
    with pytest.raises(StreamError, match="failed on camera: the disk is full"):
        next(subscriber)


@pytest.mark.parametrize(
    ("message", "cause", "survives"),
    [
        (b"result/camera\0garbage", "malformed", True),
        (b"result/camera", "no topic", True),
        (b"status/camera\0" + msgpack.packb({"version": 2}), "version 2", True),
        (b"result/camera\0" + bytes(wire.MAX_MESSAGE_BYTES), "over 8388608 bytes", False),
    ],
    ids=["malformed", "no topic", "newer", "oversized"],
)
def test_a_bad_message_is_a_clear_error(message, cause, survives):
    with zmq.Context() as context, context.socket(zmq.XPUB) as sender:
        sender.linger = 0
        with Subscriber(f"tcp://127.0.0.1:{sender.bind_to_random_port('tcp://127.0.0.1')}", timeout=30) as subscriber:
            while sender.recv() != b"\1result/":
                pass
            sender.send(message)
            with pytest.raises(StreamError, match=cause):
                next(subscriber)
            if survives:
                sender.send(b"result/camera\0" + wire.encode_result(make_result(3)))
                assert next(subscriber).index == 3


def test_a_lossless_subscriber_meets_a_bad_message_in_its_place():
    with zmq.Context() as context, context.socket(zmq.XPUB) as sender:
        sender.linger = 0
        endpoint = f"tcp://127.0.0.1:{sender.bind_to_random_port('tcp://127.0.0.1')}"
        with Subscriber(endpoint, lossless=True, timeout=30) as subscriber:
            while sender.recv() != b"\1result/":
                pass
            for payload in (wire.encode_result(make_result(0)), b"garbage", wire.encode_result(make_result(1))):
                sender.send(b"result/camera\0" + payload)
            assert next(subscriber).index == 0
            with pytest.raises(StreamError, match="malformed"):
                next(subscriber)
            assert next(subscriber).index == 1


@pytest.mark.parametrize("endpoint", ["tcp://*:5555", "tcp://0.0.0.0:5555", "tcp://[::]:5555", "tcp://eth0:5555"])
def test_leaving_the_machine_needs_keys_or_a_flag(endpoint, monkeypatch):
    bound = []
    monkeypatch.setattr(Publisher, "_bind", lambda self, endpoint: bound.append(endpoint))
    with pytest.raises(StreamError, match=r"`keys`.*`insecure`"):
        Publisher(endpoint)
    assert not bound
    Publisher(endpoint, insecure=True).close()
    assert bound == [endpoint]


@pytest.mark.parametrize("endpoint", ["5555", "127.0.0.1:5555", "tcp://127.0.0.1", "tcp://127.0.0.1:99999"])
def test_a_mistyped_endpoint_is_refused(endpoint):
    for end in (Publisher, Subscriber):
        with pytest.raises(StreamError, match="is not an endpoint"):
            end(endpoint)


def test_a_taken_endpoint_is_named_and_left_alone(publisher, tmp_path_factory):
    folder = tmp_path_factory.mktemp("s")
    (folder / "notes").write_text("mine")
    with Publisher(f"ipc://{folder}/s") as other:
        for endpoint in (publisher.endpoint, other.endpoint, f"ipc://{folder}/notes"):
            with pytest.raises(StreamError, match="already in use"):
                Publisher(endpoint)
    assert (folder / "notes").read_text() == "mine"


def test_curve_admits_only_the_keys_that_were_made_for_it(tmp_path, join):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    make_keys(ours)
    make_keys(theirs)
    assert stat.S_IMODE((ours / "publisher.key_secret").stat().st_mode) == 0o600
    with pytest.raises(OutputError, match="holds keys already"):
        make_keys(ours)

    with Publisher(ANY_PORT, keys=ours) as publisher:
        admitted = join(publisher, keys=ours)
        publisher.publish(make_result(4))
        assert next(admitted).index == 4
        for keys in (None, theirs):
            with pytest.raises(StreamError, match="handshake"), Subscriber(publisher.endpoint, keys=keys) as stranger:
                stranger.receive(30)
        (theirs / "publisher.key").write_bytes((ours / "publisher.key").read_bytes())
        with (
            pytest.raises(StreamError, match="does not admit"),
            Subscriber(publisher.endpoint, keys=theirs) as stranger,
        ):
            stranger.receive(30)
        assert publisher.subscribers == 1

    (ours / "publisher.key_secret").write_text('public-key = "short"\n')
    with pytest.raises(StreamError, match="is not a CURVE key"):
        Publisher(ANY_PORT, keys=ours)
