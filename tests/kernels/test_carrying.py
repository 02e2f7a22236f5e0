"""The kernels that carry a key frame's kinds and colours, against plain numpy."""

import numpy as np

from skyground.kernels.segments.lineage import inherit
from skyground.kernels.segments.pooling import sample_runs
from skyground.kernels.segments.residual import outside_range
from skyground.stream.pipeline.label.kinds import likeliest_within


def test_values_are_inherited_by_overlap(rng):
    values, areas = rng.random((5, 3), np.float32), rng.random((4, 5), np.float32)
    new, old = np.indices(areas.shape, np.int32).reshape(2, -1)
    expected = areas @ values / areas.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(inherit(values, new, old, areas.ravel(), 4), expected, rtol=1e-5)


def test_planes_are_summed_where_the_flow_leads_from_each_run(rng):
    segments, planes = rng.integers(0, 4, (6, 8), np.int32), rng.random((12, 16, 3), np.float32)
    expected = np.zeros((4, 3))
    y, x = np.indices(segments.shape)
    np.add.at(expected, segments, planes[(2 * y + 1 - 4).clip(0, 11), (2 * x + 1 + 2).clip(0, 15)])
    pixels = np.arange(1, 49, dtype=np.int32), segments.ravel()
    summed = sample_runs(*pixels, 4, planes, np.full((3, 4, 2), (0.5, -1), np.float32))
    np.testing.assert_allclose(summed, expected, rtol=1e-5)


def test_a_colour_is_new_only_beyond_the_range_that_the_flow_leads_to(rng):
    lab, least = rng.integers(60, 140, (2, 6, 8, 3), np.uint8)
    chosen, flow = rng.random((6, 8)) < 0.8, np.full((6, 8, 2), (1, 0), np.float32)
    lows, now = least[:, np.minimum(np.arange(8) + 1, 7)].astype(float), lab - np.array([5, 0, 0])
    excess = np.abs(now - now.clip(lows, lows + 30)) * (1, 2, 2)
    found = outside_range(lab, np.dstack([least, least + 30]), flow, chosen, 5.0, 50)
    assert np.array_equal(found, chosen & (np.linalg.norm(excess, axis=2) > 50))


def test_the_likeliest_kind_lies_within_the_likeliest_class():
    kinds, weights = np.float32([[0.6, 0.1, 0.3], [0.2, 0, 0]]), np.uint8([[9, 200, 0, 0, 0], [0, 90, 0, 0, 0]])
    assert likeliest_within(kinds, np.array([0, 1, 1]), weights).tolist() == [[2, 191], [1, 128]]
