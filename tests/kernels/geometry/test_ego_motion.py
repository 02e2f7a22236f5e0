import numpy as np
import pytest
from cv2 import Rodrigues

from skyground.kernels.geometry.ego_motion import find_heading, fit_linear, fit_turn


def seen_velocities(heading, turn, rng):
    """By projecting points of a room before and after a tiny step, and so with none of the kernels' formulae."""
    xs, ys = rng.uniform(-0.6, 0.6, 300), rng.uniform(-0.4, 0.4, 300)
    points = np.stack([xs, ys, np.ones(300)]) * rng.uniform(4, 30, 300)
    moved = Rodrigues(-1e-5 * np.array(turn))[0] @ (points - 1e-5 * 5 * heading[:, None])
    us, vs = (moved[:2] / moved[2] - (xs, ys)) / 1e-5
    return [values.astype(np.float32) for values in (xs, ys, us, vs)]


@pytest.mark.parametrize("heading", [(0, 0, 1), (0.3, -0.1, 1), (1, 0, 0.1), (-0.5, 0.2, -1)])
def test_the_heading_and_the_turn_are_found_despite_movers(heading):
    rng, heading, turn = np.random.default_rng(0), np.array(heading) / np.linalg.norm(heading), (0.03, -0.2, 0.05)
    xs, ys, us, vs = seen_velocities(heading, turn, rng)
    us[:30] += rng.normal(0, 0.2, 30)
    vs[:30] += rng.normal(0, 0.2, 30)
    priors = np.ones(300, np.float32)
    found = find_heading(xs, ys, us, vs, priors, 1e-3)
    assert abs(heading @ found) > np.cos(0.05)
    assert fit_turn(xs, ys, us, vs, priors, found, 1e-3)[0] == pytest.approx(turn, abs=0.02)


def test_a_linear_fit_ignores_outliers_and_points_without_a_say():
    rng = np.random.default_rng(0)
    terms, priors = rng.normal(size=(3, 200)).astype(np.float32), np.ones(200, np.float32)
    values = np.float32([1, -2, 3]) @ terms
    values[:20] += 10
    values[100:], priors[100:] = 50, 0
    assert fit_linear(terms, values, priors, 0.01)[0] == pytest.approx((1, -2, 3), abs=0.1)


def test_a_fit_to_nothing_is_zero():
    assert fit_linear(np.empty((3, 0), np.float32), *np.empty((2, 0), np.float32), 0.01) == ((0, 0, 0), 0)
