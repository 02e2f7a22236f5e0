"""The share of one core that each preset takes through each interface, at several sizes and frame rates."""

import resource
import subprocess
import sys
import time
from itertools import cycle, islice, product
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import av
import cv2

from skyground import Labeler
from skyground.stream.sources.recorded import open_recorded
from skyground.tools.evaluation.tables import table

CLIP = "clips/test/handheld-2.mp4"
PRESETS = ("fast", "default", "accurate")
SIZES, RATES = ((320, 240), (1280, 720), (3840, 2160)), (10, 30)
SHORT, LONG = 1, 15  # seconds; the difference between two runs leaves out start-up


def to_and_fro(frames: list) -> cycle:
    """Endless, and with no cut."""
    return cycle(frames + frames[-2:0:-1])


def write_clip(clip: Path, path: Path, size: tuple[int, int], rate: int, seconds: int) -> Path:
    with open_recorded(clip, stride=30 // rate) as source, av.open(path, "w") as video:
        stream = video.add_stream("h264", rate, {"preset": "ultrafast"}, width=size[0], height=size[1])
        for frame in islice(to_and_fro(list(islice(source, 5 * rate))), rate * seconds):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(cv2.resize(frame.bgr, size), "bgr24")))
        video.mux(stream.encode())
    return path


def labeler_seconds(preset: str, clip: Path) -> float:
    """Of CPU, for `update` alone."""
    labeler, total = Labeler(preset), 0.0
    labeler.warm_up()
    with open_recorded(clip) as source:
        for frame in source:
            began = time.thread_time()
            labeler.update(frame.bgr, frame.stamp_ns)
            total += time.thread_time() - began
    return total


def command_seconds(*arguments: object) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [Path(sys.executable).with_name("skyground"), *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def shares(clip: Path) -> str:
    """`clip` has about 30 frames a second, for five seconds or more."""
    rows = []
    with TemporaryDirectory() as name:
        work = Path(name)
        for size, rate in product(SIZES, RATES):
            clips = [write_clip(clip, work / f"{seconds}.mp4", size, rate, seconds) for seconds in (SHORT, LONG)]
            for preset in PRESETS:
                short, long = (
                    (
                        labeler_seconds(preset, path),
                        command_seconds(
                            "run", path, "--preset", preset, "--threads", 1, "--record", mkdtemp(dir=work) + "/r.mcap"
                        ),
                        command_seconds("batch", path, "--preset", preset, "--workers", 1, "--out", mkdtemp(dir=work)),
                    )
                    for path in clips
                )
                shares = [100 * (more - less) / (LONG - SHORT) for less, more in zip(short, long, strict=True)]
                rows.append((preset, "{}x{}".format(*size), rate, *shares))
    return table(("Preset", "Size", "Frames a second", "Labeler, %", "run, %", "batch, %"), sorted(rows), 0)
