import tracemalloc
import zlib
from dataclasses import fields, replace

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.samples import make_result, ragged_result

from skyground.errors import StreamError
from skyground.stream.transport import wire
from skyground.stream.transport.status import Status


def assert_same(decoded, result):
    for field in fields(result):
        assert np.array_equal(getattr(decoded, field.name), getattr(result, field.name)), field.name
    assert np.array_equal(decoded.labels, result.labels)
    assert np.array_equal(decoded.posteriors, result.posteriors)


def changed(**changes):
    return msgpack.packb(msgpack.unpackb(wire.encode_result(make_result())) | changes)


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
    payload = bytearray(wire.encode_result(make_result(segments=3, shape=(4, 4))))
    payload[data.draw(st.integers(0, len(payload) - 1))] = data.draw(st.integers(0, 255))
    try:
        result = wire.decode_result(bytes(payload))
    except StreamError:
        return
    assert result.labels.shape == (result.height, result.width)
