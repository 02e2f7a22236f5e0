"""`skyground evaluate`: accuracy and steadiness on a labelled folder."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from tqdm import tqdm

from skyground.models.classes import CLASS_NAMES
from skyground.models.training.folders import labelled_pictures
from skyground.models.training.metrics import Calibration, Confusion, flicker, source_map
from skyground.stream.labeler import Labeler
from skyground.tools import options
from skyground.tools.tables import confusion_tables, table


def command(
    folder: Annotated[Path, typer.Argument(help="A labelled folder, with images/ and labels/.")],
    fps: Annotated[
        float | None, typer.Option(min=1.01, help="Label it as a video at this rate, and report flicker.")
    ] = None,
    preset: options.Preset = "default",
    model: options.Model = None,
    config: options.Config = None,
    threads: options.Threads = 1,
) -> None:
    """Score a model against true labels. Each picture is labelled alone, unless --fps is given."""
    pictures = labelled_pictures(folder)
    labeler = Labeler(preset, threads, model, config)
    confusion, calibration, flickers, kept_ids = Confusion(), Calibration(), [], []
    last = None
    for index, picture in enumerate(tqdm(pictures, unit="picture", disable=None)):
        bgr, truth = picture.read()
        if fps is None:
            labeler.reset()
        result = labeler.update(bgr, round(index * 1e9 / (fps or 1)))
        confusion.add(result.labels, truth)
        calibration.add(result.paint(result.segment_posteriors.max(axis=1)), result.labels, truth)
        if fps and last and last[0].shape == bgr.shape:
            flickers.append(flicker(result.labels, last[1].labels, source_map(bgr, last[0])))
            kept_ids.append(100 * result.paint(np.isin(result.segment_ids, last[1].segment_ids)).mean())
        last = bgr, result

    figures = confusion.figures() | {"calibration_error": calibration.error}
    if flickers:
        figures |= {"flicker": float(np.mean(flickers)), "pixels_in_lasting_segments": float(np.mean(kept_ids))}
    print(confusion_tables(confusion), end="\n\n")
    print(table(("", *CLASS_NAMES), [("IoU", *confusion.iou)]), end="\n\n")
    print(table(("Figure", "Percent"), [(name.replace("_", " "), value) for name, value in figures.items()], 2))
