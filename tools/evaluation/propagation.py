"""The second paper's figures: accuracy against label density for each stage, and the time that each takes."""

import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np

from skyground.arrays import F32, F64, U8, Bool
from skyground.configs.propagation.settings import load_settings
from skyground.errors import InputError, SettingsError, needs_extra
from skyground.models.classes import UNKNOWN
from skyground.models.labelsets.keys import Keys, read_keys
from skyground.models.labelsets.legend import KINDS_FOLDER
from skyground.models.propagation.span import Marginals
from skyground.stream.sinks.sink import claim_file, protect_source, real_path, writing
from skyground.stream.sources.recorded import open_recorded
from skyground.tools.evaluation.tables import table
from skyground.tools.propagation.plan import decide, follow_plan, make_plan

DENSITIES = (100, 90, 75, 50)  # percent
_LARGE_SHARE = 0.05  # of the scored pixels
_EDGES = 1 / (1 + np.exp(-np.linspace(-16, 16, 4095)))  # of confidence bins: fine near both flat and certain


@dataclass(frozen=True)
class Point:
    """Percentages, over the pixels that are at least `threshold` confident. None where there is nothing to count."""

    threshold: float
    density: float
    global_accuracy: float
    class_accuracy: float | None
    large_class_accuracy: float | None
    small_class_accuracy: float | None
    outliers_uncertain: float | None


@dataclass(frozen=True)
class PropagationReport:
    curves: dict[str, list[Point]]  # by stage, from full density down
    seconds: dict[str, float]  # wall time a frame, by stage
    large_classes: list[int]
    small_classes: list[int]

    def text(self) -> str:
        rows = []
        for stage, curve in self.curves.items():
            for density in DENSITIES:
                point = min(curve, key=lambda point: abs(point.density - density))
                threshold, *percentages = asdict(point).values()
                rows.append((stage, *percentages, threshold))
        headings = ("Stage", "Density", "Global", "Class", "Large", "Small", "Outliers uncertain", "Threshold")
        figures = [(*row[:-1], f"≥ {row[-1]:.4f}") for row in rows]
        sizes = f"Large classes: {self.large_classes}. Small classes: {self.small_classes}."
        return "\n\n".join(
            [table(headings, figures), sizes, table(("Stage", "Seconds a frame"), self.seconds.items(), 3)]
        )


class Tally:
    """Counts of pixels, and of right ones, by true class id and by confidence."""

    def __init__(self, classes: int) -> None:
        self._flat = 1 / classes
        self._counts = np.zeros((256, len(_EDGES) + 1, 2), np.int64)

    def add(self, labels: U8, confidence: F32, truth: U8) -> None:
        bins = np.searchsorted(_EDGES, (confidence - self._flat) / (1 - self._flat))
        cells = (truth.astype(np.int64) * (len(_EDGES) + 1) + bins) * 2 + (labels == truth)
        counts = np.bincount(cells[truth != UNKNOWN])
        self._counts.reshape(-1)[: len(counts)] += counts

    def sizes(self, outliers: Collection[int]) -> tuple[Bool, Bool]:
        """Which ids are large classes, and which small."""
        pixels = self._counts.sum((1, 2)) * ~np.isin(np.arange(256), list(outliers))
        large = pixels >= max(_LARGE_SHARE * pixels.sum(), 1)
        return large, (pixels > 0) & ~large

    def curve(self, outliers: Collection[int]) -> list[Point]:
        """A point for about every percent of density. A class with no pixel left counts as 0."""
        above = self._counts[:, ::-1].cumsum(1)[:, ::-1]
        kept, right = above.sum(2), above[..., 1]
        large, small = self.sizes(outliers)
        scored = large | small
        density = 100 * kept[scored].sum(0) / kept[scored, 0].sum()
        strays = kept[list(outliers)].sum(0)
        thresholds = self._flat + (1 - self._flat) * np.append(0, _EDGES)
        points = []
        for edge in sorted({0, *(int(np.flatnonzero(density >= wanted)[-1]) for wanted in range(1, 100))}):
            accuracies = 100 * right[:, edge] / np.maximum(kept[:, edge], 1)
            overall = 100 * right[scored, edge].sum() / kept[scored, edge].sum()
            means = _mean(accuracies[scored]), _mean(accuracies[large]), _mean(accuracies[small])
            uncertain = float(100 * (1 - strays[edge] / strays[0])) if strays[0] else None
            points.append(Point(float(thresholds[edge]), float(density[edge]), float(overall), *means, uncertain))
        return points


def report_propagation(
    folder: Path,
    *,
    preset: str = "default",
    config: Path | None = None,
    threads: int = 1,
    every: int | None = None,
    outliers: Collection[int] = (),
    plot: Path | None = None,
    overwrite: bool = False,
) -> PropagationReport:
    """Propagates from the first, the last and every `every`-th of a folder's masks, and scores on the others.

    The classes in `outliers` are made void in the keys. Pictures with no mask are inferred but not scored.
    """
    if every is not None and every < 2:
        raise SettingsError(f"keys must be at least 2 masks apart, not {every}")
    settings = load_settings(preset, config).model_copy(update={"second_round": True, "thin": 0})
    if plot:
        if plot.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise SettingsError(f"{plot}: a plot's name must end in .png, .svg or .pdf")
        for pictures in (folder / "images", folder / "labels", folder / KINDS_FOLDER):
            protect_source(pictures, plot, real_path(plot).parent)  # a new picture there would be read next time
        claim_file(plot, overwrite)
        with needs_extra("train"):
            import matplotlib  # noqa: F401
    masks = (
        folder / KINDS_FOLDER
        if not (folder / "labels").is_dir() and (folder / KINDS_FOLDER).is_dir()
        else folder / "labels"
    )
    truths, open_source = read_keys(masks), partial(open_recorded, folder / "images")
    with open_source() as frames:
        labelled = {position: frame.name for position, frame in enumerate(frames) if frame.name in truths}
    positions = list(labelled)
    chosen = [
        labelled.pop(position) for position in sorted({*positions[:: every or len(positions) or 1], *positions[-1:]})
    ]
    if not {label for name in labelled.values() for label in truths[name].ids} - {UNKNOWN, *outliers}:
        raise InputError(f"{folder} needs at least three labelled pictures: two as keys, and one to score")
    voided = np.where(np.isin(np.arange(256), list(outliers)), UNKNOWN, np.arange(256)).astype(np.uint8)
    plan = make_plan(open_source, Keys({name: truths[name].renumbered(voided) for name in chosen}), settings)

    tallies: dict[str, Tally] = defaultdict(partial(Tally, len(plan.classes)))
    seconds: dict[str, float] = defaultdict(float)
    began = time.perf_counter()

    def score(stage: str, span: Sequence[int], marginals: Marginals | None) -> None:
        nonlocal began
        seconds[stage] += (time.perf_counter() - began) / len(plan.indices)
        for k, position in enumerate(span):
            if marginals and position in labelled:
                truth = truths[labelled[position]].read()
                tallies[stage].add(*decide(marginals(k), plan.classes, truth.shape), truth)
        began = time.perf_counter()

    for _ in follow_plan(plan, threads, score):
        pass
    large, small = (np.flatnonzero(ids).tolist() for ids in tallies["S1"].sizes(outliers))
    report = PropagationReport(
        {stage: tally.curve(outliers) for stage, tally in tallies.items()}, dict(seconds), large, small
    )
    if plot:
        draw_curves(report, plot)
    return report


def draw_curves(report: PropagationReport, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    for place, measure in enumerate(("global", "class"), 1):
        axes = figure.add_subplot(1, 2, place, xlabel="Label density (%)", ylabel=f"{measure.title()} accuracy (%)")
        for stage, curve in report.curves.items():
            accuracies = [getattr(point, f"{measure}_accuracy") for point in curve]
            axes.plot([point.density for point in curve], accuracies, label=stage)
        axes.grid(alpha=0.3)
    axes.legend()
    with writing(path):
        figure.savefig(real_path(path), format=path.suffix[1:].lower())


def _mean(values: F64) -> float | None:
    return float(values.mean()) if len(values) else None
