import cv2
import numpy as np
import pytest

from skyground.kernels.image.change import changed_share


def test_the_changed_share_is_opencvs_and_ignores_exposure_and_passers_by(rng):
    mean, scenery = rng.uniform(0, 200, (48, 80)).astype(np.float32), np.ones((48, 80), np.bool_)
    now = mean + 20
    now[:16, :30] += rng.normal(0, 9, (16, 30))
    now[30:, 60:], scenery[31:, 61:] = 0, False
    counted = cv2.erode(scenery.view(np.uint8), np.ones((3, 3), np.uint8), borderValue=0)
    kept, covered = mean.copy(), np.zeros_like(mean)
    share = changed_share(now, scenery, kept, covered, np.float32(0.75))
    assert share == pytest.approx(counted[:16, :30].sum() / counted.sum())
    np.testing.assert_allclose(kept, 0.75 * mean + 0.25 * now, rtol=1e-4)
    assert (covered == ~scenery).all()
