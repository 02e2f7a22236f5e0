"""Model-labels the frames of clips with a teacher net, within hints about what each clip can hold."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files

import cv2
import numpy as np
import tomli
import torch
from torch import Tensor
from tqdm import tqdm

from skyground.arrays import U8
from skyground.models.classes import CLASS_COUNT, CLASS_NAMES, UNKNOWN
from skyground.tools.training.encoder.batches import Pool, size_for, to_rgb
from skyground.tools.training.encoder.network import resize

LEAST_CONFIDENCE = 0.6
HINTED_WEIGHT = 2  # a clip that needs hints shows what the stills lack

Teacher = Callable[[Tensor], Tensor]  # from a batch of RGB pictures to logits


@dataclass(frozen=True)
class Hint:
    classes: Sequence[str]  # the first takes the belief in every class that is not listed
    rows: Sequence[float] = (0, 1)  # shares of the height, from the top
    columns: Sequence[float] = (0, 1)


def shipped_hints() -> dict[str, list[Hint]]:
    """By the clip's file name, without its suffix."""
    tables = tomli.loads(files("skyground.configs").joinpath("clip-hints.toml").read_text(encoding="utf-8"))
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
def teacher_labels(teacher: Teacher, bgr: U8, token_counts: Sequence[int], hints: Sequence[Hint] = ()) -> U8:
    """Averages over scales and a mirror image. Pixels that stay in doubt are unknown."""
    height, width = bgr.shape[:2]
    posteriors = torch.zeros(CLASS_COUNT, height, width)
    for tokens in token_counts:
        size = size_for(tokens, width / height)
        sized = cv2.resize(bgr, size, interpolation=cv2.INTER_AREA if size[0] < width else cv2.INTER_LINEAR)
        rgb = to_rgb(torch.from_numpy(sized)[None])
        logits = teacher(torch.cat([rgb, rgb.flip(3)]))
        plain, mirrored = resize(logits, (height, width)).softmax(1)
        posteriors += (plain + mirrored.flip(2)) / (2 * len(token_counts))
    for hint in hints:
        apply_hint(posteriors, hint)
    confidence, labels = posteriors.max(0)
    return np.asarray(labels.where(confidence >= LEAST_CONFIDENCE, UNKNOWN).byte(), np.uint8)


def clip_pools(
    teacher: Teacher, clips: Mapping[str, Sequence[U8]], token_counts: Sequence[int], share: float
) -> list[Pool]:
    """Their weights sum to `share`, by the root of each clip's length: a long one shows more, but not in proportion."""
    hints, pools = shipped_hints(), []
    weights = {name: len(frames) ** 0.5 * (HINTED_WEIGHT if name in hints else 1) for name, frames in clips.items()}
    for name, frames in tqdm(clips.items(), "labelling clips", disable=None):
        examples = [(bgr, teacher_labels(teacher, bgr, token_counts, hints.get(name, ()))) for bgr in frames]
        pools.append(Pool(examples, share * weights[name] / sum(weights.values()), gives_cutouts=False))
    return pools
