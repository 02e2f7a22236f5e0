import cv2
import numpy as np

from skyground.kernels.geometry.pitch_change import fit_motion


def test_a_known_motion_is_found_among_outliers():
    rng = np.random.default_rng(0)
    points = rng.uniform((4, -8, -1.5), (30, 8, 4), (300, 3))
    turn, heading, climb = np.array([0.002, 0.008, -0.015]), 0.1, -0.04
    travel = 0.7 * np.array([np.cos(climb) * np.cos(heading), np.cos(climb) * np.sin(heading), np.sin(climb)])
    earlier = (points + travel) @ cv2.Rodrigues(turn)[0].T
    earlier[:60] += rng.normal(0, 0.5, (60, 3))
    now, before = (rays / np.linalg.norm(rays, axis=1, keepdims=True) for rays in (points, earlier))
    motion, agreement, _, _ = fit_motion(now, before, 0.0, 0.0, 5e-4)
    np.testing.assert_allclose(motion[:3], turn, atol=2e-4)
    np.testing.assert_allclose(motion[3:], (heading, climb), atol=5e-3)
    assert 0.79 < agreement < 0.85
