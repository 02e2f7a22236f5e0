"""What a run needs to know of any source."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from skyground.stream.frame import Frame
from skyground.stream.geometry.calibration import Calibration
from skyground.stream.geometry.trajectory import Pose
from skyground.stream.timing import NOMINAL_RATE


class Source:
    """Frames in order, from a whole, recorded source. A subclass gives its own, and sets what differs."""

    live: bool = False  # whether frames come at their own pace, so that only the newest is worth labelling
    rate: float = NOMINAL_RATE  # frames a second
    count: int | None = None  # frames expected, for progress
    drops: int = 0  # frames lost so far
    reconnects: int = 0
    trouble: str = ""  # why no frames come; empty while they do
    calibration: Calibration = Calibration()  # what the source itself tells of its lens and mounting, as stored
    odometry: Callable[[Frame], Pose | None] | None = None

    def __init__(self, frames: Iterable[Frame] = ()) -> None:
        self._plain_frames = frames

    @property
    def damage(self) -> str:
        """Why a recorded source is partial, if it is. It is final only after the last frame."""
        return ""

    def __iter__(self) -> Iterator[Frame]:
        return iter(self._plain_frames)

    def posed(self, frame: Frame) -> Frame:
        return replace(frame, pose=self.odometry(frame)) if self.odometry else frame


def as_source(frames: Iterable[Frame]) -> Source:
    return frames if isinstance(frames, Source) else Source(frames)
