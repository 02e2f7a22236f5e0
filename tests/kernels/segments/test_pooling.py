"""The pooling kernels against numpy."""

import numpy as np
import pytest

from skyground.kernels.segments import pooling


@pytest.fixture
def segments(rng):
    return rng.integers(0, 6, (11, 17)).astype(np.int32)


def by_segment(segments, values):
    return np.array([values[segments == segment].sum(axis=0) for segment in range(7)])


def test_sums(rng, segments):
    values = rng.normal(size=(11, 17, 3)).astype(np.float32)
    np.testing.assert_allclose(pooling.sum_values(segments, 7, values), by_segment(segments, values), atol=1e-4)


def test_bins(rng, segments):
    values = rng.integers(0, 256, (11, 17, 2), np.uint8)
    bins = np.array([np.arange(256) // 64, 4 + np.arange(256) // 128], np.uint8)
    one_hot = np.dstack([np.eye(4)[values[..., 0] // 64], np.eye(2)[values[..., 1] // 128]])
    assert np.array_equal(pooling.count_bins(segments, 7, values, bins), by_segment(segments, one_hot))


def test_directions(rng, segments):
    vectors = rng.normal(size=(11, 17, 2)).astype(np.float32)
    u, v = vectors[..., 0], vectors[..., 1]
    sectors = (np.arctan2(v, u) % (2 * np.pi) // (np.pi / 8)).astype(int)
    expected = by_segment(segments, np.eye(16)[sectors] * np.hypot(u, v)[..., None])
    np.testing.assert_allclose(pooling.sum_directions(segments, 7, vectors), expected, atol=1e-4)


def test_flow_moments(rng, segments):
    flow = rng.normal(size=(11, 17, 2)).astype(np.float32)
    x, y = np.meshgrid((np.arange(17) + 0.5) / 17 - 0.5, (np.arange(11) + 0.5) / 11 - 0.5)
    u, v = flow[..., 0], flow[..., 1]
    expected = by_segment(segments, np.dstack([np.ones_like(x), x, y, x * x, y * y, u, v, x * u, y * v]))
    np.testing.assert_allclose(pooling.flow_moments(segments, 7, flow), expected, atol=1e-4)


def test_percentiles_invert_the_cumulative_histogram(rng):
    counts = rng.uniform(0.1, 5, (6, 12)).astype(np.float32)
    expected = [np.interp((0.1, 0.9), np.cumsum([0, *row]) / row.sum(), np.linspace(0, 1, 13)) for row in counts]
    np.testing.assert_allclose(pooling.percentiles(counts, 0.1, 0.9).T, expected, atol=1e-5)


def test_adding_upward(rng):
    sums, members = (
        rng.random((9, 4)).astype(np.float32),
        np.array([rng.integers(0, 4, 9), rng.integers(4, 7, 9)], np.int32),
    )
    expected = [sums[(members == region).any(axis=0)].sum(axis=0) for region in range(7)]
    np.testing.assert_allclose(pooling.add_upward(sums, members, 7), expected, atol=1e-5)


def test_shifts_follow_a_flow_that_is_linear_in_position(rng, segments):
    x, y = np.meshgrid((np.arange(17) + 0.5) / 17, (np.arange(11) + 0.5) / 11)
    slopes, bases = rng.normal(size=(2, 2))
    flow = (np.dstack([x, y]) * slopes + bases).astype(np.float32)
    positions = rng.random((2, 3, 7), np.float32)
    positions[:, 0, :6] = (by_segment(segments, np.dstack([x, y]))[:6] / np.bincount(segments.ravel())[:, None]).T
    fitted = pooling.fit_shifts(pooling.flow_moments(segments, 7, flow).T, positions, 0.0)
    shifts = -(positions * slopes[:, None, None] + bases[:, None, None])[..., :6]
    means = -shifts[:, 0]
    expected = [*(means - means.min(axis=1, keepdims=True))]
    expected += [row for at in range(3) for row in (*shifts[:, at], np.hypot(*shifts[:, at]))]
    np.testing.assert_allclose(fitted[:, :6], expected, atol=1e-3)
    assert np.isnan(fitted[:, 6]).all()  # a segment with no point on the grid
