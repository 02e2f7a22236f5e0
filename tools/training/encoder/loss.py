"""What the decoder is trained to lower."""

import torch
from torch import Tensor

from skyground.models.classes import CLASS_COUNT
from skyground.tools.training.encoder.network import resize

CLASS_WEIGHTS = (1.0, 1.0, 1.0, 1.0, 2.0)  # a missed object costs a robot more than a false one


def label_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross entropy and soft IoU, over the pixels that have one of the five classes."""
    truth = labels[:, None] == torch.arange(CLASS_COUNT)[:, None, None]
    known = labels[:, None] < CLASS_COUNT
    log_posteriors = resize(logits.contiguous(), labels.shape[1:]).log_softmax(1)
    posteriors, pixels = log_posteriors.exp(), (0, 2, 3)
    areas, class_weights = truth.sum(pixels), torch.tensor(CLASS_WEIGHTS)
    entropy = -((log_posteriors * truth).sum(pixels) * class_weights).sum() / (areas * class_weights).sum().clamp(min=1)
    overlap = (posteriors * truth).sum(pixels)
    iou = (overlap + 1) / ((posteriors * known).sum(pixels) + areas - overlap + 1)
    loss: Tensor = entropy + 0.5 * (1 - iou.mean())
    return loss
