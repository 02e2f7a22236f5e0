"""The kernels that weigh a picture against its past, against numpy."""

import cv2
import numpy as np
import pytest

from skyground.kernels.image import contrast, detail
from skyground.kernels.segments import residual


def test_residual_ignores_exposure_and_marks_what_is_outside(rng):
    lab, view = rng.integers(0, 200, (5, 7, 3), np.uint8), rng.integers(0, 256, (5, 7, 8), np.uint8)
    flow = np.zeros((5, 7, 2), np.float32)
    flow[0, 0, 0], flow[4, 6, 1], flow[2, 5, 0] = -3, 5, -3
    change = lab.astype(float) - view[..., :3]
    change[..., 0] -= change[..., 0].mean()
    signs, _ = residual.compare_with_key(lab + np.array([40, 0, 0], np.uint8), view.view(np.uint64)[..., 0], flow)
    np.testing.assert_allclose(signs[0], np.linalg.norm(change * (1, 2, 2), axis=2), rtol=1e-4)
    np.testing.assert_allclose(signs[1], change[..., 0], atol=1e-3)
    assert np.argwhere(signs[2]).tolist() == [[0, 0], [4, 6]]


def test_signs_are_summed_and_counted(rng):
    segments, signs = rng.integers(0, 4, (9, 11), np.int32), rng.random((3, 9, 11), np.float32)
    expected = [[*signs[:, segments == each].sum(axis=1), (segments == each).sum()] for each in range(5)]
    np.testing.assert_allclose(residual.sum_residuals(segments, 5, signs), expected, rtol=1e-5)


def test_cell_energies_are_mean_squared_second_differences(rng):
    grey = rng.integers(0, 256, (24, 40), np.uint8)
    energies, levels = detail.cell_energies(grey)

    def pooled(plane, side):
        return plane.reshape(len(plane) // side, side, -1, side).mean(axis=(1, 3))

    for octave in range(detail.OCTAVES):
        for along, axis in enumerate((1, 0)):
            bends = np.diff(pooled(grey, 2**octave), 2, axis=axis)
            bends = np.pad(bends, [(1, 1) if each == axis else (0, 0) for each in range(2)], "edge")
            np.testing.assert_allclose(energies[octave, along], pooled(bends**2 / 6, 8 >> octave), rtol=1e-4)
    np.testing.assert_allclose(levels, pooled(grey, 8))


@pytest.mark.parametrize(("height", "width"), [(1, 4), (3, 2), (9, 13), (10, 1)])
def test_windows_that_cost_nothing_are_covered(rng, height, width):
    costs, expected = rng.integers(-3, 4, (2, 9, 13)).astype(np.float32), np.zeros((9, 13), np.uint8)
    for y in range(10 - height):
        for x in range(14 - width):
            window = np.s_[y : y + height, x : x + width]
            expected[window] |= all(layer[window].sum() <= 0 for layer in costs)
    assert np.array_equal(detail.covered_by_windows(costs, height, width), expected)


def test_lasting_detail_weighs_covariance_against_variance(rng):
    now, before = rng.integers(0, 256, (12, 18), np.uint8), rng.uniform(0, 255, (12, 18)).astype(np.float32)
    a, b = (np.pad(cv2.Laplacian(each.astype(float), -1)[1:-1, 1:-1] / 4, 1) for each in (now, before))
    expected = (a * b - 0.6 * (a * a + b * b) / 2).reshape(6, 2, 9, 2).mean(axis=(1, 3))
    np.testing.assert_allclose(contrast.lasting_detail(now, before, 0.6), expected, atol=0.05)


def test_only_what_exposure_cannot_explain_counts_as_change(rng):
    now = cv2.resize(rng.integers(60, 180, (5, 8), np.uint8), (32, 20), interpolation=cv2.INTER_NEAREST)
    before = (0.8 * now - 20).astype(np.float32)
    assert contrast.unexplained_share(now, before) == 0
    before[:2, :4] += 20
    assert contrast.unexplained_share(now, before) == pytest.approx(8 / now.size)
    assert contrast.unexplained_share(now, before[::-1, ::-1].copy()) > 0.5
