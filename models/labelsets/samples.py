"""What every format's writer takes and gives."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from skyground.arrays import I32, U8, Bool
from skyground.models.classes import UNKNOWN

Files = Iterator[tuple[str, bytes]]  # each with its path in the export


class Sample(NamedTuple):
    stem: str
    bgr: U8
    ids: U8  # HxW, of the export's legend
    instances: I32  # HxW: the id of each pixel's thing, or -1

    def jpeg(self) -> bytes:
        return cv2.imencode(".jpg", self.bgr, [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes()

    def parts(self) -> Iterator[tuple[int, Bool, bool]]:
        """Each kind's things and then the rest of it: the kind, the pixels, and whether they are one thing."""
        for kind in np.setdiff1d(self.ids, UNKNOWN).tolist():
            for thing in np.unique(self.instances[self.ids == kind])[::-1].tolist():
                yield kind, (self.ids == kind) & (self.instances == thing), thing >= 0
