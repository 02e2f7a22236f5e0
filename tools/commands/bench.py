"""`skyground bench`: what each stage costs on this machine."""

import resource
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer

from skyground.tools import options
from skyground.tools.cells import counted


@options.taken_from(options.model_options)
def command(
    source: Annotated[Path | None, typer.Argument(help="A recorded source. Without one, a drive is rendered.")] = None,
    frames: Annotated[int, typer.Option(min=20, help="The most frames to label.")] = 200,
    size: Annotated[
        tuple[int, int] | None, typer.Option(min=16, max=8192, help="Scale frames to WIDTH HEIGHT first.")
    ] = None,
    **labeler_options: Any,
) -> None:
    """Measure how fast this machine labels: the start, each stage, and a whole replay."""
    began = time.perf_counter()  # before the imports, which are much of a start
    from skyground.models.scaling import resize
    from skyground.stream.frame import Frame
    from skyground.stream.pipeline.labeler import Labeler
    from skyground.stream.sources.recorded import open_recorded
    from skyground.stream.sources.rendered import RenderedDrive
    from skyground.tools.evaluation.timing import replay_rate, time_stages

    def read() -> Iterator[Frame]:
        with open_recorded(source) if source else RenderedDrive(640, 360, count=frames) as drive:
            for frame in islice(drive, frames):
                yield replace(frame, bgr=resize(frame.bgr, size)) if size else frame

    labeler = Labeler(**labeler_options)
    labeler.warm_up()
    timing = time_stages(labeler, read())
    rate = replay_rate(labeler, read())
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(timing.report())
    threads = counted(labeler_options["threads"], "thread")
    print(f"Replay on {threads}, from source to message: {rate:.1f} frames a second")
    print(f"First result after {timing.first_result_at - began:.1f} s; at most {peak_bytes / 1e6:.0f} MB resident")
