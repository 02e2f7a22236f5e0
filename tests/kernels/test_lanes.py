"""The vector instructions against numpy."""

import numba
import numpy as np
import pytest

from skyground.kernels.lanes import count_equal, load, pack, repeat, store, total, unpack
from skyground.kernels.segments.runs import find_set


@numba.njit
def exercise(rows, word):
    store(rows, 2, (load(rows, 0) - load(rows, 1)) * repeat(3) + unpack(word))
    return total(load(rows, 0)), pack(load(rows, 1))


def test_arithmetic_is_lane_by_lane(rng):
    rows, values = 255 * rng.random((3, 10), np.float32), rng.integers(0, 256, 8, np.uint8)
    expected = rows.copy()
    expected[2, :8] = (rows[0, :8] - rows[1, :8]) * 3 + values
    summed, packed = exercise(rows, values.view(np.uint64)[0])
    assert np.array_equal(rows, expected)
    assert summed == pytest.approx(rows[0, :8].sum())
    assert np.uint64(packed).tobytes() == np.rint(rows[1, :8]).astype(np.uint8).tobytes()


@pytest.mark.parametrize("rows", [np.ones((3, 8)), np.ones((3, 8), np.float32, order="F")])
def test_an_array_that_would_be_misread_is_refused(rows):
    with pytest.raises(numba.TypingError):
        exercise(rows, np.uint64(0))


def test_equal_values_are_counted():
    count, eight = (
        numba.njit(lambda eight, value: count_equal(eight, value)),
        tuple(np.int32([3, 0, 3, -1, 9, 3, 0, 3])),
    )
    assert [count(eight, value) for value in (3, 0, -1, 5)] == [4, 2, 1, 0]


@pytest.mark.parametrize("share", [0, 0.02, 0.5, 1])
def test_set_flags_are_found(rng, share):
    flags = (rng.integers(1, 256, 320) * (rng.random(320) < share)).astype(np.uint8)
    assert np.array_equal(find_set(flags), np.flatnonzero(flags))
