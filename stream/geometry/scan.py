"""Free space in metres. It needs numpy alone, since subscribers hold it too."""

import math
from dataclasses import dataclass

from skyground.arrays import F32


@dataclass(frozen=True, eq=False)
class Scan:
    """Ranges along the ground from the camera's foot. Ground nearer than the picture's lower edge is never seen."""

    bearings: F32  # radians from the camera's heading: evenly spaced, rising, left positive
    ranges: F32  # metres to the first obstacle: +inf clear, -inf blocked anywhere within range_min, NaN not seen
    range_min: float = 0.0  # from here on, every bearing but the NaN is in view; some see an obstacle nearer
    range_max: float = math.inf  # how far +inf says that the ground is clear
