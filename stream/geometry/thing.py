"""A thing in one frame. It needs no library, since subscribers hold it too."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Thing:
    id: int  # lasts from frame to frame, and is never used again
    kind: str
    confidence: float  # the probability that a thing of this kind is there
    moving: float  # the probability that it moves over the ground; NaN until there is history
    box: tuple[int, int, int, int]  # left, top, right, bottom, in upright pixels; the last two lie outside it
    # Metres forward and left of the camera's foot; None unless it is seen to stand on ground within the scan's reach.
    position: tuple[float, float] | None = None
    is_moving: bool = False  # from `moving`, and slow to change its mind
