"""Where a camera sits over flat ground. The level frame has its origin at the camera's foot: x ahead, y left, z up."""

import math

import numpy as np
from pydantic import StrictFloat, model_validator

from skyground.arrays import F64
from skyground.configs.loading import Section, validate
from skyground.stream.geometry.lens import turn_of
from skyground.stream.result import Transform

_LOWEST, _HIGHEST = 0.05, 15.0  # metres


class Mounting(Section):
    height_m: StrictFloat
    pitch_deg: StrictFloat  # down is positive
    roll_deg: StrictFloat = 0.0  # right side down is positive
    stored: bool = False  # it describes the frame as the source stores it, not the upright one

    @model_validator(mode="after")
    def _possible(self) -> "Mounting":
        if not _LOWEST <= self.height_m <= _HIGHEST:
            raise ValueError(
                f"the camera's height must be from {_LOWEST:g} to {_HIGHEST:g} metres above the ground, "
                f"not {self.height_m:g}" + ("; give metres, not centimetres" if self.height_m > _HIGHEST else "")
            )
        if not -60 <= self.pitch_deg <= 80:
            raise ValueError(f"the pitch must be from -60 to 80 degrees down from level, not {self.pitch_deg:g}")
        if abs(self.roll_deg) > 45 and not self.stored:
            raise ValueError(f"a roll of {self.roll_deg:g} degrees is not upright; turn the picture with `rotate`")
        return self

    @classmethod
    def from_down(cls, down: F64, height_m: float, origin: str, stored: bool = False) -> "Mounting":
        """`down` is a direction in the optical frame."""
        pitch, roll = math.atan2(down[2], math.hypot(down[0], down[1])), math.atan2(down[0], down[1])
        angles = {"pitch_deg": math.degrees(pitch), "roll_deg": math.degrees(roll)}
        return validate(cls, {"height_m": float(height_m), "stored": stored, **angles}, origin)

    @property
    def summary(self) -> str:
        return (
            f"{self.height_m:.2f} m high, pitch {self.pitch_deg:.1f} and roll {round(self.roll_deg, 1) + 0:.1f} degrees"
        )

    @property
    def axes(self) -> F64:
        """3x3, whose rows are ahead, left and up in the optical frame: `axes @ ray` is that ray in the level frame."""
        pitch, roll = math.radians(self.pitch_deg), math.radians(self.roll_deg)
        down = np.array([math.sin(roll) * math.cos(pitch), math.cos(roll) * math.cos(pitch), math.sin(pitch)])
        ahead = ((0, 0, 1) - down * down[2]) / math.cos(pitch)
        return np.array([ahead, np.cross(-down, ahead), -down])

    def upright(self, transform: Transform) -> "Mounting":
        """For the frame that `transform` leads back from."""
        if not self.stored:
            return self
        down = -self.axes[2]
        return Mounting.from_down(np.append(turn_of(transform) @ down[:2], down[2]), self.height_m, "the camera's TF")
