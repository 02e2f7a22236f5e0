"""Model-labels the frames of clips with a teacher net, within hints about what each clip can hold."""

from collections.abc import Callable, Mapping, Sequence

import cv2
import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from skyground.arrays import U8, U16
from skyground.models.kinds import SHIPPED_KINDS
from skyground.tools.training.encoder.batches import Pool, size_for, to_rgb
from skyground.tools.training.encoder.hints import HINTS, ClipHint
from skyground.tools.training.encoder.loss import CLASS_OF_KIND
from skyground.tools.training.encoder.targets import ANY, SETS_BY_LABEL

LEAST_CONFIDENCE = 0.7
HINTED_WEIGHT = 1.5  # a clip that needs hints shows what the stills lack

Teacher = Callable[[Tensor], Tensor]  # from a batch of RGB pictures to logits


def apply_hint(posteriors: Tensor, hint: ClipHint) -> None:
    """Changes `posteriors` (KxHxW) in place."""
    top, bottom = (round(share * posteriors.shape[1]) for share in hint.rows)
    left, right = (round(share * posteriors.shape[2]) for share in hint.columns)
    box = posteriors[:, top:bottom, left:right]
    barred = [index for index, name in enumerate(SHIPPED_KINDS) if name not in hint.kinds]
    box[list(SHIPPED_KINDS).index(hint.kinds[0])] += box[barred].sum(0)
    box[barred] = 0


@torch.no_grad()
def pseudo_label(teacher: Teacher, bgr: U8, tokens: int, hints: Sequence[ClipHint] = ()) -> U16:
    """Averaged with its mirror image. Where the kind stays in doubt the set is the class's, or else every kind."""
    size = size_for(tokens, bgr.shape[1] / len(bgr))
    sized = cv2.resize(bgr, size, interpolation=cv2.INTER_AREA if size[0] < bgr.shape[1] else cv2.INTER_LINEAR)
    rgb = to_rgb(torch.from_numpy(sized)[None])
    plain, mirrored = teacher(torch.cat([rgb, rgb.flip(3)])).float().softmax(1)
    posteriors = (plain + mirrored.flip(2)) / 2
    for hint in hints:
        apply_hint(posteriors, hint)
    kinds, classes = posteriors.numpy(), torch.einsum("khw,kc->chw", posteriors, CLASS_OF_KIND).numpy()
    sets = np.where(classes.max(0) >= LEAST_CONFIDENCE, SETS_BY_LABEL[classes.argmax(0)], ANY)
    sets = np.where(kinds.max(0) >= LEAST_CONFIDENCE, 1 << kinds.argmax(0), sets).astype(np.uint16)
    return np.asarray(cv2.resize(sets, bgr.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT))


def clip_pools(teacher: Teacher, clips: Mapping[str, Sequence[U8]], tokens: int, share: float) -> list[Pool]:
    """Their weights sum to `share`, by the root of each clip's length: a long one shows more, but not in proportion."""
    hints, pools = HINTS.clips, []
    weights = {name: len(frames) ** 0.5 * (HINTED_WEIGHT if name in hints else 1) for name, frames in clips.items()}
    for name, frames in tqdm(clips.items(), "labelling clips", disable=None):
        pictures = [(bgr, pseudo_label(teacher, bgr, tokens, hints.get(name, ()))) for bgr in frames]
        pools.append(Pool(pictures, share * weights[name] / sum(weights.values()), gives_cutouts=False))
    return pools
