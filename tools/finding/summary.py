"""The figures of a second, or of a whole drive, which `batch`'s tables and `find`'s index both hold."""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from skyground.arrays import F64
from skyground.stream.geometry.obstacles import nearest_obstacle
from skyground.stream.transport.health import unknown_share
from skyground.tools.finding.frame_statistics import Detection, FrameStatistics


@dataclass
class Totals:
    """Of one kind's detections, or of the whole picture's. Each extreme comes with the first frame that has it."""

    frames: int = 0
    confidence_sum: float = 0
    share_sum: float = 0
    least_sure: tuple[float, int] = math.inf, 0
    nearest: tuple[float, int] = math.inf, 0
    soonest: tuple[float, int] = math.inf, 0
    largest: tuple[float, int] = -math.inf, 0

    def add(self, detection: Detection, frame: int) -> None:
        self.frames += 1
        self.confidence_sum += detection.confidence
        self.share_sum += detection.share
        self.least_sure = min(self.least_sure, (detection.confidence, frame))
        self.nearest = min(self.nearest, (detection.metres, frame))
        self.soonest = min(self.soonest, (detection.contact, frame))
        self.largest = (detection.share, frame) if detection.share > self.largest[0] else self.largest

    @property
    def confidence(self) -> float:
        return self.confidence_sum / self.frames


class Summary:
    def __init__(self, second: int, first: FrameStatistics) -> None:
        self.second, self.first_frame = second, first.result.index
        self.stamps_ns = first.result.stamp_ns, first.result.stamp_ns  # the least and the greatest
        self.picture = Totals()  # whose share is the blind one
        self.kinds: dict[tuple[str, bool], Totals] = defaultdict(Totals)  # keyed as `FrameStatistics.detections`
        self.share_sums: F64 = np.zeros_like(first.shares)
        self.things: set[int] = set()

    def add(self, frame: FrameStatistics) -> None:
        result = frame.result
        self.stamps_ns = min(self.stamps_ns[0], result.stamp_ns), max(self.stamps_ns[1], result.stamp_ns)
        self.picture.add(Detection(unknown_share(result), frame.confidence, nearest_obstacle(result)[0]), result.index)
        for key, detection in frame.detections.items():
            self.kinds[key].add(detection, result.index)
        self.share_sums += frame.shares
        self.things.update(thing.id for thing in result.things)
