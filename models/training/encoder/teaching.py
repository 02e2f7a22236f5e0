"""Model-labels the frames of clips with a teacher net, within hints about what each clip can hold."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files

import cv2
import numpy as np
import torch
from torch import Tensor

from skyground.arrays import U8
from skyground.models.classes import CLASS_COUNT, CLASS_NAMES, UNKNOWN
from skyground.models.training.encoder.batches import size_for, to_rgb
from skyground.models.training.encoder.learner import reduced_precision
from skyground.models.training.encoder.network import Network, resize

LEAST_CONFIDENCE = 0.6


@dataclass(frozen=True)
class Hint:
    classes: Sequence[str]  # the first takes the belief in every class that is not listed
    rows: Sequence[float] = (0, 1)  # shares of the height, from the top
    columns: Sequence[float] = (0, 1)


def shipped_hints() -> dict[str, list[Hint]]:
    """By the clip's file name, without its suffix."""
    tables = tomllib.loads(files("skyground.configs").joinpath("clip-hints.toml").read_text(encoding="utf-8"))
    return {clip: [Hint(**hint) for hint in hints] for clip, hints in tables.items()}


def apply_hint(posteriors: Tensor, hint: Hint) -> None:
    """Changes `posteriors` (5xHxW) in place."""
    top, bottom = (round(share * posteriors.shape[1]) for share in hint.rows)
    left, right = (round(share * posteriors.shape[2]) for share in hint.columns)
    box = posteriors[:, top:bottom, left:right]
    barred = [index for index, name in enumerate(CLASS_NAMES) if name not in hint.classes]
    box[CLASS_NAMES.index(hint.classes[0])] += box[barred].sum(0)
    box[barred] = 0


@torch.no_grad()
def teacher_labels(teacher: Network, bgr: U8, token_counts: Sequence[int], hints: Sequence[Hint] = ()) -> U8:
    """Averages over scales and a mirror image. Pixels that stay in doubt are unknown."""
    height, width = bgr.shape[:2]
    device = teacher.positions.device
    posteriors = torch.zeros(CLASS_COUNT, height, width, device=device)
    for tokens in token_counts:
        size = size_for(tokens, width / height)
        sized = cv2.resize(bgr, size, interpolation=cv2.INTER_AREA if size[0] < width else cv2.INTER_LINEAR)
        rgb = to_rgb(torch.from_numpy(sized)[None].to(device))
        with reduced_precision(device):
            logits, _ = teacher(torch.cat([rgb, rgb.flip(3)]))
        plain, mirrored = resize(logits.float(), (height, width)).softmax(1)
        posteriors += (plain + mirrored.flip(2)) / (2 * len(token_counts))
    for hint in hints:
        apply_hint(posteriors, hint)
    confidence, labels = posteriors.max(0)
    return np.asarray(labels.where(confidence >= LEAST_CONFIDENCE, UNKNOWN).byte().cpu(), np.uint8)
