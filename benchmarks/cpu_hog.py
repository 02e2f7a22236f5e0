"""A paced clip, labelled while other processes take the CPU for a while: results, drops and latency in each second."""

import subprocess
import sys
import threading
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import typer
from interfaces import to_and_fro

from skyground import Labeler
from skyground.stream.loop import label_stream
from skyground.stream.sources.recorded import open_recorded
from skyground.tools.evaluation.tables import table

RATE, SIZE, SECONDS = 30, (1280, 720), 24
HOG_FROM, HOG_SECONDS = 6, 10


class Log(list):
    def write(self, result, frame) -> None:
        self.append((result.index // RATE, (result.published_ns - result.received_ns) / 1e6))


def hog(count: int) -> None:
    time.sleep(HOG_FROM)
    spin = f"import time\nend = time.time() + {HOG_SECONDS}\nwhile time.time() < end: pass"
    for process in [subprocess.Popen([sys.executable, "-S", "-c", spin]) for _ in range(count)]:
        process.wait()


def main(clip: Path, preset: str = "default", threads: int = 2, hogs: int = 40) -> None:
    """CLIP is played forward and back, at 720p and 30 frames a second. With --hogs 0 it is an idle machine's figure."""
    with open_recorded(clip) as source:
        forth = [replace(frame, bgr=cv2.resize(frame.bgr, SIZE)) for frame in islice(source, 150)]
    played = enumerate(islice(to_and_fro(forth), RATE * SECONDS))
    frames = (replace(frame, index=index, stamp_ns=index * 10**9 // RATE) for index, frame in played)
    labeler, log = Labeler(preset, threads), Log()
    labeler.warm_up()
    threading.Thread(target=hog, args=(hogs,)).start()
    label_stream(frames, labeler, sinks=[log], realtime=True)
    seconds, waits = np.array(log).T
    rows = [(at, (seconds == at).sum(), waits[seconds == at].max(initial=0)) for at in range(SECONDS)]
    print(table(("Second", "Results", "Longest wait, ms"), rows, 0))
    print(f"\nDropped {1 - len(log) / RATE / SECONDS:.1%}; p99 {np.percentile(waits, 99):.0f} ms")


if __name__ == "__main__":
    typer.run(main)
