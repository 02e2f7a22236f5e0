import numpy as np
import pytest

from skyground.kernels.propagation.colour_smoothing import smooth_by_colour


@pytest.mark.parametrize(("seed", "reach", "step"), [(0, 2, 1), (1, 4, 2), (2, 20, 5)])
def test_equals_a_plain_bilateral_filter(seed, reach, step):
    rng = np.random.default_rng(seed)
    planes, guide = rng.random((2, 9, 12), np.float32), 30 * rng.random((3, 9, 12), np.float32)
    smooth = smooth_by_colour(planes, guide, reach, step, 8.0)
    for y, x in np.ndindex(9, 12):
        down, right = np.indices((9, 12)) - np.reshape([y, x], (2, 1, 1))
        used = (down % step == 0) & (right % step == 0) & (np.maximum(abs(down), abs(right)) <= reach)
        unlike = np.abs(guide - guide[:, y, x, None, None]).sum(0)
        weights = used * np.exp(-(down**2 + right**2) / (0.72 * reach**2)) * (1 + unlike / 32) ** -4
        np.testing.assert_allclose(smooth[:, y, x], (planes * weights).sum((1, 2)) / weights.sum(), rtol=1e-4)
