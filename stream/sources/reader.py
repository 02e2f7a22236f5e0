"""What the readers of videos, picture folders and bags have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from skyground.errors import InputError
from skyground.models.picture_files import Decoded, Depth
from skyground.stream.geometry.calibration import Calibration
from skyground.stream.geometry.tf_tree import TfTree
from skyground.stream.geometry.trajectory import Pose, StampedPose
from skyground.stream.result import Clock


@dataclass(frozen=True)
class Entry:
    """A frame that is not converted yet, so that passing over it is cheap."""

    stamp_ns: int
    load: Callable[[], Decoded] | None  # None for a frame that damage took, which still has its index
    name: str = ""
    frame_id: str = ""
    log_time_ns: int | None = None


class Reader(ABC):
    path: Path
    clock: Clock
    rate: float  # frames a second
    timed = True  # else that rate is made up
    count: int | None  # as the source states it, which may be a little off
    pixel_aspect = Fraction(1)  # a stored pixel's width over its height
    depth = Depth(tuple, 0)  # of its 16-bit pictures; a video gives none
    damage = ""  # the first sign that frames are missing
    calibration = Calibration()  # what the source tells of its lens and mounting, as stored
    findings: Mapping[str, str] = {}  # for people: where its "lens" and "mounting" came from, or why there is none
    tf = TfTree("")  # a bag's

    @abstractmethod
    def __iter__(self) -> Iterator[Entry]: ...

    def odometry(self, topic: str) -> tuple[list[StampedPose], Pose]:
        """The poses on a topic, and the camera's place in the frame that they follow."""
        raise InputError(f"there is no odometry file {topic}, and only a bag has topics")

    def note_damage(self, sign: str) -> None:
        self.damage = self.damage or sign
