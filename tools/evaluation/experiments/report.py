"""The report's form: sections of prose, tables and plots."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from skyground.errors import needs_extra
from skyground.tools.evaluation.metrics import Confusion

FOLDS = 5
# What the paper's tables report, and mIoU.
FIGURES = {
    "main_class_mean": "Main",
    "sub_vertical_class_mean": "Sub-vertical",
    "object_accuracy": "Object",
    "miou": "mIoU",
}


def figures(confusion: Confusion) -> list[float]:
    return [confusion.figures()[key] for key in FIGURES]


@dataclass
class Report:
    folder: Path
    parts: list[str] = field(default_factory=list)

    def section(self, title: str, *paragraphs: str) -> None:
        """Saved at once, so that a run cut short keeps what it has finished."""
        self.parts += [f"## {title}" if self.parts else f"# {title}", *paragraphs]
        (self.folder / "README.md").write_text("\n\n".join(self.parts) + "\n", encoding="utf-8")

    def plot(
        self, name: str, x_label: str, xs: Sequence[float], panels: Mapping[str, Mapping[str, Sequence[float]]]
    ) -> str:
        """Draws a panel for each figure with a line for each series, and returns the Markdown that shows it."""
        with needs_extra("train"):
            from matplotlib.figure import Figure
        figure = Figure(figsize=(3.6 * len(panels), 2.8), layout="constrained")
        for position, (y_label, series) in enumerate(panels.items(), 1):
            axes = figure.add_subplot(1, len(panels), position, xlabel=x_label, ylabel=f"{y_label}, %")
            for label, ys in series.items():
                axes.plot(xs, ys, marker="o", label=label)
            axes.grid(alpha=0.3)
        figure.axes[0].legend()
        figure.savefig(self.folder / f"{name}.png", dpi=90, metadata={"Software": None})
        return f"![{' and '.join(panels)} against {x_label.lower()}]({name}.png)"
