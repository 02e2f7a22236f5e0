"""One net in training: its losses, its optimiser and the running average of its weights."""

import math
from copy import deepcopy
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from skyground.models.classes import CLASS_COUNT
from skyground.models.training.encoder.network import Network, resize

CLASS_WEIGHTS = (1.0, 1.0, 1.0, 1.0, 2.0)  # a missed object costs a robot more than a false one
DECODER_RATE = 1.5e-3
WARM_UP = 0.05  # of the steps
AVERAGED = 0.15  # the running average reaches back about this share of the steps


@dataclass(frozen=True)
class Schedule:
    steps: int
    pictures: int  # a step
    tokens: tuple[int, ...]  # each step draws one
    rate: float  # of the last block
    rate_decay: float  # a block, going down
    feature_weight: float = 0.0  # of the loss that pulls tokens toward the teacher's


def reduced_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda")


def label_loss(logits: Tensor, labels: Tensor, class_weights: Tensor) -> Tensor:
    """Cross entropy and soft IoU, over the pixels that have one of the five classes."""
    truth = labels[:, None] == torch.arange(CLASS_COUNT, device=labels.device)[:, None, None]
    known = labels[:, None] < CLASS_COUNT
    log_posteriors = resize(logits.float().contiguous(), labels.shape[1:]).log_softmax(1)
    posteriors, pixels = log_posteriors.exp(), (0, 2, 3)
    areas = truth.sum(pixels)
    entropy = -((log_posteriors * truth).sum(pixels) * class_weights).sum() / (areas * class_weights).sum().clamp(min=1)
    overlap = (posteriors * truth).sum(pixels)
    iou = (overlap + 1) / ((posteriors * known).sum(pixels) + areas - overlap + 1)
    loss: Tensor = entropy + 0.5 * (1 - iou.mean())
    return loss


def soft_loss(logits: Tensor, teacher_logits: Tensor, labels: Tensor) -> Tensor:
    """Follows the teacher's posteriors, except where the labels say that it is wrong."""
    labels = functional.interpolate(labels[:, None].float(), logits.shape[2:], mode="nearest-exact")[:, 0]
    trusted = (labels >= CLASS_COUNT) | (labels == teacher_logits.argmax(1))
    ours, theirs = ((each.float() / 2).log_softmax(1) for each in (logits, teacher_logits))
    return 2 * (functional.kl_div(ours, theirs, reduction="none", log_target=True).sum(1) * trusted).mean()


def feature_loss(tokens: Tensor, teacher_tokens: Tensor) -> Tensor:
    """Keeps what the teacher knows beyond the five classes, which is what carries over to new places."""
    centred = teacher_tokens - teacher_tokens.mean((0, 2, 3), keepdim=True)
    return 1 - functional.cosine_similarity(tokens.float(), centred).mean()


class Learner:
    def __init__(self, network: Network, schedule: Schedule, teacher_width: int | None = None) -> None:
        self.average = deepcopy(network).eval().requires_grad_(False)
        self._network, self._schedule, self._steps_taken = network.train().requires_grad_(True), schedule, 0
        self._device = network.positions.device
        self._class_weights = torch.tensor(CLASS_WEIGHTS, device=self._device)
        self._to_teacher = nn.Conv2d(network.width, teacher_width or 1, 1).to(self._device)
        embedding = [network.positions, network.summary, *network.patches.parameters()]
        levels = [embedding, *(list(block.parameters()) for block in network.blocks)]
        groups = [
            {"params": level, "lr": schedule.rate * schedule.rate_decay**height, "weight_decay": 0.0}
            for height, level in enumerate(reversed(levels))
        ]
        groups.append({"params": [*network.decoder.parameters(), *self._to_teacher.parameters()], "lr": DECODER_RATE})
        self._optimiser = torch.optim.AdamW(groups, weight_decay=0.05, fused=True)
        self._rates = torch.optim.lr_scheduler.LambdaLR(self._optimiser, self._rate_share)
        self._parameters = list(network.parameters())
        self._averaged, self._current = (
            [value for value in net.state_dict().values() if value.is_floating_point()]
            for net in (self.average, network)
        )

    def step(self, rgb: Tensor, labels: Tensor, taught: tuple[Tensor, Tensor] | None = None) -> None:
        """`taught` is the teacher's logits and tokens for the same pictures."""
        with reduced_precision(self._device):
            logits, tokens = self._network(rgb)
            loss = label_loss(logits, labels, self._class_weights)
            if taught:
                loss = loss + soft_loss(logits, taught[0], labels)
                loss = loss + self._schedule.feature_weight * feature_loss(self._to_teacher(tokens), taught[1])
        self._optimiser.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(self._parameters, 2.0)
        self._optimiser.step()
        self._rates.step()
        self._steps_taken += 1
        torch._foreach_lerp_(self._averaged, self._current, 1 / max(1, AVERAGED * self._steps_taken))

    def _rate_share(self, step: int) -> float:
        done = (step + 1) / self._schedule.steps
        return min(done / WARM_UP, 0.51 + 0.49 * math.cos(math.pi * done))
