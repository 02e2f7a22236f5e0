"""What the box head is trained to lower. A cell's score learns the IoU of its box, so the best box scores highest."""

import torch
from torch import Tensor
from torch.nn import functional

from skyground.tools.training.encoder.network import PATCH
from skyground.tools.training.encoder.targets import DOUBTFUL

CELL = PATCH / 2  # pixels
PADDING = -2  # in place of the kind of a row that only fills a batch
_CELLS_A_BOX = 9
_MIDDLE, _MIDDLE_WEIGHT = 0.6, 2.0  # of a box's sides; and of all the cells there together, against one chosen cell


def box_loss(cells: Tensor, boxes: Tensor) -> Tensor:
    """From the head's Nx(K+4)xhxw, and NxMx5 true boxes. Cells are assigned as in TOOD (Feng and others, 2021)."""
    rows, columns = torch.meshgrid(*map(torch.arange, cells.shape[2:]), indexing="ij")
    centres = torch.stack([columns, rows], 2).flatten(0, 1) + 0.5
    flat = cells.flatten(2).transpose(1, 2)
    logits, reach = flat[..., :-4], flat[..., -4:].clamp(max=6).exp()
    said = torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], 2)
    true, kinds = boxes[..., :4] / CELL, boxes[..., 4].long()

    with torch.no_grad():  # NxMxC, for C cells
        starts, ends = true[..., None, :2], true[..., None, 2:]
        offsets = ((centres - (ends + starts) / 2).abs() / ((ends - starts) / 2).clamp(min=0.5)).amax(3)
        inside = offsets <= 1
        fits = _iou(said[:, None], true[:, :, None])[0] * (inside & (kinds >= 0)[..., None])
        scores = logits.sigmoid().transpose(1, 2).gather(1, kinds.clamp(min=0)[..., None].expand_as(fits))
        merit = scores.sqrt() * fits**4
        chosen = (merit >= merit.topk(min(_CELLS_A_BOX, merit.shape[2])).values[..., -1:]) & (fits > 0)
        owner = (fits * chosen).argmax(1, keepdim=True)
        merit *= chosen & (owner == torch.arange(true.shape[1])[:, None])
        quality = (merit / merit.amax(2, keepdim=True).clamp(min=1e-20) * fits.amax(2, keepdim=True)).amax(1)
        targets = functional.one_hot(kinds.gather(1, owner[:, 0]).clamp(min=0), logits.shape[2]) * quality[..., None]
        # Every cell in the middle of a large thing learns its whole box, or any that fires would give only a part.
        middle = (offsets < _MIDDLE) & (kinds >= 0)[..., None]
        shares, holder = (middle / middle.sum(2, keepdim=True).clamp(min=_CELLS_A_BOX)).max(1)  # the smallest box
        owner, weights = torch.where(quality > 0, owner[:, 0], holder), quality.maximum(_MIDDLE_WEIGHT * shares)
        counted = (quality > 0) | ~(inside & (kinds == DOUBTFUL)[..., None]).any(1)

    missed = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    astray = 1 - _iou(said, true.gather(1, owner[..., None].expand_as(said)))[1]
    # The floor keeps a batch with few things from shouting.
    return ((missed.sum(2) * counted).sum() * 0.5 + 2.5 * (astray * weights).sum()) / quality.sum().clamp(min=25)


def _iou(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Plain, and generalised."""
    a, b = first.unbind(-1), second.unbind(-1)
    across, down = ((a[end].minimum(b[end]) - a[end - 2].maximum(b[end - 2])).clamp(min=0) for end in (2, 3))
    wide, tall = (a[end].maximum(b[end]) - a[end - 2].minimum(b[end - 2]) for end in (2, 3))
    union = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - across * down + 1e-6
    return across * down / union, across * down / union - 1 + union / (wide * tall + 1e-6)
