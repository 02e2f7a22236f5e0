"""Time and peak memory of `skyground propagate` on a rendered 320x240 drive with nine classes.

python benchmarks/propagation.py [--preset paper] [--frames 150] [--gap 149] [--threads 2]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from skyground.stream.sources.rendered import RenderedDrive


def write_clip(folder: Path, frames: int, gap: int) -> None:
    drive = RenderedDrive(320, 240, count=frames)
    (folder / "frames").mkdir()
    (folder / "keys").mkdir()
    for index in range(frames):
        cv2.imwrite(str(folder / f"frames/{index}.png"), drive.frame(index).bgr)
        if index % gap == 0 or index == frames - 1:
            labels = drive.labels(index).copy()
            labels[:, 160:] += np.uint8(5) * (labels[:, 160:] < 4)  # four of the five classes have a twin on the right
            cv2.imwrite(str(folder / f"keys/{index}.png"), labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", default="default")
    for name, value in {"frames": 150, "gap": 149, "threads": 2}.items():
        parser.add_argument(f"--{name}", type=int, default=value)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        write_clip(Path(scratch), options.frames, options.gap)
        command = [str(Path(sys.executable).with_name("skyground")), "propagate", "frames", "--keys", "keys"]
        command += ["--masks", "masks", "--preset", options.preset, "--threads", str(options.threads)]
        began = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, cwd=scratch).pid, 0)
        wall = time.perf_counter() - began
    if status:
        sys.exit("propagate failed")
    cpu, peak = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9
    print(f"{wall / options.frames:.2f} s a frame, {cpu / options.frames:.2f} CPU s a frame, {peak:.2f} GB at most")


if __name__ == "__main__":
    main()
