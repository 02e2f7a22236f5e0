"""Fits one net's heads. Its backbone stays as DINOv2 left it, so each view is encoded once and used many times."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from skyground.errors import ModelError
from skyground.models.encoder import Encoder, EncoderSpec
from skyground.tools.training.encoder.batches import Batches, Pool, to_rgb
from skyground.tools.training.encoder.box_loss import box_loss
from skyground.tools.training.encoder.export import STAGES, export
from skyground.tools.training.encoder.loss import set_loss, surface_loss
from skyground.tools.training.encoder.network import LOGIT_SCALE, PATCH, Network, from_dinov2
from skyground.tools.training.encoder.optimiser import Optimiser
from skyground.tools.training.encoder.pasting import Cutout

TOKEN_DROPOUT = 0.1  # of channels; the heads then cannot lean on a few that suit only the training cameras
LEARNING_RATE = 4e-3
CHECKPOINT_STEPS = 250
ANCHORS_A_KIND = 280


@dataclass(frozen=True)
class Plan:
    backbone: str  # a Hugging Face name, or a folder that holds model.safetensors
    depth: int
    batches: int
    steps: int
    box_weight: float
    smudged_share: float = 0
    resurfaced_share: float = 0
    tokens: tuple[int, ...] = (260, 290, 330, 400, 480, 480, 520, 800, 1200)  # as the presets' passes have
    pictures: int = 8  # a batch
    position_grid: int = 19
    decoder_width: int = 32

    def untrained_network(self) -> Network:
        local = Path(self.backbone, "model.safetensors")
        try:
            weights = load_file(local if local.parent.is_dir() else hf_hub_download(self.backbone, local.name))
            return from_dinov2(weights, self.depth, self.position_grid, self.decoder_width)
        except KeyError as error:
            raise ModelError(f"{self.backbone} is not a DINOv2 model of {self.depth} blocks or more") from error
        except (OSError, ValueError, SafetensorError) as error:
            raise ModelError(f"cannot load {self.backbone}: {str(error).splitlines()[0]}") from error

    def lengthened(self, factor: float) -> "Plan":
        return replace(self, batches=max(1, round(self.batches * factor)), steps=max(1, round(self.steps * factor)))


def has_bfloat16() -> bool:
    """Sixteen bits are twice as fast on a CPU that has them, and far slower on one that has not."""
    return torch.cpu._is_avx512_bf16_supported()  # every CPU with AMX has this too


class Fitting:
    """`cache` takes the encoded views and a checkpoint, so that a run which is stopped goes on from there."""

    _trained = "decoder"  # the part of the network that is fitted

    def __init__(self, plan: Plan, pools: Sequence[Pool], cutouts: Mapping[str, Sequence[Cutout]], cache: Path) -> None:
        torch.manual_seed(0)
        cache.mkdir(exist_ok=True)
        self._plan, self._cache, self._network = plan, cache, plan.untrained_network()
        for heads in self._network.decoder, self._network.surface:
            heads.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._batches = Batches(pools, cutouts, plan.pictures, plan.tokens, plan.smudged_share, plan.resurfaced_share)
        self._typical = to_rgb(self._batches._replace(pictures=16, tokens=(min(plan.tokens),)).make(0)[0])
        # The heads learn from the 8-bit backbone that they will run behind, which is also the faster one.
        with TemporaryDirectory() as scratch:
            self.export(Path(scratch))
            backbone = tuple(Path(scratch, stage) for stage in STAGES[:-1])
            self._frozen = Encoder(EncoderSpec(steps=(backbone,), multiple=PATCH))

    def run(self) -> None:
        heads = self._network.get_submodule(self._trained).train()
        self._encode_views()
        self._fit(heads)
        self._settle_norms(heads)

    def export(self, folder: Path) -> None:
        export(self._network, self._typical, folder)

    @torch.no_grad()
    def save_anchors(self, path: Path) -> None:
        """The last tokens and the logits at some points of each kind, by which `adapt` holds on to what was learnt."""
        torch.manual_seed(0)
        points: list[tuple[Tensor, Tensor]] = []
        for number in range(min(self._plan.batches, ANCHORS_A_KIND)):
            bgr, whole, step, _, _ = torch.load(self._cache / f"views-{number}.pt")
            logits = self._decode(bgr, whole * step)[0].permute(0, 2, 3, 1)
            said = logits.argmax(3)
            for kind in sorted(set(said.flatten().tolist())):
                picture, row, column = (places := (said == kind).nonzero())[torch.randint(len(places), ())]
                token = whole[picture, row // LOGIT_SCALE, column // LOGIT_SCALE] * step[picture, 0, 0]
                points.append((token.chunk(2)[1], logits[picture, row, column]))
        tokens, scores = (torch.stack(part, 1)[None, :, None].half().numpy() for part in zip(*points, strict=True))
        np.savez_compressed(path, tokens=tokens, logits=scores)

    @torch.no_grad()
    def logits(self, bgr: Tensor) -> Tensor:
        """From NxHxWx3 bytes."""
        return self._decode(bgr, self._backbone(bgr))[0]

    def _encode_views(self) -> None:
        for number in tqdm(range(self._plan.batches), desc="encoding views", disable=None):
            if not (path := self._cache / f"views-{number}.pt").exists():
                bgr, sets, boxes = self._batches.make(number)
                tokens = self._backbone(bgr)
                grid = [LOGIT_SCALE * side for side in tokens.shape[1:3]]
                sets = functional.interpolate(sets[:, None].float(), grid, mode="nearest-exact")[:, 0].short()
                step = tokens.abs().amax((1, 2), keepdim=True).clamp(min=1e-6) / 127
                save((bgr, (tokens / step).round().to(torch.int8), step, sets, boxes), path)

    def _backbone(self, bgr: Tensor) -> Tensor:
        """Nxhxwx2C: the middle tokens, then the last."""
        passes = [self._frozen.over(picture).finish() for picture in to_rgb(bgr).contiguous().numpy()[:, None]]
        planes = np.array([np.concatenate([run["middle"][0], run["tokens"][0]]) for run in passes])
        return torch.from_numpy(planes).permute(0, 2, 3, 1).contiguous()

    def _decode(self, bgr: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        network = self._network
        with torch.autocast("cpu", enabled=has_bfloat16()):
            return network.decoder.forward((to_rgb(bgr) - network.mean) / network.spread, tokens.permute(0, 3, 1, 2))

    def _loss(self, number: int, dropout: float) -> Tensor:
        bgr, whole, step, sets, boxes = torch.load(self._cache / f"views-{number}.pt", mmap=True)
        step = functional.dropout(step, dropout).to(torch.bfloat16 if has_bfloat16() else torch.float32)
        logits, cells = self._decode(bgr, whole * step)
        return set_loss(logits, sets) + (self._plan.box_weight and self._plan.box_weight * box_loss(cells, boxes))

    def _fit(self, heads: torch.nn.Module) -> None:
        plan, checkpoint = self._plan, self._cache / "checkpoint.pt"
        optimiser, done = Optimiser(heads), 0
        if checkpoint.exists():
            done, weights, moments = torch.load(checkpoint)
            heads.load_state_dict(weights)
            for each, state in zip(optimiser.both, moments, strict=True):
                each.load_state_dict(state)
        rng = np.random.default_rng(0)
        order = np.concatenate([rng.permutation(plan.batches) for _ in range(plan.steps // plan.batches + 1)])
        for step in tqdm(range(done, plan.steps), desc="fitting the heads", disable=None):
            torch.manual_seed(step)
            rate = LEARNING_RATE * min((step + 1) / 50, 1 - step / plan.steps)
            optimiser.lower(self._loss(order[step], TOKEN_DROPOUT), rate)
            if (step + 1) % CHECKPOINT_STEPS == 0 or step + 1 == plan.steps:
                save((step + 1, heads.state_dict(), [each.state_dict() for each in optimiser.both]), checkpoint)

    @torch.no_grad()
    def _settle_norms(self, heads: torch.nn.Module) -> None:
        """Batch norm's running figures follow the last few batches, and dropout widens them: measure them afresh."""
        norms = [part for part in heads.modules() if isinstance(part, torch.nn.BatchNorm2d)]
        for number in range(min(self._plan.batches, 150)):
            for norm in norms:
                norm.momentum = 1 / (number + 1)
            self._loss(number, 0)
        self._network.eval()


class SurfaceFitting(Fitting):
    """Fits the surface head, and leaves the others as they are."""

    _trained = "surface"

    def run_after(self, first: Fitting) -> None:
        self._network.decoder, self._typical, self._frozen = first._network.decoder, first._typical, first._frozen
        self.run()

    def _loss(self, number: int, dropout: float) -> Tensor:
        _, whole, step, sets, _ = torch.load(self._cache / f"views-{number}.pt", mmap=True)
        tokens = (whole * functional.dropout(step, dropout)).permute(0, 3, 1, 2)
        return surface_loss(self._network.surface.odds(tokens), sets)


def save(content: Any, path: Path) -> None:
    torch.save(content, path.with_suffix(".part"))
    path.with_suffix(".part").replace(path)
