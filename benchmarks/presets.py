"""Plots each preset's accuracy on a labelled video against its cost a frame."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from matplotlib.figure import Figure

from skyground import Labeler
from skyground.models.scaling import resize
from skyground.models.training.folders import labelled_pictures
from skyground.models.training.metrics import Confusion
from skyground.stream.frame import Frame
from skyground.stream.sources.recorded import open_recorded

PRESETS = ("fast", "default", "paper")
Others = Annotated[list[str] | None, typer.Option(help="A labeler measured elsewhere: NAME,MILLISECONDS,MIOU.")]


def milliseconds(labeler: Labeler, frames: list[Frame]) -> float:
    """Mean CPU time of `update` and `labels`, after the first ten frames."""
    labeler.reset()
    clocks = [time.process_time() for frame in frames if labeler.update(frame.bgr, frame.stamp_ns).labels.size]
    return 1e3 * (clocks[-1] - clocks[10]) / (len(clocks) - 11)


def miou(labeler: Labeler, folder: Path, fps: float) -> float:
    confusion = Confusion()
    for index, picture in enumerate(labelled_pictures(folder)):
        bgr, truth = picture.read()
        confusion.add(labeler.update(bgr, round(index * 1e9 / fps)).labels, truth)
    return confusion.figures()["miou"]


def draw(points: list[tuple[str, float, float]], plot: Path) -> None:
    figure = Figure(figsize=(5.5, 3.2), layout="constrained")
    axes = figure.add_subplot(xlabel="CPU ms a frame, one thread", ylabel="mIoU, %", xscale="log")
    for name, cost, score in points:
        axes.plot(cost, score, "o", color="tab:blue" if name in PRESETS else "grey")
        axes.annotate(name, (cost, score), (0, 6 if name in PRESETS else -14), textcoords="offset points", ha="center")
    axes.set_xticks((5, 10, 20, 50, 100), ("5", "10", "20", "50", "100"))
    axes.minorticks_off()
    axes.margins(0.16)
    axes.grid(alpha=0.3)
    figure.savefig(plot, dpi=100, metadata={"Software": None})


def main(clip: Path, labelled: Path, fps: float, plot: Path, other: Others = None) -> None:
    with open_recorded(clip) as source:
        frames = [replace(frame, bgr=resize(frame.bgr, (640, 360))) for frame in source]
    points = []
    for preset in PRESETS:
        labeler = Labeler(preset)
        accuracy = miou(labeler, labelled, fps)
        points.append((preset, min(milliseconds(labeler, frames) for _ in range(2)), accuracy))
        print("{}: {:.1f} ms, mIoU {:.1f}".format(*points[-1]))
    points += [(name, float(cost), float(score)) for name, cost, score in (text.split(",") for text in other or ())]
    draw(points, plot)


if __name__ == "__main__":
    typer.run(main)
