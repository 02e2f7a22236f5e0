"""Labels a short video with this Python and with an emulated one, and fails if the labels differ much."""

import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

MAIN = "from skyground.tools.cli import main; main()"
LEAST_AGREEMENT = 0.95  # the encoder's 8-bit sums and OpenCV's filters round differently on each processor


def label(python: str, video: Path, folder: Path) -> np.ndarray:
    subprocess.run([python, "-c", MAIN, "run", video, "--masks", folder], check=True)
    return np.array([cv2.imread(str(path), cv2.IMREAD_UNCHANGED) for path in sorted(folder.glob("*.png"))])


def main(emulated: str, folder: Path) -> None:
    video = folder / "drive.mp4"
    subprocess.run([sys.executable, "-c", MAIN, "demo", "--seconds", "0.6", "--overlay", video], check=True)
    here, there = label(sys.executable, video, folder / "here"), label(emulated, video, folder / "there")
    agreement = np.mean(here == there)
    print(f"{agreement:.1%} of the labels of {len(there)} frames equal this machine's")
    if not agreement >= LEAST_AGREEMENT:
        sys.exit(f"at least {LEAST_AGREEMENT:.0%} must")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
