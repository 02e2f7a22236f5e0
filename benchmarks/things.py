"""How well a mover keeps one id, on sequences whose labels are 0 for the background and 1 for the mover."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np
import typer

from skyground import Labeler
from skyground.arrays import U8
from skyground.models.boxes import ious
from skyground.models.labelsets.folders import labelled_pictures
from skyground.stream.geometry.thing import Thing
from skyground.tools.evaluation.tables import table

LEAST_IOU = 0.3


def one_id(frames: Iterable[tuple[Sequence[Thing], U8]]) -> tuple[float, float, int]:
    """Percentages of the frames that show the mover: where it has its usual id, and any id. Then how many it had.

    The mover's thing is the one whose box overlaps its own most, by at least LEAST_IOU.
    """
    ids: Counter[int] = Counter()
    shown = 0
    for things, mask in frames:
        x, y, width, height = cv2.boundingRect(mask)
        box = np.array([(x, y, x + width, y + height)])
        shown += width > 0
        iou, best = max(((ious(np.array([thing.box]), box).item(), thing.id) for thing in things), default=(0, 0))
        if iou >= LEAST_IOU:
            ids[best] += 1
    return 100 * max(ids.values(), default=0) / shown, 100 * ids.total() / shown, len(ids)


def main(folder: Path, preset: str = "default", fps: float = 24) -> None:
    """FOLDER holds a labelled folder for each sequence."""
    rows = []
    for sequence in sorted(filter(Path.is_dir, folder.iterdir())):
        labeler, pairs = Labeler(preset), enumerate(picture.read() for picture in labelled_pictures(sequence))
        frames = ((labeler.update(bgr, round(index * 1e9 / fps)).things, mask) for index, (bgr, mask) in pairs)
        rows.append((sequence.name, *one_id(frames)))
    print(
        table(("Sequence", "One id", "Any id", "Ids"), [*rows, ("mean", *np.mean([row[1:] for row in rows], axis=0))])
    )


if __name__ == "__main__":
    typer.run(main)
