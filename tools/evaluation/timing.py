"""Timing a labeler: stage by stage, and as a whole."""

import time
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from skyground.errors import InputError
from skyground.stream.frame import Frame
from skyground.stream.pipeline.labeler import Labeler
from skyground.stream.transport.wire import encode_result
from skyground.tools.evaluation.tables import table

_SETTLING_FRAMES = 10  # left out of the figures: the first is a full pass, and the history is still filling


class Timing:
    """Wall milliseconds between laps, listed by stage."""

    def __init__(self) -> None:
        self.laps: dict[str, list[float]] = defaultdict(list)
        self.sizes: list[tuple[int, int, int, int]] = []  # a frame's width, height, segments and message bytes
        self.first_result_at = 0.0  # by `time.perf_counter`
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        now = time.perf_counter()
        self.laps[stage].append(1e3 * (now - self._last))
        self._last = now

    def report(self) -> str:
        laps = {stage: np.array(times[_SETTLING_FRAMES:]) for stage, times in self.laps.items()}
        laps["update and labels"] = np.sum([laps[stage] for stage in laps.keys() - {"source", "message"}], axis=0)
        rows = [(name, ms.mean(), np.percentile(ms, 99)) for name, ms in laps.items()]
        width, height, segments, message_bytes = np.mean(self.sizes, axis=0)
        return (
            f"{table(('Stage', 'Mean ms', 'p99 ms'), rows, 2)}\n\n{len(self.sizes)} frames of {width:.0f}x{height:.0f}"
            f", with {segments:.0f} segments and {message_bytes / 1e3:.1f} kB each"
        )


def time_stages(labeler: Labeler, frames: Iterable[Frame]) -> Timing:
    """One frame at a time, as from a camera."""
    timing = Timing()
    for frame in frames:
        timing.lap("source")
        result = labeler.trace(frame.bgr, frame.stamp_ns, lap=timing.lap).result
        height, width = result.labels.shape
        timing.lap("labels")
        timing.sizes.append((width, height, len(result.segment_ids), len(encode_result(result))))
        timing.lap("message")
        timing.first_result_at = timing.first_result_at or time.perf_counter()
    if len(timing.sizes) < 2 * _SETTLING_FRAMES:
        raise InputError(f"timing needs at least {2 * _SETTLING_FRAMES} frames, and was given {len(timing.sizes)}")
    return timing


def replay_rate(labeler: Labeler, frames: Iterable[Frame]) -> float:
    """Frames a second, with stages overlapped as `run` does on a recorded source, from the first result on."""
    labeler.reset()
    clocks = [time.perf_counter() for _, result in labeler.update_all(frames) if encode_result(result)]
    return (len(clocks) - 1) / (clocks[-1] - clocks[0])
