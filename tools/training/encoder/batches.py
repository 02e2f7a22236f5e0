"""Seeded batches of augmented views. Every batch has one shape, and the shapes vary."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from skyground.models.boxes import areas, window
from skyground.models.training.augment import random_conditions
from skyground.models.training.viewpoints import random_view
from skyground.tools.training.encoder.box_loss import PADDING
from skyground.tools.training.encoder.network import PATCH
from skyground.tools.training.encoder.pasting import Cutout, paste, resurface, smudge, verge
from skyground.tools.training.encoder.targets import ANY, DOUBTFUL, Example, labels_of

ASPECTS = (0.6, 1.0, 4 / 3, 4 / 3, 4 / 3, 16 / 9, 16 / 9, 16 / 9, 2.4, 3.3)
MOST_TOKENS = 4800  # in a batch
PASTED_SHARE, VERGE_SHARE = 0.45, 0.25  # of views
RARE_SHARE = 0.4  # of a source's pictures; a label in fewer is rare
SMALLEST_BOX = 7  # pixels on its longer side; a smaller one is doubtful
LEAST_CONTRAST = 4  # grey levels; the dark hides a thing with less, and to reward finding it would teach guessing


def size_for(tokens: float, aspect: float) -> tuple[int, int]:
    """The (width, height) of about that many tokens."""
    rows = max(1, round((tokens / aspect) ** 0.5))
    return PATCH * max(1, round(tokens / rows)), PATCH * rows


def to_rgb(bgr: Tensor) -> Tensor:
    """From NxHxWx3 bytes to the net's input."""
    return bgr.flip(3).permute(0, 3, 1, 2) / 255


Pool = list[tuple[Example, float]]  # examples, each with how often it is drawn relative to all others


def repeat_factor_pool(examples: Sequence[Example], weight: float) -> Pool:
    """Of one source. A picture with a label that is rare there is drawn more often, as in LVIS's sampling."""
    shares = [np.bincount(each.sets.ravel(), minlength=ANY + 1)[:ANY] / each.sets.size for each in examples]
    present = np.greater(shares, 0.005)
    repeats = (RARE_SHARE * present / present.mean(0).clip(min=0.02)).max(1).clip(min=1) ** 0.65
    return list(zip(examples, weight * repeats / repeats.sum(), strict=True))


class Batches(NamedTuple):
    """A batch depends on its number alone."""

    pools: Sequence[Pool]
    cutouts: Mapping[str, Sequence[Cutout]]
    pictures: int
    tokens: Sequence[int]
    smudged_share: float = 0  # of views
    resurfaced_share: float = 0

    def make(self, number: int) -> tuple[Tensor, Tensor, Tensor]:
        """NxHxWx3 BGR, NxHxW sets of kinds, and NxMx5 boxes."""
        rng = np.random.default_rng([0, number])
        size = size_for(tokens := rng.choice(self.tokens), rng.choice(ASPECTS))
        count = min(self.pictures, MOST_TOKENS // tokens)
        pictures, sets, boxes = zip(*(self._view(size, rng) for _ in range(count)), strict=True)
        rows = [torch.from_numpy(np.vstack([each, np.full((1, 5), PADDING)], dtype=np.float32)) for each in boxes]
        padded = pad_sequence(rows, batch_first=True, padding_value=PADDING)
        return torch.from_numpy(np.stack(pictures)), torch.from_numpy(np.stack(sets).astype(np.int16)), padded

    def _view(self, size: tuple[int, int], rng: np.random.Generator) -> Example:
        examples, weights = zip(*chain(*self.pools), strict=True)
        bgr, sets, boxes = examples[rng.choice(len(weights), p=weights / np.sum(weights))]
        view = random_view(labels_of(sets), rng, size)
        whole = view.of_boxes(boxes, sets.shape).reshape(-1, 4)
        seen = whole.clip(0, size * 2)
        plain = (areas(seen) > 0.2 * areas(whole)) & ((seen[:, 2:] - seen[:, :2]).max(axis=1) >= SMALLEST_BOX)
        boxes = np.column_stack([seen, np.where(plain, np.tile(boxes[:, 4], 9), DOUBTFUL)])[areas(seen) > 0]
        example = Example(view.of_picture(bgr), view.of_labels(sets), boxes.astype(np.float32))
        if "grass" in self.cutouts and rng.random() < VERGE_SHARE:
            verge(example, self.cutouts["grass"], rng)
        if self.resurfaced_share and rng.random() < self.resurfaced_share:
            resurface(example, rng)
        if self.cutouts and rng.random() < PASTED_SHARE:
            example = paste(example, self.cutouts, rng)
        if self.smudged_share and rng.random() < self.smudged_share:
            smudge(example, rng)
        bgr = random_conditions(example.bgr, labels_of(example.sets), rng)
        for box in example.boxes:
            if not bgr[window(box)].size or bgr[window(box)][..., 1].std() < LEAST_CONTRAST:
                box[4] = DOUBTFUL
        return example._replace(bgr=bgr)
