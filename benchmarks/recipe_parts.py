"""Leaves each part out of a short run of the encoder's recipe, and scores the heads on held-out training pictures."""

import json
import shutil
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
import torch
import typer
from tabulate import tabulate

from skyground.models.classes import GROUND, OBJECT
from skyground.models.kinds import SHIPPED_KINDS
from skyground.models.labelsets.folders import labelled_pictures, split_held_out
from skyground.tools.commands.train_encoder import read_sources
from skyground.tools.training.encoder import batches, fitting, loss, recipe
from skyground.tools.training.encoder.targets import ANY, SHIPPED_SETS, Example, labels_of
from skyground.tools.training.encoder.teachers import Teachers

LENGTH, TOKENS, ALTERED_BATCHES = 0.1, 480, 40
KINDS, CLASSES = len(SHIPPED_KINDS), np.array(list(SHIPPED_KINDS.values()))
SEED = torch.manual_seed
RUNS = {
    "The whole recipe": nullcontext(),
    "The same, with another seed": patch.object(torch, "manual_seed", lambda seed: SEED(seed + 10**6)),
    "No pasted things": patch.object(batches, "PASTED_SHARE", 0),
    "No verges": patch.object(batches, "VERGE_SHARE", 0),
    "No light or weather": patch.object(batches, "random_conditions", lambda bgr, *_: bgr),
    "No repeats of rare labels": patch.object(batches, "RARE_SHARE", 0),
    "No unlabelled pictures or clips": nullcontext(),
    "No weights for kinds": patch.object(loss, "_KIND_WEIGHTS", torch.ones(KINDS)),
    "No weight for small things": patch.object(loss, "_SMALL_THING_WEIGHT", 0),
    "No soft IoU": patch.object(loss, "_iou_loss", lambda *_: 0),
    "No dropout": patch.object(fitting, "TOKEN_DROPOUT", 0),
}


def held_out(folder):
    read = {each.image_path.stem: each.read_sets(SHIPPED_SETS) for each in split_held_out(labelled_pictures(folder))[1]}
    return {stem: Example(bgr, sets.astype(np.uint16)) for stem, (bgr, sets) in read.items()}


def plain(examples):
    for bgr, sets, _ in examples:
        size = batches.size_for(TOKENS, bgr.shape[1] / len(bgr))
        yield torch.from_numpy(cv2.resize(bgr, size, interpolation=cv2.INTER_AREA))[None], sets[None]


def score(heads, views):
    """The kinds' mIoU, where any kind that a label allows is right; and the percentage of objects called ground."""
    counts, objects = np.zeros((KINDS, KINDS)), np.zeros(2)
    for pictures, labels in views:
        for logits, sets in zip(heads.logits(pictures).float(), np.asarray(labels, np.uint16), strict=True):
            said = cv2.resize(logits.permute(1, 2, 0).numpy(), sets.shape[::-1]).argmax(2)
            objects += np.bincount(CLASSES[said[labels_of(sets) == OBJECT]] == GROUND, minlength=2)
            said, sets = said[sets != ANY], sets[sets != ANY].astype(int)
            truth = np.where(sets >> said & 1, said, np.log2(sets & -sets).astype(int))
            counts += np.bincount(truth * KINDS + said, minlength=KINDS**2).reshape(KINDS, KINDS)
    iou = counts.diagonal() / (counts.sum(0) + counts.sum(1) - counts.diagonal()).clip(min=1)
    return 100 * iou[counts.sum(1) > 0.002 * counts.sum()].mean(), 100 * objects[1] / max(objects.sum(), 1)


def prepare(data, cache):
    """The model-labelled sources and their cut-outs, and the held-out views by their name."""
    folders, teachers = sorted((data / "stills/train").iterdir()), Teachers(cache / "teachers", fitting.has_bfloat16())
    given = read_sources(folders, sorted((data / "pictures").glob("*/")), data / "clips/train")
    sources, cutouts = recipe.model_label(recipe.Recipe().teacher, dict(sorted(given)), cache)
    unseen = {folder.name: held_out(folder) for folder in folders}
    others, other_cutouts = recipe.with_things(unseen, teachers)
    altered = batches.Batches([source.pool for source in others], other_cutouts, 8, (TOKENS,))
    views = {
        "all": [view for source in others for view in plain(source.examples)],
        "altered": [altered.make(number)[:2] for number in range(ALTERED_BATCHES)],
    }
    return sources, cutouts, views


def run(name, sources, cutouts, views, cache):
    plan, folder = replace(recipe.Recipe().student.lengthened(LENGTH), tokens=(260, 330, 400, 480)), cache / name
    with RUNS[name]:
        pools = [source.pool for source in sources if source.labelled or "unlabelled" not in name]
        (heads := fitting.Fitting(plan, pools, cutouts, folder)).run()
    shutil.rmtree(folder)
    return {name: score(heads, each) for name, each in views.items()}


def main(data: Path, cache: Path) -> None:
    """CACHE keeps the teachers' labels and each run's figures, so that it can go on after a stop."""
    cv2.setNumThreads(0)
    prepared, rows = prepare(data, cache), []
    for name in RUNS:
        if not (path := cache / f"{name}.json").exists():
            path.write_text(json.dumps(run(name, *prepared, cache)))
        figures = json.loads(path.read_text())
        rows.append([name, *("{:.1f}, {:.1f}".format(*figures[views]) for views in ("all", "altered"))])
    print(tabulate(rows, ["Run", "As they are", "Altered"], "github"))


if __name__ == "__main__":
    typer.run(main)
