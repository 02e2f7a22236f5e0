"""Fits the `gain` and `bias` of SHIPPED_ENCODER's boxes, which turn a box's logit into the chance that it is right.

It uses the pictures that training holds out, with DETR's boxes as the truth.
"""

from pathlib import Path

import numpy as np
import typer

from skyground.configs.settings import Settings
from skyground.models.boxes import areas, decode, intersections, ious
from skyground.models.encoder import Encoder
from skyground.models.kinds import BOXED_KINDS
from skyground.models.labelsets.folders import labelled_pictures, split_held_out
from skyground.tools.training.encoder.fitting import has_bfloat16
from skyground.tools.training.encoder.hints import HINTS, Hint
from skyground.tools.training.encoder.targets import DOUBTFUL, SHIPPED_SETS, Example
from skyground.tools.training.encoder.teachers import Teachers
from skyground.tools.training.encoder.things import label_things


def judged(encoder, example):
    """The logit, kind and rightness of each box. One that lies on a doubtful target is left out."""
    found = decode(encoder.run(example.bgr, Settings().encoder.pixels)["boxes"][0], example.bgr.shape[1::-1])
    targets, kinds = example.boxes[:, :4], example.boxes[:, 4].copy()
    doubtful = intersections(found.boxes, targets[kinds == DOUBTFUL]).max(axis=1, initial=0) > areas(found.boxes) / 2
    for overlaps, kind, logit, unsure in zip(
        ious(found.boxes, targets), found.kinds, found.scores, doubtful, strict=True
    ):
        overlaps *= kinds == kind
        if right := overlaps.max(initial=0) >= 0.5:
            kinds[overlaps.argmax()] = np.nan  # a second box on it is wrong
        if right or not unsure:
            yield logit, kind, right


def main(folders: list[Path], cache: Path = Path("encoder-cache")) -> None:
    encoder, teachers, rows, true = Encoder(), Teachers(cache / "teachers", has_bfloat16()), [], []
    for folder in folders:
        for picture in split_held_out(labelled_pictures(folder))[1]:
            bgr, sets = picture.read_sets(SHIPPED_SETS)
            example, _ = label_things(
                teachers, Example(bgr, sets.astype(np.uint16)), HINTS.get(folder.name, Hint()), ""
            )
            rows += judged(encoder, example)
            true += example.boxes[:, 4].tolist()
    logits, kinds, right = np.array(sorted(rows, reverse=True), float).T
    terms, fitted = np.column_stack([logits, np.ones_like(logits)]), np.zeros(2)
    for _ in range(20):  # Newton's method
        chances = 1 / (1 + np.exp(-terms @ fitted))
        fitted += np.linalg.solve(terms.T * chances * (1 - chances) @ terms, terms.T @ (right - chances))
    print("gain {:.2f}, bias {:.2f}".format(*fitted), f"from {len(rows)} boxes")
    for kind, name in enumerate(BOXED_KINDS):
        hits = right[kinds == kind]
        precisions = hits * hits.cumsum() / np.arange(1, len(hits) + 1)
        print(f"{name}: AP {100 * precisions.sum() / max(true.count(kind), 1):.0f}, of {true.count(kind)}")


if __name__ == "__main__":
    typer.run(main)
