"""The pooling kernels against numpy."""

import numpy as np
import pytest

from skyground.kernels import pooling
from skyground.kernels.staleness import compare_with_key, vote_by_likeness


@pytest.fixture(params=range(4))
def rng(request):
    return np.random.default_rng(request.param)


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


def test_staleness_ignores_exposure_and_marks_what_is_outside(rng):
    lab, key = rng.integers(0, 200, (2, 5, 7, 3), np.uint8)
    source = np.zeros((5, 7, 2), np.float32)
    source[0, 0, 0], source[4, 6, 1] = -3, 9
    change = lab.astype(float) - key
    change[..., 0] -= change[..., 0].mean()
    signs = compare_with_key(lab + np.array([40, 0, 0], np.uint8), key, source)
    np.testing.assert_allclose(signs[..., 0], np.linalg.norm(change * (1, 2, 2), axis=2), rtol=1e-4)
    np.testing.assert_allclose(signs[..., 1], change[..., 0], atol=1e-3)
    assert np.argwhere(signs[..., 2]).tolist() == [[0, 0], [4, 6]]


def test_votes_are_a_weighted_mean_of_the_others(rng):
    traits, posteriors = rng.random((2, 5, 20), np.float32)
    voices = rng.random(20, np.float32)
    weights = voices / (1 + ((traits[:, :, None] - traits[:, None]) ** 2).sum(axis=0)) ** 2 * (1 - np.eye(20))
    expected = posteriors @ weights.T / weights.sum(axis=1)
    np.testing.assert_allclose(vote_by_likeness(traits, voices, posteriors), expected, rtol=1e-4)
