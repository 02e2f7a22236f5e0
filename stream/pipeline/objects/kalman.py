"""A Kalman filter for many tracks at once.

OpenCV's takes one track a call, and the tracking libraries need SciPy and a detection on every frame.
"""

from dataclasses import dataclass

import numpy as np

from skyground.arrays import F32, I64, Bool


@dataclass
class ConstantVelocity:
    """T tracks of D coordinates. A track's coordinates have like noise, so they share one covariance."""

    values: F32  # TxD
    rates: F32  # TxD, a second
    covariances: F32  # Tx2x2, of a value and its rate

    @classmethod
    def started(cls, values: F32, value_spread: float, rate_spread: float) -> "ConstantVelocity":
        covariance = np.diag(np.square([value_spread, rate_spread], dtype=np.float32))
        return cls(values, np.zeros_like(values), np.tile(covariance, (len(values), 1, 1)))

    def predict(self, seconds: float, value_drift: float, rate_drift: float) -> None:
        """The drifts are the spreads that a second adds."""
        step = np.array([[1, seconds], [0, 1]], np.float32)
        self.values = self.values + np.float32(seconds) * self.rates
        noise = np.diag(np.square([value_drift, rate_drift], dtype=np.float32)) * np.float32(seconds)
        self.covariances = step @ self.covariances @ step.T + noise

    def correct(self, tracks: I64, measured: F32, spreads: F32 | float) -> None:
        covariances = self.covariances[tracks]
        gains = covariances[:, :, :1] / (covariances[:, 0, 0] + np.square(spreads))[:, None, None]
        innovations = measured - self.values[tracks]
        self.values[tracks] += gains[:, 0] * innovations
        self.rates[tracks] += gains[:, 1] * innovations
        self.covariances[tracks] -= gains * covariances[:, :1]

    def renewed(self, kept: Bool, new: "ConstantVelocity") -> "ConstantVelocity":
        """The `kept` tracks, and then the `new`."""
        return ConstantVelocity(
            *(np.concatenate([getattr(self, name)[kept], rows]) for name, rows in vars(new).items())
        )
