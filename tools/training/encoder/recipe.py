"""The whole recipe: teachers model-label the pictures, and the shipped heads learn from them."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from tqdm import tqdm

from skyground.tools.training.encoder import drawn
from skyground.tools.training.encoder.batches import Pool, repeat_factor_pool
from skyground.tools.training.encoder.fitting import Fitting, Plan, SurfaceFitting, has_bfloat16, save
from skyground.tools.training.encoder.hints import HINTS, Hint
from skyground.tools.training.encoder.pasting import Cutout, by_group, grass_patches
from skyground.tools.training.encoder.pseudo_labels import label_kinds
from skyground.tools.training.encoder.targets import ANY, Example, kind_set
from skyground.tools.training.encoder.teachers import Teachers
from skyground.tools.training.encoder.things import label_things

LABELLING_TOKENS = 720
UNLABELLED_WEIGHT = 0.25  # of a source that has no hint for it; a labelled one has 1
DRAWN_CUTOUTS = 1500  # obstacles, and as many marks

Sources = Mapping[str, Mapping[str, Example]]  # by the name of a folder or clip, then by the picture's


class Recipe(NamedTuple):
    """The defaults made the shipped weights."""

    teacher: Plan = Plan("facebook/dinov2-base", depth=12, batches=300, steps=1500, box_weight=0)
    student: Plan = Plan(
        "facebook/dinov2-small", depth=10, batches=3000, steps=13500, box_weight=0.7, smudged_share=0.04
    )

    @property
    def surface(self) -> Plan:
        batches, steps = self.student.batches // 5 + 1, self.student.steps // 5 + 1
        return replace(self.student, batches=batches, steps=steps, smudged_share=0, resurfaced_share=0.6)


class Source(NamedTuple):
    name: str
    examples: Sequence[Example]
    hint: Hint
    labelled: bool  # by its authors

    @property
    def pool(self) -> Pool:
        weight = self.hint.weight or (1 if self.labelled else UNLABELLED_WEIGHT)
        return repeat_factor_pool(self.examples, weight * len(self.examples) ** 0.5)


def train_encoder(recipe: Recipe, given: Sources, cache: Path, out: Path) -> None:
    """A run that was stopped goes on from what it left in `cache`."""
    cv2.setNumThreads(0)
    sources, cutouts = model_label(recipe.teacher, given, cache)
    student = Fitting(recipe.student, [source.pool for source in sources], cutouts, cache / "student")
    student.run()
    surface = SurfaceFitting(recipe.surface, paved(given), {}, cache / "surface")
    surface.run_after(student)
    surface.export(draft := cache / "encoder")  # so that a stop leaves no half of one in `out`
    student.save_anchors(draft / "anchors.npz")
    shutil.copytree(draft, out, dirs_exist_ok=True)


def model_label(plan: Plan, given: Sources, cache: Path) -> tuple[list[Source], dict[str, list[Cutout]]]:
    """With the things that the teachers find, and the kinds of a teacher that is fitted by `plan`."""
    sources, cutouts = with_things(given, Teachers(cache / "teachers", has_bfloat16()))
    labelled = [source.pool for source in sources if source.labelled or source.hint.weight]
    teacher = Fitting(plan, labelled, cutouts, cache / "teacher")
    teacher.run()
    return [with_kinds(source, teacher, cache) for source in tqdm(sources, "labelling kinds", disable=None)], cutouts


def paved(given: Sources) -> list[Pool]:
    """The sources whose authors told pavement from road, or else all."""
    sources = [Source(name, list(each.values()), HINTS.get(name, Hint()), True) for name, each in given.items()]
    pavement = kind_set(["pavement"])
    told = [each for each in sources if any(pavement in example.sets for example in each.examples)]
    return [source.pool for source in told or sources]


def with_things(given: Sources, teachers: Teachers) -> tuple[list[Source], dict[str, list[Cutout]]]:
    sources, cutouts, rng = [], [], np.random.default_rng(0)
    for name, examples in tqdm(given.items(), "labelling things", disable=None):
        hint = HINTS.get(name, Hint())
        found = [label_things(teachers, example, hint, stem) for stem, example in examples.items()]
        labelled = any((example.sets != ANY).any() for example in examples.values())
        sources.append(Source(name, [example for example, _ in found], hint, labelled))
        cutouts += [cutout for _, each in found for cutout in each]
    textures = [example.bgr for source in sources for example in source.examples]
    for draw in (drawn.obstacle, drawn.mark) * DRAWN_CUTOUTS:
        cutouts.append(draw(textures[rng.integers(len(textures))], rng))
    cutouts += [patch for source in sources for example in source.examples for patch in grass_patches(example, rng)]
    return sources, by_group(cutouts)


def with_kinds(source: Source, teacher: Fitting, cache: Path) -> Source:
    if source.labelled and not source.hint.overlooked:
        return source
    if not (path := cache / f"kinds-{source.name}.pt").exists():
        save([torch.from_numpy(label_kinds(teacher.logits, each, LABELLING_TOKENS)) for each in source.examples], path)
    pairs = zip(source.examples, torch.load(path), strict=True)
    return source._replace(examples=[example._replace(sets=sets.numpy()) for example, sets in pairs])
