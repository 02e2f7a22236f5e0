"""Line plots of percentages."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from skyground.errors import needs_extra
from skyground.stream.sinks.sink import real_path, writing

Lines = Mapping[str, Sequence[tuple[float, float]]]  # each line's points, by its name


def plot_lines(path: Path, x_label: str, panels: Mapping[str, Lines], marker: str = "") -> None:
    """`panels` are by the label of their y axis, and stand side by side."""
    with needs_extra("train"):
        from matplotlib.figure import Figure
    figure = Figure(figsize=(4 * len(panels), 3.2), layout="constrained")
    for position, (y_label, lines) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), position, xlabel=x_label, ylabel=f"{y_label}, %")
        for label, points in lines.items():
            axes.plot(*zip(*points, strict=True), marker=marker, label=label)
        axes.grid(alpha=0.3)
    figure.axes[0].legend()
    with writing(path):
        figure.savefig(real_path(path), format=path.suffix[1:].lower())
