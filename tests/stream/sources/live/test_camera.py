"""Cameras and their faults, against real servers on loopback."""

import errno
import io
import logging
import socket
import threading
import traceback
from base64 import b64encode
from contextlib import ExitStack, nullcontext
from hashlib import sha256
from itertools import islice, pairwise
from urllib.parse import quote

import av
import cv2
import pytest
from support.samples import pictures, which_picture
from support.servers import Feeder, LossyRelay, MjpegServer, RtspServer, encode, wait_until
from support.watching import first_frame, wait_for_more, watching

from skyground.stream.sources.live import camera as camera_module
from skyground.stream.sources.live.address import Address, parse_address
from skyground.stream.sources.live.camera import Connection, LiveCamera, RefusedError, describe_camera

AWKWARD = "p@s#s%41w/o?r:d é"


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(camera_module, "SILENCE_SECONDS", 1.0)
    monkeypatch.setattr(camera_module, "LONGEST_RETRY_SECONDS", 0.25)


@pytest.fixture
def serve(program, tmp_path):
    with ExitStack() as running:

        def start(codec="h264", leave_out=(), **options):
            server = running.enter_context(RtspServer(program("mediamtx"), tmp_path, **options))
            feeder = running.enter_context(Feeder(server.url, encode(pictures(), codec), leave_out=leave_out))
            running.callback(server.kill)  # first, since a stalled server would hold the feeder up
            assert feeder.feeding.wait(30)
            return server

        yield start


@pytest.mark.parametrize(("codec", "transport"), [("h264", "tcp"), ("hevc", "tcp"), ("mjpeg", "tcp"), ("h264", "udp")])
def test_rtsp_gives_whole_pictures_from_the_first_though_it_joins_between_key_frames(serve, codec, transport):
    address = parse_address(serve(codec, udp=transport == "udp").url, transport=transport)
    with watching(address) as (_, seen):
        wait_for_more(seen, 12)
    assert None not in [which_picture(frame.bgr) for frame in seen]
    assert seen[0].index == 0 and seen[0].clock == "media"
    assert seen[-1].stamp_ns - seen[-2].stamp_ns == pytest.approx(1e9 / 30, abs=1e5)


@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_a_lost_reference_frame_silences_the_camera_until_the_next_key_frame(serve, codec):
    with watching(serve(codec, leave_out={3, 13, 23}).url) as (_, seen):
        wait_for_more(seen, 9)
    assert {which_picture(frame.bgr) for frame in seen} <= {0, 1, 2, 10, 11, 12, 20, 21, 22}


@pytest.mark.parametrize("codec", ["h264", "hevc", "mjpeg"])
def test_lost_packets_never_give_a_torn_picture(serve, codec):
    with LossyRelay(serve(codec), period=37) as relay, watching(relay.url) as (_, seen):
        wait_until(lambda: len(seen) > 20 and seen[-1].drops)
    assert None not in [which_picture(frame.bgr) for frame in seen]


def test_a_killed_or_stalled_server_is_found_again(serve, caplog):
    server = serve()
    with watching(server.url) as (camera, seen):
        wait_for_more(seen)
        server.kill()
        wait_until(lambda: "refused" in camera.trouble)
        server.start()
        wait_for_more(seen)
        server.stall()
        wait_until(lambda: "does not answer" in camera.trouble)
        server.resume()
        wait_for_more(seen)
    assert camera.reconnects >= 2
    assert f"{server.url}: Connection refused" in caplog.text
    assert all(first.index < second.index for first, second in pairwise(seen))
    assert None not in [which_picture(frame.bgr) for frame in seen]


def test_a_server_that_says_nothing_is_given_up_and_tried_again(monkeypatch):
    monkeypatch.setattr(camera_module, "OPEN_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        mute.settimeout(30)
        with (
            watching(f"rtsp://127.0.0.1:{mute.getsockname()[1]}/cam") as (camera, _),
            mute.accept()[0],
            mute.accept()[0],
        ):
            assert "does not answer" in camera.trouble


def test_retries_back_off_and_are_logged_once(monkeypatch, caplog):
    monkeypatch.setattr(camera_module, "LONGEST_RETRY_SECONDS", 4.0)
    pauses = []

    class Counting(threading.Event):
        def wait(self, seconds):
            pauses.append(seconds)
            if len(pauses) == 7:
                self.set()

    assert list(LiveCamera(parse_address(MjpegServer(None).url), Counting())) == []
    assert pauses == [0.25, 0.5, 1, 2, 4, 4, 4]
    assert len(caplog.records) == 1


def test_http_mjpeg_may_be_absent_at_first_change_size_and_send_a_torn_picture():
    def picture(number):
        if number % 4 == 2:
            return cv2.imencode(".jpg", pictures()[0])[1].tobytes()[:4000]
        return pictures()[number] if number < 8 else pictures(size=(96, 64))[number % 30]

    server = MjpegServer(picture)
    with watching(server.url) as (camera, seen):
        wait_until(lambda: camera.trouble == f"{server.url}: Connection refused")
        with server:
            wait_for_more(seen, 9)
    assert [which_picture(frame.bgr) for frame in seen[:6]] == [0, 1, 3, 4, 5, 7]
    assert seen[6].bgr.shape == (64, 96, 3)
    assert (seen[6].index, seen[6].drops, seen[6].clock) == (8, 2, "unix")


@pytest.mark.parametrize(
    ("written", "separate"), [(AWKWARD, None), (quote(AWKWARD, safe=""), None), ("", AWKWARD), ("", quote(AWKWARD))]
)
def test_an_awkward_password_works_raw_encoded_or_separate(written, separate):
    with MjpegServer(lambda number: pictures()[0], AWKWARD) as server:
        url = server.url.replace("://", f"://admin{':' * bool(written)}{written}@")
        assert which_picture(first_frame(parse_address(url, separate)).bgr) == 0


@pytest.mark.parametrize(("method", "password"), [("basic", "p@s#s%w/o?rd é"), ("digest", "p@ss#w&rd+")])
def test_rtsp_takes_basic_and_digest(serve, method, password):
    # mediamtx refuses any password with a colon, and most signs unless it is hashed; Digest needs it plain.
    stored = "sha256:" + b64encode(sha256(password.encode()).digest()).decode() if method == "basic" else password
    server = serve(password=stored, method=method)
    facts = describe_camera(parse_address(server.url.replace("://", f"://admin:{password}@")))
    assert (facts["source"], facts["codec"], facts["size"]) == (server.url, "h264", "160x128")


def test_a_refused_password_is_an_error_that_does_not_hold_it(serve, caplog):
    caplog.set_level(logging.DEBUG)
    server = serve(password="right")
    address = parse_address(server.url.replace("://", "://admin:" + "hunter" + "2@"))
    with pytest.raises(RefusedError, match=f"{server.url} refused the user name or password") as caught:
        first_frame(address)
    assert caught.value.__context__ is None
    assert "hunter2" not in "".join(traceback.format_exception(caught.value)) + caplog.text + repr(address)


def test_a_local_camera_that_freezes_vanishes_and_returns():
    """A server stands for the device, which is read through the same code."""
    device = MjpegServer(lambda number: pictures()[min(number, 7)])
    with watching(Address("/dev/video0", "local", (device.url,))) as (camera, seen):
        for _ in range(2):
            with device:
                wait_until(lambda: "repeats one picture" in camera.trouble)
            wait_until(lambda: camera.trouble == "/dev/video0: Connection refused")
    shown = [which_picture(frame.bgr) for frame in seen]
    assert shown.count(0) >= 2
    assert all(first != second for first, second in pairwise(shown))


def test_a_device_is_read_without_blocking_and_given_up_when_it_has_nothing(monkeypatch):
    address = parse_address("0")
    clip = av.open(io.BytesIO(encode(pictures(), "mjpeg")), options={"fflags": address.options["fflags"]})
    assert clip.flags & av.container.Flags.non_block.value
    packets = islice(clip.demux(), 3)

    class Device:
        streams = clip.streams

        def demux(self, stream):
            yield from islice(packets, 1)
            raise av.error.BlockingIOError(errno.EAGAIN, "no frame yet")

    monkeypatch.setattr(camera_module, "connect", lambda address: nullcontext(Connection(Device())))
    with watching(address) as (camera, seen):
        wait_until(lambda: camera.trouble == "/dev/video0: it does not answer")
    assert [which_picture(frame.bgr) for frame in seen] == [0, 1, 2]


def test_a_missing_device_is_named_and_waited_for(tmp_path):
    with watching(str(tmp_path / "video0")) as (camera, _):
        wait_until(lambda: camera.trouble != "connecting")
    assert camera.trouble == f"{tmp_path}/video0: No such file or directory"
