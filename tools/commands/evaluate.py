"""`skyground evaluate`: accuracy against true labels, boxes or ranges."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from tqdm import tqdm

from skyground.configs.propagation.settings import load_settings
from skyground.errors import SettingsError
from skyground.models.classes import CLASS_NAMES
from skyground.models.kinds import CLASSES_AS_KINDS
from skyground.models.labelsets.exports import open_labelled
from skyground.models.labelsets.folders import LabelledPicture
from skyground.models.labelsets.legend import with_new_kinds
from skyground.stream.pipeline.labeler import Labeler
from skyground.stream.sources.recorded import open_recorded
from skyground.tools import options
from skyground.tools.evaluation import metrics
from skyground.tools.evaluation.propagation import report_propagation
from skyground.tools.evaluation.ranges import range_errors, score_ranges
from skyground.tools.evaluation.tables import confusion_tables, read_numbers, table
from skyground.tools.evaluation.things import read_mot, score_things
from skyground.tools.signals import exit_on_sigterm


@exit_on_sigterm()
def command(
    folder: Annotated[
        Path, typer.Argument(help="A labelled folder or an export; with --boxes or --ranges, any recorded source.")
    ],
    boxes: Annotated[Path | None, typer.Option(help="Score things against a MOTChallenge gt.txt.")] = None,
    ranges: Annotated[Path | None, typer.Option(help="Score the scan against a CSV table of true ranges.")] = None,
    calibration: options.Calibration = None,
    fps: Annotated[
        float | None, typer.Option(min=1.01, help="Label it as a video at this rate, and report flicker.")
    ] = None,
    propagation: Annotated[
        bool, typer.Option("--propagation", help="Score `propagate` instead, from the first and last mask.")
    ] = False,
    every: Annotated[int | None, typer.Option(min=2, help="With --propagation: every such mask is a key too.")] = None,
    outlier: Annotated[list[int] | None, typer.Option(help="With --propagation: a class to void in the keys.")] = None,
    plot: Annotated[Path | None, typer.Option(help="With --propagation: draw the density curves here.")] = None,
    new_kind: options.NewKind = None,
    preset: options.Preset = "default",
    model: options.Model = None,
    config: options.Config = None,
    threads: options.Threads = 1,
    overwrite: options.Overwrite = False,
) -> None:
    """Score a model against true labels, boxes or ranges. Pictures are labelled alone, unless --fps is given."""
    if bool(boxes) + bool(ranges) + propagation > 1 or bool(ranges) != bool(calibration):
        raise SettingsError("choose one of --boxes, --propagation, and --ranges with --calibration")
    if propagation:
        if fps or model:
            raise SettingsError("--fps and --model do not apply to --propagation")
        settings = load_settings(preset, config)
        print(report_propagation(folder, settings, threads, every, outlier or (), plot, overwrite).text())
    elif every or outlier or plot:
        raise SettingsError("--every, --outlier and --plot need --propagation")
    elif boxes or ranges:
        labeler = Labeler(preset, threads, model, config, calibration=calibration)
        with open_recorded(folder, fps=fps) as source:
            results = (result for _, result in labeler.update_all(tqdm(source, unit="frame", disable=None)))
            if boxes:
                figures = score_things(results, read_mot(boxes))
            elif ranges and labeler.calibration:
                figures = score_ranges(*range_errors(results, read_numbers(ranges), labeler.calibration))
        print(table(("Figure", "Percent"), figures.items(), 2))
    else:
        labeler = Labeler(preset, threads, model, config)
        with open_labelled(folder, with_new_kinds(labeler.kinds, new_kind)) as pictures:
            _report(pictures, labeler, fps)


def _report(pictures: list[LabelledPicture], labeler: Labeler, fps: float | None) -> None:
    confusion, histograms, flickers, kept_ids = metrics.Confusion(), [], [], []
    last, listed = None, pictures[0].legend
    kinds = metrics.KindConfusion(labeler.kinds, listed) if listed and labeler.kinds != CLASSES_AS_KINDS else None
    for index, picture in enumerate(tqdm(pictures, unit="picture", disable=None)):
        bgr, truth = picture.read()
        if fps is None:
            labeler.reset()
        result = labeler.update(bgr, round(index * 1e9 / (fps or 1)))
        if kinds:
            kinds.add(result.kinds, picture.read_kinds(bgr))
        confusion.add(result.labels, truth)
        confidence = result.paint(result.segment_posteriors.max(axis=1))
        histograms.append(metrics.confidence_histogram(confidence, result.labels, truth))
        if fps and last and last[0].shape == bgr.shape:
            flickers.append(metrics.flicker(result.labels, last[1].labels, metrics.source_map(bgr, last[0])))
            kept_ids.append(100 * result.paint(np.isin(result.segment_ids, last[1].segment_ids)).mean())
        last = bgr, result

    figures = confusion.figures() | {"calibration_error": metrics.expected_calibration_error(np.sum(histograms, 0))}
    if flickers:
        figures |= {"flicker": float(np.mean(flickers)), "pixels_in_lasting_segments": float(np.mean(kept_ids))}
    print(confusion_tables(confusion), end="\n\n")
    print(table(("", *CLASS_NAMES), [("IoU", *confusion.iou)]), end="\n\n")
    if kinds:
        print(table(("Kind", "IoU", "Share of labels"), kinds.rows()), end="\n\n")
        figures["kind_miou"] = kinds.miou
    elif listed:
        print("This model has no kinds, so only classes are scored.", end="\n\n")
    print(table(("Figure", "Percent"), [(name.replace("_", " "), value) for name, value in figures.items()], 2))
