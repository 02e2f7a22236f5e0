"""The kernels that carry second looks and kinds, against plain numpy."""

import cv2
import numpy as np

from skyground.kernels.image.warping import lay_over
from skyground.kernels.segments.lineage import inherit
from skyground.kernels.segments.pooling import sum_pass
from skyground.kernels.trees.fusion import likeliest_within


def test_a_layer_is_warped_and_blended(rng):
    base, layer = rng.integers(0, 256, (2, 12, 16, 8), np.uint8)
    opacity = rng.choice(np.uint8([0, 0, 100, 255]), (12, 16))
    flow = (rng.integers(-8, 9, (12, 16, 2)) / 8).astype(np.float32)
    flow[:, :2, 0] = -9  # beyond the border
    source = flow + np.dstack(np.meshgrid(np.arange(16), np.arange(12))).astype(np.float32)

    def warped(plane):
        return cv2.remap(plane.astype(np.float32), source, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    alpha = warped(opacity) * (source[..., 0] > -2)
    over = np.dstack([warped(plane) for plane in layer.transpose(2, 0, 1)])
    laid, carried = lay_over(base.view(np.uint64)[..., 0], layer.view(np.uint64)[..., 0], opacity, flow)
    np.testing.assert_allclose(carried, alpha, atol=0.51)
    np.testing.assert_allclose(laid[..., None].view(np.uint8), base + alpha[..., None] / 255 * (over - base), atol=0.51)


def test_values_are_inherited_by_overlap(rng):
    values, areas = rng.random((5, 3), np.float32), rng.random((4, 5), np.float32)
    new, old = np.indices(areas.shape, np.int32).reshape(2, -1)
    expected = areas @ values / areas.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(inherit(values, new, old, areas.ravel(), 4), expected, rtol=1e-5)


def test_a_pass_is_summed_where_the_flow_leads_into_its_box(rng):
    segments, planes = rng.integers(0, 4, (10, 12), np.int32), rng.random((3, 8, 12), np.float32)
    flow = np.full((10, 12, 2), (1, -2), np.float32)
    expected = np.zeros((4, 3))
    np.add.at(expected, segments[3:7, 1:7], planes[:, 1::2, 1::2].transpose(1, 2, 0))
    summed = sum_pass(segments.repeat(2, 0).repeat(2, 1), 4, planes, (2, 1, 8, 5), flow)
    np.testing.assert_allclose(summed, expected, rtol=1e-5)


def test_the_likeliest_kind_lies_within_the_likeliest_class(rng):
    kinds, weights = rng.random((30, 8), np.float32), rng.integers(0, 256, (30, 5), np.uint8)
    classes = np.array([0, 1, 1, 2, 3, 4, 4, 1])
    within = kinds * (classes == weights.argmax(axis=1)[:, None])
    chosen = likeliest_within(kinds, classes, weights)
    assert np.array_equal(chosen[:, 0], within.argmax(axis=1))
    np.testing.assert_allclose(chosen[:, 1], 255 * within.max(axis=1) / within.sum(axis=1), atol=0.51)
