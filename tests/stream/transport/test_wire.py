import tracemalloc
import zlib
from dataclasses import astuple, fields, replace

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.samples import frames, full_result, make_map, make_result, ragged_result

from skyground import Labeler
from skyground.errors import StreamError
from skyground.models.kinds import CLASSES_AS_KINDS, MOST_KINDS
from skyground.stream.geometry.calibration import Calibration, FieldOfView
from skyground.stream.geometry.mounting import Mounting
from skyground.stream.pipeline.objects.tracking import MOST_TRACKS
from skyground.stream.transport import wire
from skyground.stream.transport.status import Status


def assert_same(decoded, result):
    for field in fields(result):
        if field.name not in ("things", "scan", "map"):
            assert np.array_equal(getattr(decoded, field.name), getattr(result, field.name)), field.name
    for name in ("labels", "posteriors", "kinds", "kind_confidence", "moving"):
        np.testing.assert_array_equal(getattr(decoded, name), getattr(result, name), strict=True)
    assert repr(decoded.things) == repr(result.things)  # NaN equals nothing
    np.testing.assert_equal(decoded.scan and astuple(decoded.scan), result.scan and astuple(result.scan))
    np.testing.assert_array_equal(decoded.map and decoded.map.cells, result.map and result.map.cells, strict=True)


def changed(**changes):
    return msgpack.packb(msgpack.unpackb(wire.encode_result(make_result())) | changes)


def changed_in_full(table="", **changes):
    message = msgpack.unpackb(wire.encode_result(full_result()))
    (message[table] if table else message).update(changes)
    return msgpack.packb(message)


@given(st.integers(1, 70), st.integers(1, 700), st.sampled_from([1, 2, 300, 65536]), st.integers(0, 99))
def test_any_map_comes_back_exactly(height, width, segments, seed):
    result = make_result(segments=segments, shape=(height, width), seed=seed)
    assert_same(wire.decode_result(wire.encode_result(result)), result)


def test_every_field_comes_back():
    result = replace(
        make_result(segments=4),
        segment_ids=np.array([2**63 - 1, -(2**63), -1, 0]),
        stamp_ns=np.int64(-3),
        clock="ros",
        transform=(0, 1, 0, -1, 0, 74),
        **{"frame_id": "cámara", "run_id": "r", "model": "m", "received_ns": 2**62, "published_ns": 5, "drops": 9},
    )
    assert_same(wire.decode_result(wire.encode_result(result)), result)


def test_kinds_motion_things_and_metres_come_back():
    result = full_result(fault="knocked")
    assert_same(wire.decode_result(wire.encode_result(result)), result)


def test_the_fullest_result_keeps_within_the_entries_that_every_reader_allows():
    kinds = CLASSES_AS_KINDS | {f"縁石 {n}": n % 5 for n in range(MOST_KINDS - 5)}
    result = full_result(kinds=kinds, things=2 * MOST_TRACKS)
    assert wire.MAX_ENTRIES == 256
    assert_same(wire.decode_result(wire.encode_result(result)), result)


def test_a_labelers_results_come_back():
    labeler = Labeler(calibration=Calibration(FieldOfView(fov_deg=70), Mounting(height_m=1.2, pitch_deg=12)))
    for frame in frames(3):
        result = replace(labeler.update(frame.bgr, frame.stamp_ns), regions={})
        assert_same(wire.decode_result(wire.encode_result(result)), result)
    assert result.scan
    assert result.segment_moving_weights is not None


def test_a_thousand_ragged_segments_fit_in_20_kb():
    payload = wire.encode_result(ragged_result())
    assert len(payload) < 20_000
    assert_same(wire.decode_result(payload), ragged_result())


def test_a_status_comes_back():
    status = Status(camera="front", state="stale", reason="é", run_id="r", cameras=("front", "rear"), rate=2.5, drops=3)
    assert wire.decode_status(wire.encode_status(status)) == status


def test_messages_from_before_a_field_was_added_are_read():
    def without(payload, name):
        return msgpack.packb({key: value for key, value in msgpack.unpackb(payload).items() if key != name})

    assert wire.decode_result(without(wire.encode_result(make_result(name="a")), "name")).name == ""
    assert not wire.decode_status(without(wire.encode_status(Status(camera="a", state="ended")), "partial")).partial


@pytest.mark.parametrize("name", ["000007", "été 1.5", "a..b"])
def test_a_name_comes_back(name):
    assert wire.decode_result(wire.encode_result(make_result(name=name))).name == name


@pytest.mark.parametrize("name", ["../a", "/a", "a/b", "a/", ".", "..", "a\0", 7])
def test_a_name_that_is_not_a_plain_file_name_is_refused(name):
    with pytest.raises(StreamError, match="name"):
        wire.decode_result(changed(name=name))


def test_fields_added_later_are_passed_over():
    assert_same(wire.decode_result(changed(later={"depth": [1, 2]})), make_result())


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (b"", "not valid msgpack"),
        (b"\x01", "no version"),
        (b"\xdd\xff\xff\xff\xff", "not valid msgpack"),
        (b"\x91" * 5000, "not valid msgpack"),
        (msgpack.packb([[[{}] * 100] * 100] * 100), "too many"),
        (bytes(wire.MAX_MESSAGE_BYTES + 1), "over the limit"),
        (changed(version=2), "version 2 .* upgrade"),
        (changed(index="3"), "index"),
        (changed(width=30_000, height=30_000), "30000x30000"),
        (changed(map_width=30_000, map_height=30_000), "30000x30000"),
        (changed(height=0), "empty"),
        (changed(segments=10**9), "segment count"),
        (changed(runs=10**9), "run count"),
        (changed(map_height=25), "do not fill"),
        (changed(clock="sundial"), "clock"),
        (changed(transform=[float("nan")] * 6), "transform"),
        (changed(segment_weights=zlib.compress(bytes(50_000_000))), "does not hold 200 bytes"),
        (changed(segment_ids=b"not zlib"), "damaged"),
        (wire.encode_result(replace(make_result(), segment_map=np.full((2, 2), 40, np.uint16))), "not there"),
        (changed_in_full(kind_names=["sky"] * 13), "different names"),
        (changed_in_full(kind_names=[{}]), "different names"),
        (changed_in_full(kind_classes=[5] * 13), "a class for each"),
        (changed_in_full(kind_names=["sky"], kind_classes=[0]), "a segment has a kind that is not there"),
        (changed(kind_names=["sky"], kind_classes=[0]), "no segment_kinds"),
        (changed_in_full(segment_kinds=zlib.compress(bytes(5_000_000))), "does not hold 80 bytes"),
        (changed_in_full(segment_moving=7), "segment_moving is"),
        (changed_in_full(things=[1]), "things is"),
        (changed_in_full("things", top=[1, 2]), "things.top"),
        (changed_in_full("things", id=[1, 2, "3"]), "things.id"),
        (changed_in_full("things", kind=["person", "person", "dragon"]), "a thing has a kind"),
        (changed_in_full("things", right=[2**40] * 3), "box"),
        (changed_in_full("things", confidence=[float("nan")] * 3), "probability"),
        (changed_in_full("things", ahead_m=[None] * 3), "position"),
        (changed_in_full("things", kinematics=bytes(95)), "kinematics"),
        (changed_in_full("ego", speed=float("nan")), "five finite"),
        (changed_in_full("ego", pose=[0.0, 0.0]), "five finite"),
        (changed_in_full("local_map", map_width=30_000), "wrong size"),
        (wire.encode_result(replace(make_result(), map=make_map((5, 0, 1, 0, 1)))), "a cell has a kind"),
        (changed_in_full("scan", count=10**9), "scan's count"),
        (changed_in_full("scan", count=179), "does not hold"),
        (changed_in_full("scan", ranges=None), "scan.ranges"),
        (changed_in_full("scan", bearings=zlib.compress(bytes(720))), "do not rise"),
        (changed_in_full("scan", range_max=float("nan")), "range_max"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_is_a_clear_error_and_allocates_little(payload, cause):
    tracemalloc.start()
    try:
        with pytest.raises(StreamError, match=cause):
            wire.decode_result(payload)
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()


@settings(max_examples=300)
@given(st.data())
def test_a_changed_byte_gives_a_usable_result_or_our_error(data):
    payload = bytearray(wire.encode_result(full_result(segments=3, shape=(4, 4))))
    payload[data.draw(st.integers(0, len(payload) - 1))] = data.draw(st.integers(0, 255))
    try:
        result = wire.decode_result(bytes(payload))
    except StreamError:
        return
    assert result.labels.shape == result.kinds.shape == (result.height, result.width)
