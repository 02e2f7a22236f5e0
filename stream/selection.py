"""The part of a drive that --start, --end and --stride ask for."""

import math
from dataclasses import dataclass

from skyground.errors import SettingsError
from skyground.stream.timing import SECOND


@dataclass(frozen=True)
class Selection:
    """Which frames to take. Times are seconds after the source's first frame; `end` is left out."""

    start: float | None = None
    end: float | None = None
    stride: int = 1

    def __post_init__(self) -> None:
        if not 0 <= (self.start or 0) < math.inf:
            raise SettingsError(f"`start` must be 0 or more seconds, not {self.start}")
        if self.end is not None and not (self.start or 0) < self.end < math.inf:
            raise SettingsError(f"`end` must be later than {self.start or 0:g} s, not {self.end}")
        if self.stride < 1:
            raise SettingsError(f"`stride` must be 1 or more, not {self.stride}")

    def is_early(self, elapsed_ns: int) -> bool:
        return bool(self.start) and elapsed_ns < round((self.start or 0) * SECOND)

    def is_late(self, elapsed_ns: int) -> bool:
        return self.end is not None and elapsed_ns >= round(self.end * SECOND)

    def count(self, total: int, rate: float) -> int:
        """About how many are taken of `total` evenly spaced frames."""
        stop = total if self.end is None else min(total, math.ceil(self.end * rate))
        return len(range(math.ceil((self.start or 0) * rate), stop, self.stride))
