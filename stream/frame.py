"""A decoded picture with what its source knows about it."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TYPE_CHECKING

from skyground.arrays import U8
from skyground.stream.result import IDENTITY, Clock, Result, Transform

if TYPE_CHECKING:
    from skyground.stream.geometry.calibration import Calibration


@dataclass(frozen=True, eq=False, kw_only=True)
class Frame:
    bgr: U8  # HxWx3, upright
    index: int  # position in the source, from 0
    stamp_ns: int
    clock: Clock
    name: str  # the stem of its mask: a picture's own stem, or the six-digit index
    transform: Transform = IDENTITY
    frame_id: str = ""
    received_ns: int = 0
    drops: int = 0
    elapsed_ns: int = 0  # since a recorded source's first frame, as `start` counts it
    log_time_ns: int | None = None  # when a bag recorded it, or a live frame arrived
    pixel_aspect: Fraction = Fraction(1)  # an upright pixel's width over its height
    calibration: "Calibration | None" = None  # upright, as a run gave it to the labeler; or only the source's lens
    pose: tuple[float, float, float] | None = None  # x, y and yaw of the camera's foot, from the user's odometry
    timed: bool = True  # else its source gave no times or frame rate, and the stamp is made up

    def annotate(self, result: Result) -> Result:
        """`result`, carrying this frame's place in its source."""
        return replace(
            result if self.timed else result.untimed(),
            index=self.index,
            name=self.name,
            clock=self.clock,
            transform=self.transform,
            frame_id=self.frame_id,
            received_ns=self.received_ns,
            drops=self.drops,
        )
