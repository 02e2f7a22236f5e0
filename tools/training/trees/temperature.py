"""Making confidence match accuracy."""

import numpy as np

from skyground.arrays import F32
from skyground.models.encoder import softmax

_TEMPERATURES = np.geomspace(0.5, 3, 37)


def fit_temperature(posteriors: F32, counts: F32) -> float:
    """The temperature of least log loss, for segments' uncalibrated posteriors and true pixel counts (both Nx5)."""
    logs = np.log(posteriors.T + 1e-6)
    losses = [-(counts.T * np.log(softmax(logs / temperature))).sum(dtype=np.float64) for temperature in _TEMPERATURES]
    return round(float(_TEMPERATURES[np.argmin(losses)]), 3)
