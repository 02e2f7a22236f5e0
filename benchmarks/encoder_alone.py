"""Scores and times the encoder alone, without segments, trees or carrying."""

import time
from pathlib import Path

import cv2
import numpy as np
import typer

from skyground.arrays import U8
from skyground.models.encoder import SHIPPED_ENCODER, Encoder
from skyground.models.labelsets.folders import LabelledPicture, labelled_pictures, split_held_out
from skyground.tools.evaluation.metrics import Confusion

FIGURES = ("miou", "main_accuracy", "object_iou", "objects_called_sky_or_ground")


def score(encoder: Encoder, pictures: list[LabelledPicture], pixels: int) -> str:
    confusion = Confusion()
    for picture in pictures:
        bgr, truth = picture.read()
        planes = [cv2.resize(plane, truth.shape[::-1]) for plane in encoder.posteriors(encoder.run(bgr, pixels))]
        confusion.add(np.argmax(planes, axis=0).astype(np.uint8), truth)
    return "  ".join(f"{name} {confusion.figures()[name]:.1f}" for name in FIGURES)


def cost(encoder: Encoder, bgr: U8, pixels: int) -> str:
    """Median CPU time of each step of a pass, and of one 320x240 Farneback call."""
    grey = cv2.resize(cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY), (320, 240))
    clocks = []
    for _ in range(30):
        started = encoder.begin(bgr, pixels)
        times = [time.process_time()]
        while started.steps:
            started.step()
            times.append(time.process_time())
        cv2.calcOpticalFlowFarneback(grey, np.roll(grey, 2, axis=1), None, 0.5, 3, 15, 3, 5, 1.2, 0)
        clocks.append([*times, time.process_time()])
    *steps, farneback = 1e3 * np.median(np.diff(clocks), axis=0)
    each = " + ".join(f"{step:.1f}" for step in steps)
    return f"{each} ms, {sum(steps) / farneback:.2f} Farneback calls of {farneback:.1f} ms"


def main(folders: list[Path], tokens: int = 480, held_out: bool = False, weights: Path | None = None) -> None:
    """--held-out scores only the pictures that training leaves out; --weights is a folder from train-encoder."""
    cv2.setNumThreads(1)
    steps = [[weights / path.name if weights else path for path in step] for step in SHIPPED_ENCODER.steps]
    encoder = Encoder(SHIPPED_ENCODER.model_copy(update={"steps": steps}))
    pixels = tokens * SHIPPED_ENCODER.multiple**2
    for folder in folders:
        pictures = labelled_pictures(folder)
        print(folder.name, score(encoder, split_held_out(pictures)[1] if held_out else pictures, pixels))
    print(cost(encoder, labelled_pictures(folders[0])[0].read()[0], pixels))


if __name__ == "__main__":
    typer.run(main)
