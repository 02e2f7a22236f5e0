"""The report's form: sections of prose, tables and plots."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from skyground.tools.evaluation.metrics import Confusion
from skyground.tools.evaluation.plots import Lines, plot_lines

FOLDS = 5
FIGURES = ("Main", "Sub-vertical", "Object", "mIoU")  # what the paper's tables report, and mIoU


def figures(confusion: Confusion) -> list[float]:
    keys = "main_class_mean", "sub_vertical_class_mean", "object_accuracy", "miou"
    return [confusion.figures()[key] for key in keys]


@dataclass
class Report:
    folder: Path
    parts: list[str] = field(default_factory=list)

    def section(self, title: str, *paragraphs: str) -> None:
        """Saved at once, so that a run cut short keeps what it has finished."""
        self.parts += [f"## {title}" if self.parts else f"# {title}", *paragraphs]
        (self.folder / "README.md").write_text("\n\n".join(self.parts) + "\n", encoding="utf-8")

    def plot(self, name: str, x_label: str, panels: Mapping[str, Lines]) -> str:
        """Returns the Markdown that shows it."""
        plot_lines(self.folder / f"{name}.png", x_label, panels, marker="o")
        return f"![{' and '.join(panels)} against {x_label.lower()}]({name}.png)"
