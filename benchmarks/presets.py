"""Plots each preset's accuracy on a labelled video against its cost a frame."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from matplotlib.figure import Figure

from skyground import Labeler
from skyground.models.labelsets.folders import labelled_pictures
from skyground.models.scaling import resize
from skyground.stream.frame import Frame
from skyground.stream.sources.recorded import open_recorded
from skyground.tools.evaluation.scoring import score

PRESETS = ("fast", "default", "accurate", "paper")
Others = Annotated[list[str] | None, typer.Option(help="A labeler measured elsewhere: NAME,MILLISECONDS,MIOU.")]


def milliseconds(labeler: Labeler, frames: list[Frame]) -> float:
    """Mean CPU time of `update` and `labels`, after the first ten frames."""
    labeler.reset()
    clocks = [time.process_time() for frame in frames if labeler.update(frame.bgr, frame.stamp_ns).labels.size]
    return 1e3 * (clocks[-1] - clocks[10]) / (len(clocks) - 11)


def draw(points: list[tuple[str, float, float]], plot: Path) -> None:
    figure = Figure(figsize=(5.5, 3.2), layout="constrained")
    axes = figure.add_subplot(xlabel="CPU ms a frame, one thread", ylabel="mIoU, %", xscale="log")
    for name, cost, miou in points:
        axes.plot(cost, miou, "o", color="tab:blue" if name in PRESETS else "grey")
        axes.annotate(name, (cost, miou), (0, 6 if name in PRESETS else -14), textcoords="offset points", ha="center")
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
        accuracy = score(labeler, (each.read() for each in labelled_pictures(labelled)), fps).figures()["miou"]
        points.append((preset, min(milliseconds(labeler, frames) for _ in range(2)), accuracy))
        print("{}: {:.1f} ms, mIoU {:.1f}".format(*points[-1]))
    points += [(name, float(cost), float(miou)) for name, cost, miou in (text.split(",") for text in other or ())]
    draw(points, plot)


if __name__ == "__main__":
    typer.run(main)
