"""The whole recipe. The backbone stays as DINOv2 left it, so each view is encoded once and used many times."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import cv2
import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional
from tqdm import trange

from skyground.arrays import U8
from skyground.errors import ModelError
from skyground.models.encoder import Encoder, EncoderSpec
from skyground.tools.training.encoder.batches import Batches, Pool, to_rgb
from skyground.tools.training.encoder.export import STAGES, export
from skyground.tools.training.encoder.hints import HINTS, FolderHint
from skyground.tools.training.encoder.loss import set_loss
from skyground.tools.training.encoder.network import LOGIT_SCALE, Network, from_dinov2
from skyground.tools.training.encoder.pseudo_labels import clip_pools
from skyground.tools.training.encoder.targets import TargetPicture, kind_set

FRAMES_A_SECOND = 3  # read from each clip
TOKEN_DROPOUT = 0.1  # of channels; the decoder then cannot lean on a few that suit only the training cameras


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
    on_stills: Round = Round(900, 2400, 4e-3)  # noqa: RUF009
    on_clips: Round = Round(1400, 11_000, 3e-3)  # noqa: RUF009
    pictures: int = 8  # a batch
    tokens: tuple[int, ...] = (192, 260, 260, 260, 400)
    labelling_tokens: int = 560
    clip_share: float = 0.25  # of the second round's new pictures
    seed: int = 0
    bfloat16: bool = True  # twice as fast on a CPU that has it, and far slower on one that has not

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


def has_bfloat16() -> bool:
    return torch.cpu._is_avx512_bf16_supported()  # every CPU with AMX has this too


class Training:
    """Fits the decoder on the stills, lets it label the clips at a finer scale, and goes on with both.

    `cache` takes the encoded views and each round's decoder, so that a run which is stopped goes on from there.
    """

    def __init__(
        self,
        recipe: Recipe,
        stills: Mapping[str, Sequence[TargetPicture]],
        clips: Mapping[str, Sequence[U8]],
        cache: Path,
    ) -> None:
        torch.manual_seed(recipe.seed)
        self._recipe, self._clips, self._cache = recipe, clips, cache
        self._stills = [
            _still_pool(pictures, HINTS.folders.get(name, FolderHint())) for name, pictures in stills.items()
        ]
        self._network = recipe.untrained_network()
        self._network.decoder.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._typical = to_rgb(Batches(self._stills, 16, recipe.tokens, recipe.seed)[0][0])
        self._batches: list[Path] = []
        # The decoder learns from the 8-bit backbone that it will run behind, which is also the faster one.
        with TemporaryDirectory() as scratch:
            export(self._network, self._typical, Path(scratch))
            self._frozen = Encoder(EncoderSpec(steps=(tuple(Path(scratch, stage) for stage in STAGES[:-1]),)))

    def run(self, folder: Path) -> None:
        cv2.setNumThreads(0)
        recipe = self._recipe
        self._round("stills", self._stills, recipe.on_stills)
        clips = {name: _thinned(frames) for name, frames in self._clips.items()}
        weight = sum(pool.weight for pool in self._stills) * recipe.clip_share / (1 - recipe.clip_share)
        labelled = clip_pools(self._logits, clips, recipe.labelling_tokens, weight)
        self._round("clips", [*self._stills, *labelled], recipe.on_clips)
        export(self._network, self._typical, folder)

    def _round(self, name: str, pools: Sequence[Pool], plan: Round) -> None:
        recipe, decoder, checkpoint = self._recipe, self._network.decoder, self._cache / f"decoder-{name}.safetensors"
        batches = Batches(pools, recipe.pictures, recipe.tokens, recipe.seed + len(self._batches))
        for index in trange(plan.new_batches, desc="encoding views", disable=None):
            self._batches.append(self._cache / f"{name}-{index}.safetensors")
            if not self._batches[-1].exists():
                _save(self._encode(*batches[index]), self._batches[-1])
        if not checkpoint.exists():
            self._fit(plan)
            _save(decoder.state_dict(), checkpoint)
        decoder.eval().load_state_dict(load_file(checkpoint))

    def _backbone(self, rgb: Tensor) -> Tensor:
        """The middle and the last tokens, stacked: 2xNxCxhxw."""
        passes = [self._frozen.over(picture).finish() for picture in rgb.contiguous().numpy()[:, None]]
        return torch.from_numpy(np.array([[run[tap][0] for run in passes] for tap in ("middle", "tokens")]))

    def _decode(self, rgb: Tensor, middle: Tensor, last: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=self._recipe.bfloat16):
            return self._network.decoder.forward((rgb - self._network.mean) / self._network.spread, middle, last)

    def _logits(self, rgb: Tensor) -> Tensor:
        return self._decode(rgb, *self._backbone(rgb))

    def _encode(self, bgr: Tensor, sets: Tensor) -> dict[str, Tensor]:
        tokens = self._backbone(to_rgb(bgr))
        grid = [LOGIT_SCALE * side for side in tokens.shape[3:]]
        sets = functional.interpolate(sets[:, None].float(), grid, mode="nearest-exact")[:, 0].short()
        return {"bgr": bgr, "sets": sets, "tokens": tokens.permute(0, 1, 3, 4, 2).bfloat16()}

    def _replay(self, path: Path, dropout: float) -> tuple[Tensor, Tensor]:
        """A cached batch's logits and targets."""
        batch = load_file(path)
        tokens = batch["tokens"].permute(0, 1, 4, 2, 3).to(torch.bfloat16 if self._recipe.bfloat16 else torch.float32)
        return self._decode(to_rgb(batch["bgr"]), *(functional.dropout2d(tap, dropout) for tap in tokens)), batch[
            "sets"
        ]

    def _fit(self, plan: Round) -> None:
        torch.manual_seed(self._recipe.seed)
        decoder = self._network.decoder.train()
        optimiser = torch.optim.AdamW(decoder.parameters(), weight_decay=0.05, fused=True)
        order = torch.cat([torch.randperm(len(self._batches)) for _ in range(plan.steps // len(self._batches) + 1)])
        for step in trange(plan.steps, desc="fitting the decoder", disable=None):
            optimiser.param_groups[0]["lr"] = plan.rate * min((step + 1) / 50, 1 - step / plan.steps)
            optimiser.zero_grad()
            torch.autograd.backward(set_loss(*self._replay(self._batches[order[step]], TOKEN_DROPOUT)))
            optimiser.step()
        self._settle_norms()

    @torch.no_grad()
    def _settle_norms(self) -> None:
        """Batch norm's running figures follow the last few batches, and dropout widens them: measure them afresh."""
        norms = [part for part in self._network.decoder.modules() if isinstance(part, torch.nn.BatchNorm2d)]
        for count, path in enumerate(self._batches[-150:], 1):
            for norm in norms:
                norm.momentum = 1 / count
            self._replay(path, 0)
        for norm in norms:
            norm.momentum = 0.1


def _still_pool(pictures: Sequence[TargetPicture], hint: FolderHint) -> Pool:
    # Only what is behind an overlooked thing is widened; sky and objects are outlined with care in every set.
    overlooked, exact = np.uint16(kind_set(hint.overlooked)), np.uint16(kind_set(["sky", "person", "vehicle", "other"]))
    widened = [(bgr, np.where(sets & exact, sets, sets | overlooked)) for bgr, sets in pictures]
    return Pool(widened, hint.weight * len(pictures) ** 0.5, hint.cutouts)


def _save(tensors: Mapping[str, Tensor], path: Path) -> None:
    draft = path.with_suffix(".part")
    save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, draft)
    draft.replace(path)


def _thinned(frames: Sequence[U8]) -> list[U8]:
    """Evenly spaced frames, by the root of the clip's length."""
    count = min(len(frames), round(2 * len(frames) ** 0.5))
    return [frames[index * len(frames) // count] for index in range(count)]
