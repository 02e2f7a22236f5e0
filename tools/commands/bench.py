"""`skyground bench`: what each stage costs on this machine."""

import resource
import sys
import time
from collections import defaultdict
from itertools import islice
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from skyground.errors import InputError
from skyground.models.scaling import resize
from skyground.stream.labeler import Labeler
from skyground.stream.sources.recorded import open_recorded
from skyground.stream.sources.rendered import RenderedDrive
from skyground.stream.wire import encode_result
from skyground.tools import options
from skyground.tools.tables import table

_SETTLING_FRAMES = 10  # left out of the figures: the first is a full pass, and the history is still filling


class Stopwatch:
    """Wall milliseconds between laps, listed by stage."""

    def __init__(self) -> None:
        self.laps: dict[str, list[float]] = defaultdict(list)
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        now = time.perf_counter()
        self.laps[stage].append(1e3 * (now - self._last))
        self._last = now


def command(
    source: Annotated[Path | None, typer.Argument(help="A recorded source. Without one, the rendered drive.")] = None,
    frames: Annotated[int, typer.Option(min=2 * _SETTLING_FRAMES, help="The most frames to label.")] = 200,
    size: Annotated[
        tuple[int, int] | None, typer.Option(min=16, max=8192, help="Scale frames to WIDTH HEIGHT first.")
    ] = None,
    preset: options.Preset = "default",
    model: options.Model = None,
    config: options.Config = None,
    threads: options.Threads = 1,
) -> None:
    """Time each stage of labelling, from decoding to the encoded message."""
    start = time.perf_counter()
    labeler = Labeler(preset, threads, model, config)
    labeler.warm_up()
    ready = time.perf_counter() - start
    watch, segments, message_bytes = Stopwatch(), [], []
    labeler.watch_stages(watch.lap)
    with open_recorded(source, threads=threads) if source else RenderedDrive(640, 360, count=frames) as drive:
        for frame in islice(drive, frames):
            bgr = resize(frame.bgr, size) if size else frame.bgr
            watch.lap("source")
            result = labeler.update(bgr, frame.stamp_ns)
            _ = result.labels
            watch.lap("labels")
            message_bytes.append(len(encode_result(result)))
            segments.append(len(result.segment_ids))
            watch.lap("message")
    if len(segments) < 2 * _SETTLING_FRAMES:
        raise InputError(f"{source} has {len(segments)} frames; timing needs at least {2 * _SETTLING_FRAMES}")

    laps = {stage: np.array(times[_SETTLING_FRAMES:]) for stage, times in watch.laps.items()}
    laps["update and labels"] = np.sum([laps[stage] for stage in laps.keys() - {"source", "message"}], axis=0)
    print(
        table(
            ("Stage", "Mean ms", "p99 ms"), [(name, ms.mean(), np.percentile(ms, 99)) for name, ms in laps.items()], 2
        )
    )
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(
        f"\n{len(segments)} frames of {result.width}x{result.height}, {threads} thread(s): "
        f"{1e3 / laps['update and labels'].mean():.1f} frames a second, {np.mean(segments):.0f} segments and "
        f"{np.mean(message_bytes) / 1e3:.1f} kB a frame, {peak_bytes / 1e6:.0f} MB resident, ready in {ready:.1f} s"
    )
