import numpy as np
import pytest

from skyground.kernels.geometry.top_view import correlate_rows


@pytest.mark.parametrize("rows", [20, 7])
def test_rows_correlate_as_in_numpy(rng, rows):
    now, before = rng.normal(size=(2, 20, 32)).astype(np.float32)
    products = [now[:rows] * np.pad(before, ((9, 19), (0, 0)))[9 + shift :][:rows] for shift in range(-4, 17)]
    expected = np.sum([products, np.square(products)], axis=(2, 3))
    np.testing.assert_allclose(correlate_rows(now[:rows], before, -4, 16), expected, atol=1e-3)
