"""The whole recipe. The backbone stays as DINOv2 left it, so each view is encoded once and used many times."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import cv2
import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm, trange

from skyground.arrays import U8
from skyground.errors import ModelError
from skyground.models.encoder import Encoder, EncoderSpec
from skyground.tools.training.encoder.batches import Batches, LabelledView, Pool, to_rgb
from skyground.tools.training.encoder.export import STAGES, export
from skyground.tools.training.encoder.loss import label_loss
from skyground.tools.training.encoder.network import LOGIT_SCALE, Network, from_dinov2
from skyground.tools.training.encoder.pseudo_labels import clip_pools

FRAMES_A_SECOND = 3  # read from each clip
TOKEN_DROPOUT = 0.1  # of channels; the decoder then cannot lean on a few that suit only the training cameras
ENCODING_THREADS = 2


class Round(NamedTuple):
    new_batches: int
    steps: int  # over these batches and all earlier ones
    rate: float


@dataclass(frozen=True)
class Recipe:
    """The defaults made the shipped weights."""

    backbone: str = "facebook/dinov2-small"  # a Hugging Face name, or a folder that holds model.safetensors
    depth: int = 10
    position_grid: int = 19
    decoder_width: int = 32
    on_stills: Round = Round(300, 800, 3e-3)  # noqa: RUF009
    on_clips: Round = Round(1000, 5200, 2.5e-3)  # noqa: RUF009
    pictures: int = 8  # a batch
    tokens: tuple[int, ...] = (165, 180, 260, 260)
    labelling_tokens: tuple[int, ...] = (560,)
    clip_share: float = 0.4  # of the second round's new pictures
    seed: int = 0

    def untrained_network(self) -> Network:
        local = Path(self.backbone, "model.safetensors")
        try:
            weights = load_file(local if local.parent.is_dir() else hf_hub_download(self.backbone, local.name))
            return from_dinov2(weights, self.depth, self.position_grid, self.decoder_width)
        except KeyError as error:
            raise ModelError(f"{self.backbone} is not a DINOv2 model of {self.depth} blocks or more") from error
        except (OSError, ValueError, SafetensorError) as error:
            raise ModelError(f"cannot load {self.backbone}: {str(error).splitlines()[0]}") from error

    def lengthened(self, factor: float) -> "Recipe":
        stills, clips = (
            Round(max(1, round(batches * factor)), max(1, round(steps * factor)), rate)
            for batches, steps, rate in (self.on_stills, self.on_clips)
        )
        return replace(self, on_stills=stills, on_clips=clips)


class Encoded(NamedTuple):
    bgr: Tensor
    labels: Tensor  # on the grid of the logits
    middle: Tensor
    last: Tensor


class Training:
    """Fits the decoder on the stills, lets it label the clips at a finer scale, and goes on with both."""

    def __init__(
        self, recipe: Recipe, stills: Sequence[Sequence[LabelledView]], clips: Mapping[str, Sequence[U8]]
    ) -> None:
        torch.manual_seed(recipe.seed)
        self._recipe, self._clips = recipe, clips
        self._stills = [Pool(examples, (1 - recipe.clip_share) / len(stills)) for examples in stills]
        self._network = recipe.untrained_network()
        self._typical = to_rgb(Batches(self._stills, 1, 16, recipe.tokens, recipe.seed)[0][0])
        self._encoded: list[Encoded] = []
        # The decoder learns from the 8-bit backbone that it will run behind, which is also the faster one.
        with TemporaryDirectory() as scratch:
            export(self._network, self._typical, Path(scratch))
            self._frozen = Encoder(EncoderSpec(steps=(tuple(Path(scratch, stage) for stage in STAGES[:-1]),)))

    def run(self, folder: Path) -> None:
        cv2.setNumThreads(0)
        recipe = self._recipe
        self._fit(self._stills, recipe.on_stills)
        clips = {name: _thinned(frames) for name, frames in self._clips.items()}
        labelled = clip_pools(self._logits, clips, recipe.labelling_tokens, recipe.clip_share)
        self._fit([*self._stills, *labelled], recipe.on_clips)
        export(self._network, self._typical, folder)

    def _backbone(self, rgb: Tensor) -> tuple[Tensor, Tensor]:
        passes = [self._frozen.over(picture).finish() for picture in rgb.contiguous().numpy()[:, None]]
        middle, last = (torch.from_numpy(np.concatenate([run[tap] for run in passes])) for tap in ("middle", "tokens"))
        return middle, last

    def _decode(self, rgb: Tensor, middle: Tensor, last: Tensor) -> Tensor:
        return self._network.decoder.forward((rgb - self._network.mean) / self._network.spread, middle, last)

    def _logits(self, rgb: Tensor) -> Tensor:
        return self._decode(rgb, *self._backbone(rgb))

    def _encode(self, bgr: Tensor, labels: Tensor) -> Encoded:
        middle, last = (tap.half().contiguous(memory_format=torch.channels_last) for tap in self._backbone(to_rgb(bgr)))
        grid = [LOGIT_SCALE * side for side in last.shape[2:]]
        return Encoded(bgr, functional.interpolate(labels[:, None], grid, mode="nearest-exact")[:, 0], middle, last)

    def _fit(self, pools: Sequence[Pool], plan: Round) -> None:
        recipe = self._recipe
        batches = Batches(pools, plan.new_batches, recipe.pictures, recipe.tokens, recipe.seed + len(self._encoded))
        with ThreadPoolExecutor(ENCODING_THREADS) as threads:
            encoding = threads.map(lambda index: self._encode(*batches[index]), range(len(batches)))
            self._encoded += tqdm(encoding, "encoding views", len(batches), disable=None)

        decoder = self._network.decoder.train()
        optimiser = torch.optim.AdamW(decoder.parameters(), weight_decay=0.05, fused=True)
        order = torch.cat([torch.randperm(len(self._encoded)) for _ in range(plan.steps // len(self._encoded) + 1)])
        for step in trange(plan.steps, desc="fitting the decoder", disable=None):
            optimiser.param_groups[0]["lr"] = plan.rate * min((step + 1) / 50, 1 - step / plan.steps)
            bgr, labels, *taps = self._encoded[order[step]]
            middle, last = (functional.dropout2d(tap.float(), TOKEN_DROPOUT) for tap in taps)
            optimiser.zero_grad()
            torch.autograd.backward(label_loss(self._decode(to_rgb(bgr), middle, last), labels))
            optimiser.step()
        self._settle_norms()

    @torch.no_grad()
    def _settle_norms(self) -> None:
        """Batch norm's running figures follow the last few batches, and dropout widens them: measure them afresh."""
        norms = [part for part in self._network.decoder.modules() if isinstance(part, torch.nn.BatchNorm2d)]
        for count, (bgr, _, middle, last) in enumerate(self._encoded[-100:], 1):
            for norm in norms:
                norm.momentum = 1 / count
            self._decode(to_rgb(bgr), middle.float(), last.float())
        self._network.eval()


def _thinned(frames: Sequence[U8]) -> list[U8]:
    """Evenly spaced frames, by the root of the clip's length."""
    count = min(len(frames), round(1.5 * len(frames) ** 0.5))
    return [frames[index * len(frames) // count] for index in range(count)]
