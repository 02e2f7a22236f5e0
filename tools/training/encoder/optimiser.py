"""Muon for the hidden convolutions, which it fits in far fewer steps, and AdamW for the rest."""

import torch
from torch import Tensor, nn

_DECAY = 0.05
_LEAST_HIDDEN = 16  # output channels; the heads' last layers have fewer


class Optimiser:
    def __init__(self, net: nn.Module) -> None:
        self._net = net
        self._hidden = [part for part in net.parameters() if part.ndim == 4 and min(part.shape[:2]) >= _LEAST_HIDDEN]
        self._matrices = [_as_matrix(part.detach()) for part in self._hidden]  # Muon takes nothing else
        rest = [part for part in net.parameters() if all(part is not other for other in self._hidden)]
        self.both = (
            torch.optim.Muon(self._matrices, weight_decay=_DECAY, adjust_lr_fn="match_rms_adamw", ns_steps=4),
            torch.optim.AdamW(rest, weight_decay=0, fused=True),
        )

    def lower(self, loss: Tensor, rate: float) -> None:
        self._net.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(self._net.parameters(), 2.0)
        for matrix, part in zip(self._matrices, self._hidden, strict=True):
            matrix.grad = None if part.grad is None else _as_matrix(part.grad)
        for optimiser, pace in zip(self.both, (1, 4), strict=True):
            optimiser.param_groups[0]["lr"] = rate * pace
            optimiser.step()


def _as_matrix(weights: Tensor) -> Tensor:
    """A view of channels-last weights, with a row for each output."""
    return weights.permute(0, 2, 3, 1).view(len(weights), -1)
