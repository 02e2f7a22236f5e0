import numpy as np

from skyground.kernels.image.lab import to_lab

TO_XYZ = np.array([[0.180423, 0.357580, 0.412453], [0.072169, 0.715160, 0.212671], [0.950227, 0.119193, 0.019334]])


def test_lab_is_the_cie_formula_rounded(rng):
    greys = np.arange(256).repeat(3).reshape(1, 256, 3)
    bgr = np.vstack([greys, rng.integers(0, 256, (40, 256, 3)), rng.integers(0, 40, (10, 256, 3))]).astype(np.uint8)
    light = np.where(bgr > 10, ((bgr / 255 + 0.055) / 1.055) ** 2.4, bgr / 255 / 12.92) @ TO_XYZ.T / TO_XYZ.sum(axis=1)
    x, y, z = np.where(light > (6 / 29) ** 3, np.cbrt(light), light * (29 / 6) ** 2 / 3 + 4 / 29).transpose(2, 0, 1)
    exact = np.dstack([2.55 * (116 * y - 16), 500 * (x - y) + 128, 200 * (y - z) + 128])
    assert np.abs(to_lab(bgr) - exact).max() < 0.9
