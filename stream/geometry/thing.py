"""A thing in one frame. It needs no library, since subscribers hold it too."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Thing:
    id: int  # lasts from frame to frame, and is never used again
    kind: str
    confidence: float  # the probability that a thing of this kind is there
    moving: float  # the probability that it moves over the ground; NaN until there is history
    box: tuple[int, int, int, int]  # left, top, right, bottom, in upright pixels; the last two lie outside it
    # Metres forward and left of the camera's foot, to the middle of its near side. It needs a calibration.
    position: tuple[float, float] | None = None
    is_moving: bool = False  # from `moving`, and slow to change its mind
    velocity: tuple[float, float] | None = None  # the rate of change of `position`, in metres a second
    time_to_contact: float | None = None  # seconds, from how fast it grows; inf if it is not closing
    size: tuple[float, float] | None = None  # metres of width and height that are in view
    covariance: tuple[float, float, float] | None = None  # of `position`, in square metres: ahead, shared, left
