"""The second paper's figures: accuracy against label density for each stage, and the time that each takes."""

import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skyground.arrays import F32, U8, Bool
from skyground.configs.propagation.settings import PropagationSettings
from skyground.errors import InputError, SettingsError, needs_extra
from skyground.models.classes import UNKNOWN
from skyground.models.labelsets.keys import Keys, read_keys
from skyground.models.labelsets.legend import KINDS_FOLDER
from skyground.models.propagation.span import Marginals
from skyground.stream.sinks.sink import claim_file, protect_source, real_path
from skyground.stream.sources.recorded import open_recorded
from skyground.tools.evaluation.metrics import mean_of_known, percent
from skyground.tools.evaluation.plots import plot_lines
from skyground.tools.evaluation.tables import table
from skyground.tools.propagation.plan import PropagationPlan, decide

DENSITIES = (100, 90, 75, 50)  # percent
_LARGE_SHARE = 0.05  # of the scored pixels
_EDGES = 1 / (1 + np.exp(-np.linspace(-16, 16, 4095)))  # of confidence bins: fine near both flat and certain


class Point(NamedTuple):
    """Percentages, over the pixels that are at least `threshold` confident. NaN where there is nothing to count."""

    threshold: float
    density: float
    global_accuracy: float
    class_accuracy: float
    large_class_accuracy: float
    small_class_accuracy: float
    outliers_uncertain: float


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
                threshold, *percentages = min(curve, key=lambda point: abs(point.density - density))
                rows.append((stage, *percentages, f"≥ {threshold:.4f}"))
        headings = ("Stage", "Density", "Global", "Class", "Large", "Small", "Outliers uncertain", "Threshold")
        sizes = f"Large classes: {self.large_classes}. Small classes: {self.small_classes}."
        return f"{table(headings, rows)}\n\n{sizes}\n\n{table(('Stage', 'Seconds a frame'), self.seconds.items(), 3)}"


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
            of_all, of_large, of_small = (mean_of_known(accuracies[ids]) for ids in (scored, large, small))
            uncertain = float(percent(strays[0] - strays[edge], strays[0]))
            points.append(Point(thresholds[edge], density[edge], overall, of_all, of_large, of_small, uncertain))
        return points


def report_propagation(
    folder: Path,
    settings: PropagationSettings,
    threads: int = 1,
    every: int | None = None,
    outliers: Collection[int] = (),
    plot: Path | None = None,
    overwrite: bool = False,
) -> PropagationReport:
    """Propagates from the first, the last and every `every`-th of a folder's masks, and scores on the others.

    The classes in `outliers` are made void in the keys. Pictures with no mask are inferred but not scored.
    """
    settings = settings.model_copy(update={"second_round": True, "thin": 0})
    if plot:
        if plot.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise SettingsError(f"{plot}: a plot's name must end in .png, .svg or .pdf")
        for pictures in (folder / "images", folder / "labels", folder / KINDS_FOLDER):
            protect_source(pictures, plot, real_path(plot).parent)  # a new picture there would be read next time
        claim_file(plot, overwrite)
        with needs_extra("train"):
            import matplotlib  # noqa: F401
    masks = next(filter(Path.is_dir, (folder / "labels", folder / KINDS_FOLDER)), folder / "labels")
    truths, open_source = read_keys(masks), partial(open_recorded, folder / "images")
    with open_source() as frames:
        labelled = {position: frame.name for position, frame in enumerate(frames) if frame.name in truths}
    positions = list(labelled)
    key_positions = sorted({*positions[:: every or len(positions) or 1], *positions[-1:]})
    chosen = [labelled.pop(position) for position in key_positions]
    if not {label for name in labelled.values() for label in truths[name].ids} - {UNKNOWN, *outliers}:
        raise InputError(f"{folder} needs at least three labelled pictures: two as keys, and one to score")
    voided = np.where(np.isin(np.arange(256), list(outliers)), UNKNOWN, np.arange(256)).astype(np.uint8)
    plan = PropagationPlan(open_source, Keys({name: truths[name].mapped(voided.take) for name in chosen}), settings)

    tallies: dict[str, Tally] = defaultdict(partial(Tally, len(plan.classes)))
    seconds: dict[str, float] = defaultdict(float)
    began = time.perf_counter()

    def score(stage: str, span: Sequence[int], marginals: Marginals | None) -> None:
        nonlocal began
        seconds[stage] += (time.perf_counter() - began) / len(plan.names)
        for k, position in enumerate(span):
            if marginals and position in labelled:
                truth = truths[labelled[position]].read()
                tallies[stage].add(*decide(marginals(k), plan.classes, truth.shape), truth)
        began = time.perf_counter()

    for _ in plan.run(threads, score):
        pass
    large, small = (np.flatnonzero(ids).tolist() for ids in tallies["S1"].sizes(outliers))
    curves = {stage: tally.curve(outliers) for stage, tally in tallies.items()}
    if plot:
        overall = {stage: [(at.density, at.global_accuracy) for at in curve] for stage, curve in curves.items()}
        by_class = {stage: [(at.density, at.class_accuracy) for at in curve] for stage, curve in curves.items()}
        plot_lines(plot, "Label density, %", {"Global accuracy": overall, "Class accuracy": by_class})
    return PropagationReport(curves, dict(seconds), large, small)
