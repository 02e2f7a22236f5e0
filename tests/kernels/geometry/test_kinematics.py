import numpy as np

from skyground.kernels.geometry.kinematics import STATE, _measure, predict


def test_a_prediction_is_the_textbooks_and_drops_what_has_long_been_absent(rng):
    states, roots = np.zeros(3, STATE), rng.normal(size=(3, 4, 4))
    states["mean"], states["covariance"], states["absent"] = (
        rng.normal(size=(3, 4)),
        roots @ roots.swapaxes(1, 2),
        (0, 5, 1),
    )
    (shift, drift), cos, sin = rng.random((2, 4)), np.cos(0.3), np.sin(0.3)
    step, kept = np.kron([[1, 0.1], [0, 1]], [[cos, sin], [-sin, cos]]), states[[0, 2]]
    found = predict(states, 0.1, 0.3, shift, drift)
    np.testing.assert_allclose(found["mean"], kept["mean"] @ step.T + shift)
    np.testing.assert_allclose(found["covariance"], step @ kept["covariance"] @ step.T + np.diag(drift))


def test_measurements_in_turn_equal_the_information_filter(rng):
    root, mean, terms, values = rng.normal(size=(4, 4)), rng.normal(size=4), rng.normal(size=(5, 4)), rng.normal(size=5)
    covariance, errors = root @ root.T + np.eye(4), np.array([0.5, 2, np.inf, 1, 0.1])
    expected = np.linalg.inv(np.linalg.inv(covariance) + terms.T / errors**2 @ terms)
    expected_mean = mean + expected @ (terms.T / errors**2) @ (values - terms @ mean)
    for row, value, error in zip(terms, values, errors, strict=True):
        _measure(mean, covariance, tuple(row), value, error)
    np.testing.assert_allclose(mean, expected_mean)
    np.testing.assert_allclose(covariance, expected)
