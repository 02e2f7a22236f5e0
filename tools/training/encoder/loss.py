"""What the kinds head and the surface head are trained to lower."""

import torch
from torch import Tensor
from torch.nn import functional

from skyground.models.classes import CLASS_COUNT
from skyground.models.kinds import SHIPPED_KINDS
from skyground.tools.training.encoder.targets import ANY, kind_set

# A missed person costs a robot more than a false one, and rare kinds would otherwise be given up.
# Set by hand, for the kinds that the heads most often missed.
_WEIGHTS = {"person": 2.5, "vehicle": 1.5, "other": 2.5, "pole": 1.8, "fence": 1.5}
_WEIGHTS |= {"pavement": 2.3, "water": 3, "grass": 1.5, "vegetation": 1.4}
_SMALL_THING_WEIGHT = 3  # more, on and beside a small obstacle or a limb; on it alone would teach a halo
_POINTS = 24_000  # of a batch; neighbouring pixels teach the same, and all of them would cost more than the net

_BITS = 1 << torch.arange(len(SHIPPED_KINDS), dtype=torch.int16)
_KIND_WEIGHTS = torch.tensor([_WEIGHTS.get(name, 1.0) for name in SHIPPED_KINDS])
# Beside a background kind, these are allowed only at long odds. Else they would be the safe answer everywhere.
BACKGROUND = kind_set(["road", "pavement", "trail", "grass", "building", "vegetation"])
_LOG_ODDS = torch.tensor([0.4 if name in ("fence", "pole", "person", "other") else 1.0 for name in SHIPPED_KINDS]).log()
CLASS_OF_KIND = functional.one_hot(torch.tensor(list(SHIPPED_KINDS.values())), CLASS_COUNT).float()  # Kx5


def within(scores: Tensor, sets: Tensor, long_odds: bool) -> Tensor:
    """Log scores, with kinds last, for only the kinds that each set allows."""
    return scores.masked_fill(sets & _BITS == 0, -1e4) + long_odds * (sets & BACKGROUND != 0) * _LOG_ODDS


def set_loss(logits: Tensor, sets: Tensor) -> Tensor:
    """Minus the log of the summed posterior of the allowed kinds, and the soft IoU of kinds and of classes."""
    small = _near_small_things(sets).flatten()
    points = torch.randint(sets.numel(), (min(_POINTS, sets.numel()),))
    points = points[sets.flatten()[points] != ANY]
    scores = logits.permute(0, 2, 3, 1).reshape(sets.numel(), -1).index_select(0, points).float().log_softmax(1)
    chosen = sets.flatten()[points, None]
    allowed = within(scores, chosen, long_odds=True)
    posteriors, truth = scores.exp(), allowed.detach().softmax(1)  # within a set, the net's own choice stands
    weights = truth @ _KIND_WEIGHTS * (1 + _SMALL_THING_WEIGHT * small[points])
    entropy = -(weights * allowed.logsumexp(1)).sum() / weights.sum().clamp(min=1)
    # A kind that is one of several allowed counts for nothing, or a rare one would gain IoU by claiming them all.
    settled = (chosen & _BITS == 0) | (chosen == _BITS)
    by_kind = _iou_loss(posteriors * settled, truth * settled)
    return entropy + 0.5 * by_kind + 0.5 * _iou_loss(posteriors @ CLASS_OF_KIND, truth @ CLASS_OF_KIND)


def surface_loss(odds: Tensor, sets: Tensor) -> Tensor:
    """Of the Nx1xHxW log odds of pavement against road, where the label is just one of the two."""
    pavement = sets == kind_set(["pavement"])
    known = pavement | (sets == kind_set(["road"]))
    missed = functional.binary_cross_entropy_with_logits(
        odds[:, 0][known], pavement[known].float(), reduction="sum", pos_weight=torch.tensor(_WEIGHTS["pavement"])
    )
    return missed / sets.numel()


def _near_small_things(sets: Tensor) -> Tensor:
    """0..1, in the shape of `sets`."""
    things = ((sets == kind_set(["other"])) | (sets == kind_set(["person"]))).float()[:, None]
    crowding = functional.interpolate(functional.avg_pool2d(things, 16, ceil_mode=True), sets.shape[1:])
    near = functional.interpolate(functional.max_pool2d(things, 4, ceil_mode=True), sets.shape[1:])
    return ((things + near) / 2 * (1 - 2 * crowding).clamp(min=0))[:, 0]


def _iou_loss(posteriors: Tensor, truth: Tensor) -> Tensor:
    """Over the columns that the batch holds."""
    overlap, areas = (posteriors * truth).sum(0), truth.sum(0)
    present = areas / (areas + 10)
    return (present * (1 - overlap / (posteriors.sum(0) + areas - overlap + 1))).sum() / present.sum().clamp(min=1)
