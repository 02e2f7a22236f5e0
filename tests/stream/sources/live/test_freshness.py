"""Cameras that freeze, fall behind, or send no key frames."""

import io
import threading
import time
from functools import cache

import av
import cv2
import numpy as np
import pytest
from support.samples import pictures, which_picture
from support.servers import Feeder, MjpegServer, RtspServer, encode, wait_until
from support.watching import wait_for_more, watching

from skyground.stream.frame import Frame
from skyground.stream.sources.decoding.intact import IntactDecoder, listen_to_ffmpeg
from skyground.stream.sources.decoding.pixels import FrameConverter
from skyground.stream.sources.live.freezing import FreezeDetector
from skyground.stream.sources.live.freshness import Congestion, ReconnectBackoff, by_queue
from skyground.stream.sources.rendered import RenderedDrive

CODINGS = [
    ("h264", {"crf": "28"}),
    ("h264", {"b": "100k", "maxrate": "100k", "bufsize": "100k"}),
    ("hevc", {"b": "100k"}),
    ("mjpeg", {}),
]
REFRESH = "log-level=none:intra-refresh=1"
SEALED_REFRESH = REFRESH + ":constrained-intra=1:temporal-mvp=0"  # or x265 lets old errors into the new strips


def quiet(count):
    """Nothing moves, and the sensor's noise is one grey level."""
    noise = np.random.default_rng(0).normal(0, 1, (count, 128, 160, 1)).round()
    return list(np.clip(pictures()[0] + noise, 0, 255).astype(np.uint8))


def decoded(scene, codec, **options):
    with av.open(io.BytesIO(encode(scene, codec, **options))) as clip:
        return [(frame.to_ndarray(format="bgr24"), frame.key_frame) for frame in clip.decode(video=0)]


def verdicts(scene, codec, options, pose=lambda number: None):
    """Thirty frames are stamped a second, and three seconds pass meanwhile, which keeps clips short."""
    repeats, found = FreezeDetector(), []
    for number, (bgr, is_key) in enumerate(decoded(scene, codec, **options)):
        frame = Frame(bgr=bgr, index=number, stamp_ns=number * 10**9 // 30, clock="media", name="", pose=pose(number))
        found.append(repeats.is_repeat(frame, number / 10, is_key=is_key, all_are_keys=codec == "mjpeg"))
    return found


@cache
def street():
    return RenderedDrive(320, 176, rate=240, traffic=False)


def filmed(places, frozen=(), passing=()):
    """With noise and a drawn clock. A place is 3.3 cm further than the one before."""
    random, scene = np.random.default_rng(0), []
    for number, place in enumerate(places):
        if number not in frozen:
            bgr = np.clip(street().frame(place).bgr + random.normal(0, 2, (176, 320, 1)), 0, 255).astype(np.uint8)
        if number in passing:
            bgr[:, :240] = cv2.resize(pictures()[number % 30], (240, 176))
        scene.append(cv2.putText(bgr.copy(), f"12:00:{number / 10:05.2f}", (4, 16), 0, 0.5, (255,) * 3))
    return scene


@pytest.mark.parametrize(("codec", "options"), CODINGS)
def test_a_freeze_on_the_move_is_found_at_once_under_a_drawn_clock(codec, options):
    for start in 20, 25:  # at a key frame, and between two
        found = verdicts(filmed(range(0, 400, 8), frozen=range(start, 45)), codec, options)
        assert not any(found[:start]) and all(found[start + 1 : 45]) and not any(found[47:])


@pytest.mark.parametrize(("codec", "options"), CODINGS)
def test_braking_hard_is_no_freeze_and_nor_is_a_lorry_before_a_fixed_camera(codec, options):
    assert not any(verdicts(filmed([*range(0, 161, 8), 167, 172, 175] + [176] * 20), codec, options))
    assert not any(verdicts(filmed([0] * 50, passing=range(15, 35)), codec, options))


def test_odometry_shows_a_freeze_that_began_at_rest_and_excuses_a_dead_stop():
    def pose(number):
        return 0.06 * max(number - 10, 0), 0, 0

    assert verdicts(filmed([0] * 30, frozen=range(5, 30)), "h264", {}, pose) == [False] * 14 + [True] * 16
    places = [*range(0, 160, 8)] + [160] * 10
    assert not any(verdicts(filmed(places), "h264", {}, lambda number: (places[number] / 30, 0, 0)))


@pytest.mark.parametrize(("codec", "options"), CODINGS)
def test_a_frozen_picture_is_found_through_an_encoder_and_let_go_when_it_moves(codec, options):
    found = verdicts(pictures()[:5] + [pictures()[5]] * 315 + pictures()[6:12], codec, options)
    assert not any(found[:6]) and all(found[300:320]) and not any(found[320:])


@pytest.mark.parametrize(("codec", "options"), CODINGS)
def test_a_quiet_scene_is_not_frozen_even_after_a_freeze(codec, options):
    assert not any(verdicts([pictures()[0]] * 100 + quiet(80), codec, options)[110:])


@pytest.mark.parametrize("codec", ["h264", "mjpeg"])
def test_black_and_a_clip_that_loops_are_not_frozen(codec):
    assert not any(verdicts([np.zeros((128, 160, 3), np.uint8)] * 80 + pictures()[:10] * 8, codec, {}))


def captioned(bgr):
    bgr[:32, :96] = 0
    return cv2.putText(bgr, "Cam 1", (4, 24), 0, 0.8, (255, 255, 255), 2)


def with_walker(number):
    bgr = pictures()[0].copy()
    bgr[70:86, 20 + number // 2 : 26 + number // 2] //= 2
    return bgr


WORKING = {
    "dusk": lambda: [captioned(pictures()[0] // 24 + 10 + (bgr - pictures()[0]) % 2) for bgr in quiet(100)],
    "night": lambda: [captioned(np.zeros((128, 160, 3), np.uint8))] * 100,
    "transcoded": lambda: [bgr for bgr, _ in decoded(quiet(100), "h264", key_every=40, crf="28")],
    "walker": lambda: [with_walker(number) for number in range(100)],
    "clock": lambda: [cv2.putText(pictures()[0].copy(), f"{n // 10}", (5, 15), 0, 0.4, (255,) * 3) for n in range(100)],
}


@pytest.mark.parametrize("scene", WORKING)
def test_a_working_camera_with_little_to_show_is_not_frozen(scene):
    assert not any(verdicts(WORKING[scene](), "h264", {"crf": "28"}))


def test_a_frozen_rtsp_camera_gives_nothing_even_after_connecting_again(program, tmp_path, monkeypatch):
    monkeypatch.setattr("skyground.stream.sources.live.camera.SILENCE_SECONDS", 1.0)
    monkeypatch.setattr("skyground.stream.sources.live.freezing.FROZEN_SECONDS", 0.2)
    with (
        RtspServer(program("mediamtx"), tmp_path) as server,
        Feeder(server.url, encode([pictures()[0]] * 10)),
        watching(server.url) as (camera, seen),
    ):
        wait_until(lambda: "repeats one picture" in camera.trouble)
        count, reconnects = len(seen), camera.reconnects
        wait_until(lambda: camera.reconnects > reconnects and "repeats one picture" in camera.trouble)
        assert len(seen) == count


def test_a_frozen_http_camera_gives_its_picture_once():
    with MjpegServer(lambda number: pictures()[0]) as server, watching(server.url) as (camera, seen):
        wait_until(lambda: "repeats one picture" in camera.trouble)
        assert len(seen) == 1
        server.picture = lambda number: pictures()[number % 30]
        wait_for_more(seen)


def test_mjpeg_that_is_decoded_too_slowly_is_skipped_and_keeps_its_time_of_arrival(monkeypatch):
    convert = FrameConverter.__call__
    monkeypatch.setattr(FrameConverter, "__call__", lambda *arguments: time.sleep(0.2) or convert(*arguments))
    with MjpegServer(lambda number: pictures()[number % 30]) as server, watching(server.url) as (_, seen):
        wait_until(lambda: seen and seen[-1].drops > 10)
        assert time.time_ns() - seen[-1].received_ns >= 0.2e9


def test_mjpeg_that_queues_behind_a_slow_link_is_opened_again_with_no_pause(caplog, monkeypatch):
    monkeypatch.setattr("skyground.stream.sources.live.camera.FIRST_RETRY_SECONDS", 600)
    with (
        MjpegServer(lambda number: pictures()[number % 30], bytes_a_second=100_000) as server,
        watching(server.url) as (camera, _),
    ):
        wait_until(lambda: camera.reconnects)
    assert "the network may be too slow" in caplog.text


@pytest.mark.parametrize(("read_bytes", "busy"), [(10_000, False), (1000, True)], ids=["output buffer", "slow link"])
def test_a_link_that_pauses_within_each_picture_is_not_busy(read_bytes, busy):
    congestion, data = Congestion(), (b"\xff\xd8" + bytes(9996) + b"\xff\xd9") * 60
    for start in range(500, len(data), read_bytes):
        congestion.see(data[start : start + read_bytes], start / 200_000)
    assert (congestion.busy_seconds > 1) == busy


def test_backoff_grows_while_a_new_connection_brings_nothing_fresher():
    backoff, found = ReconnectBackoff(), []
    for start in (0, 20, 40, 60, 120):
        for number in range(start, start + 20):
            backoff.see(np.full((64, 64, 3), number, np.uint8), number / 10, reconnected=number == start)
        found.append(backoff.seconds)
    assert found == [1, 2, 4, 8, 1]


def joined_late(parameters, lost=(), scene=None):
    """For each picture given, its number and its largest error."""
    clip = encode(scene or pictures(160), "hevc", key_every=15, **{"x265-params": parameters})
    with av.open(io.BytesIO(clip)) as whole, av.open(io.BytesIO(clip)) as source, av.logging.Capture() as log:
        truth = [frame.to_ndarray().astype(int) for frame in whole.decode(video=0)]
        listen_to_ffmpeg()
        decoder = IntactDecoder(source.streams.video[0], log)
        return {
            number: np.abs(picture.to_ndarray() - truth[number]).max()
            for number, packet in enumerate(source.demux())
            if packet.size and number >= 5 and number not in lost
            for picture in decoder.decode(packet) or ()
        }


def test_intra_refresh_is_joined_once_whole_and_again_after_a_loss():
    errors = joined_late(SEALED_REFRESH, lost={80})
    assert {79, 159} <= set(errors) and not {5, 15, 81, 90} & set(errors)
    assert max(errors.values()) <= 16


def test_a_refresh_that_is_not_sealed_starts_only_where_it_makes_the_picture_whole():
    assert max(joined_late(REFRESH).values(), default=0) <= 16
    assert max(joined_late(REFRESH, scene=quiet(160)).values()) <= 16


def test_an_rtsp_camera_with_intra_refresh_starts(program, tmp_path):
    scene = [pictures()[abs(number % 20 - 10)] for number in range(240)]
    clip = encode(scene, "hevc", **{"x265-params": SEALED_REFRESH})
    left_out = set()
    with RtspServer(program("mediamtx"), tmp_path) as server, Feeder(server.url, clip, leave_out=left_out) as feeder:
        assert feeder.feeding.wait(30)
        left_out.add(0)  # the only key frame, which has gone before anyone listens
        time.sleep(0.2)
        with watching(server.url) as (_, seen):
            wait_for_more(seen)
    assert None not in [which_picture(frame.bgr) for frame in seen]


def test_a_packet_that_follows_an_overflow_of_the_queue_is_given_up():
    may_burst, all_read = threading.Event(), threading.Event()

    def burst():
        yield 0
        may_burst.wait()
        yield from range(1, 1000)
        all_read.set()

    arrivals = by_queue(burst(), threading.Event())
    assert next(arrivals)[0] == 0
    may_burst.set()
    assert all_read.wait(30)
    assert next(arrivals)[:2] == (1000 - 256, True)
    assert [packet for packet, *_ in arrivals][-1] == 999
