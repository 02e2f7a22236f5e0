"""Model-labels a picture's kinds with a teacher net, within what its labels allow."""

from collections.abc import Callable

import cv2
import numpy as np
import torch
from torch import Tensor

from skyground.arrays import U16
from skyground.models.kinds import ALWAYS_BOXED, BOXED_KINDS, SHIPPED_KINDS
from skyground.models.scaling import resize
from skyground.tools.training.encoder.batches import size_for
from skyground.tools.training.encoder.loss import BACKGROUND, CLASS_OF_KIND, within
from skyground.tools.training.encoder.network import PATCH
from skyground.tools.training.encoder.targets import ANY, SETS_BY_LABEL, Example, kind_set, narrowed

LEAST_CONFIDENCE = 0.7
_OBJECTS = [list(SHIPPED_KINDS).index(name) for name in BOXED_KINDS]
_THIN = [list(SHIPPED_KINDS).index(name) for name in ("fence", "pole")]

Teacher = Callable[[Tensor], Tensor]  # from NxHxWx3 bytes to logits


def label_kinds(teacher: Teacher, example: Example, most_tokens: int) -> U16:
    """Where the kind stays in doubt, a pixel's set is narrowed to a class, or else left."""
    bgr, sets, _ = example
    size = size_for(min(most_tokens, 1.2 * sets.size / PATCH**2), bgr.shape[1] / len(bgr))
    coarse = teacher(torch.from_numpy(resize(bgr, size))[None])[0].float().permute(1, 2, 0).numpy()
    logits = torch.from_numpy(cv2.resize(coarse, sets.shape[::-1]))
    allowed = torch.from_numpy(sets.astype(np.int16))
    # What the detector missed may not be a person or a vehicle, but it must not become ground for that.
    unboxed = allowed & kind_set(ALWAYS_BOXED) == 0
    logits[..., _OBJECTS[-1]] = torch.where(unboxed, logits[..., _OBJECTS].logsumexp(2), logits[..., _OBJECTS[-1]])
    # Some sets allow these beside every label, so they would win wherever the teacher and the label disagree.
    overlooked, unaided = (sets & BACKGROUND != 0) & (sets & kind_set(["sky"]) == 0), logits.softmax(2).numpy()
    logits[..., _THIN] -= 1e3 * torch.from_numpy(overlooked[..., None] & (unaided[..., _THIN] < 1 - LEAST_CONFIDENCE))
    kinds = within(logits, allowed[..., None], long_odds=False).softmax(2)
    (kind_chance, kind), (class_chance, label) = kinds.max(2), (kinds @ CLASS_OF_KIND).max(2)
    said = np.where(class_chance.numpy() >= LEAST_CONFIDENCE, SETS_BY_LABEL[label.numpy()], ANY)
    said = np.where(kind_chance.numpy() >= LEAST_CONFIDENCE, 1 << kind.numpy(), said)
    said[overlooked & np.isin(kind, _THIN) & (unaided[..., _THIN].max(axis=2) < LEAST_CONFIDENCE)] = ANY
    return narrowed(sets, said.astype(np.uint16))
