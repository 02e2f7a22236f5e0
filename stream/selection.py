"""Which frames of a recorded source to take, and how to read them."""

import math
from dataclasses import dataclass, fields
from pathlib import Path

from skyground.errors import SettingsError
from skyground.stream.timing import SECOND


@dataclass(frozen=True)
class SourceOptions:
    start: float | None = None  # seconds after the source's first frame
    end: float | None = None  # likewise; a frame exactly there is left out
    stride: int = 1
    topic: str | None = None  # among a bag's cameras
    track: int | None = None  # among a video's, from 0
    fps: float | None = None  # times a folder's pictures, or a video that has no stamps of its own
    timestamps: Path | None = None  # a file that times a folder's pictures
    rotate: int = 0  # clockwise degrees, after any turn that the file's tags ask for

    def __post_init__(self) -> None:
        if not 0 <= (self.start or 0) < math.inf:
            raise SettingsError(f"`start` must be 0 or more seconds, not {self.start}")
        if self.end is not None and not (self.start or 0) < self.end < math.inf:
            raise SettingsError(f"`end` must be later than {self.start or 0:g} s, not {self.end}")
        if self.stride < 1:
            raise SettingsError(f"`stride` must be 1 or more, not {self.stride}")
        if self.rotate not in (0, 90, 180, 270):
            raise SettingsError(f"`rotate` must be 0, 90, 180 or 270, not {self.rotate}")
        if self.fps is not None and not 0.001 <= self.fps <= 10_000:
            raise SettingsError(f"`fps` must be between 0.001 and 10000, not {self.fps}")
        if self.fps and self.timestamps:
            raise SettingsError("give either `fps` or `timestamps`, not both")

    def refuse(self, source: str, *allowed: str) -> None:
        """Raises SettingsError if any other option was given."""
        for field in fields(self):
            if field.name not in allowed and getattr(self, field.name) != field.default:
                raise SettingsError(f"`{field.name}` does not apply to {source}")

    def is_early(self, elapsed_ns: int) -> bool:
        return bool(self.start) and elapsed_ns < round((self.start or 0) * SECOND)

    def is_late(self, elapsed_ns: int) -> bool:
        return self.end is not None and elapsed_ns >= round(self.end * SECOND)

    def count(self, total: int, rate: float) -> int:
        """About how many are taken of `total` evenly spaced frames."""
        stop = total if self.end is None else min(total, math.ceil(self.end * rate))
        return len(range(math.ceil((self.start or 0) * rate), stop, self.stride))
