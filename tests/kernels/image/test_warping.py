"""The flow kernels against numpy and OpenCV."""

import cv2
import numpy as np
import pytest

from skyground.kernels.image import warping


@pytest.fixture
def flow(rng):
    return rng.normal(0, 3, (*rng.integers(2, 30, 2), 2)).astype(np.float32)


def sources(flow):
    y, x = np.indices(flow.shape[:2])
    return x + flow[..., 0], y + flow[..., 1]


def plain_warp(values, flow):
    """As a sum over every pixel, weighted by a tent."""
    across, down = (
        np.maximum(1 - np.abs(np.clip(at, 0, size - 1)[..., None] - np.arange(size)), 0)
        for at, size in zip(sources(flow), flow.shape[1::-1], strict=True)
    )
    return np.einsum("yxj,yxi,ji...->yx...", down, across, values, optimize=True)


def test_grey(rng, flow):
    grey = rng.integers(0, 256, flow.shape[:2], np.uint8)
    np.testing.assert_allclose(warping.warp_grey(grey, flow), plain_warp(grey, flow), atol=0.01)


def test_words(rng, flow):
    values = rng.integers(0, 256, (*flow.shape[:2], 8), np.uint8)
    warped = warping.warp_packed(values.view(np.uint64)[..., 0], flow)
    np.testing.assert_allclose(warped[..., None].view(np.uint8), plain_warp(values, flow), atol=0.51)


def test_chain(rng, flow):
    earlier = rng.normal(0, 3, flow.shape).astype(np.float32)
    np.testing.assert_allclose(warping.chain(flow, earlier), flow + plain_warp(earlier, flow), atol=1e-4)


@pytest.mark.parametrize("wild", [np.nan, np.inf, -np.inf, 1e30])
def test_a_wild_vector_reads_inside_the_picture(wild):
    assert (warping.warp_grey(np.full((4, 19), 7, np.uint8), np.full((4, 19, 2), wild, np.float32)) == 7).all()


def test_correction_solves_each_window(rng, flow):
    height, width = flow.shape[:2]
    now, before = rng.integers(0, 60, (2, height, width), np.uint8)
    warped = plain_warp(before, flow)
    gradient = np.dstack(np.gradient((warped + now) / 2)[::-1])
    gradient[[0, -1]] = gradient[:, [0, -1]] = 0
    x, y = sources(flow)
    inside = (x >= 0) & (x <= width - 1) & (y >= 0) & (y <= height - 1)
    trusted = gradient * (inside / (1 + ((gradient**2).sum(axis=2) + (warped - now) ** 2) / 30**2))[..., None]
    left = trusted[..., None] * gradient[..., None, :] + 24 * np.eye(2)
    right = trusted * ((gradient * flow).sum(axis=2) + now - warped)[..., None] + 24 * flow
    corrected = warping.correct_flow(now, before, flow)
    for row, column in np.ndindex(height, width):
        window = np.s_[max(row - 2, 0) : row + 3, max(column - 2, 0) : column + 3]
        expected = np.linalg.solve(left[window].sum(axis=(0, 1)), right[window].sum(axis=(0, 1)))
        assert corrected[row, column] == pytest.approx(expected, abs=1e-3)


def test_correction_brings_a_flow_nearer_the_truth(rng):
    texture = cv2.resize(rng.integers(0, 256, (12, 16), np.uint8), (64, 48), interpolation=cv2.INTER_CUBIC)
    now, before, truth = texture[:-1, 2:].copy(), texture[1:, :-2].copy(), (2, -1)
    guess = np.full((*now.shape, 2), (1.5, -0.5), np.float32)
    errors = np.linalg.norm(warping.correct_flow(now, before, guess) - truth, axis=2)
    assert errors[3:-3, 3:-4].mean() < 0.2


def test_planes_are_blended_with_opencvs_warp_of_the_earlier_ones(rng):
    planes, earlier = rng.random((3, 9, 11), np.float32), rng.random((9, 11, 3), np.float32)
    flow, shares = rng.integers(-12, 12, (9, 11, 2)).astype(np.float32) / 4, rng.random((9, 11, 1), np.float32)
    warped = cv2.remap(earlier, flow, None, cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP, borderMode=cv2.BORDER_REPLICATE)
    blended, greatest = warping.blend_warped(planes, earlier, flow, shares[..., 0].copy())
    np.testing.assert_allclose(blended, planes.transpose(1, 2, 0) * (1 - shares) + warped * shares, atol=1e-5)
    assert np.array_equal(greatest, blended.argmax(axis=2))
