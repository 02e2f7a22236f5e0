"""The whole recipe: fine-tune a large teacher, let it label the clips, and distil it into a small student."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import torch
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torch.utils.data import DataLoader
from tqdm import tqdm

from skyground.arrays import U8
from skyground.errors import ModelError
from skyground.models.training.encoder.batches import Batches, Example, Pool, to_rgb
from skyground.models.training.encoder.export import export
from skyground.models.training.encoder.learner import Learner, Schedule, reduced_precision
from skyground.models.training.encoder.network import Network, from_dinov2
from skyground.models.training.encoder.teaching import clip_pools

FRAMES_A_SECOND = 3  # taken from each clip


@dataclass(frozen=True)
class Shape:
    backbone: str  # a Hugging Face name, or a folder that holds model.safetensors
    depth: int
    position_grid: int
    decoder_width: int

    def build(self, device: torch.device) -> Network:
        local = Path(self.backbone, "model.safetensors")
        try:
            weights = load_file(local if local.parent.is_dir() else hf_hub_download(self.backbone, local.name))
            return from_dinov2(weights, self.depth, self.position_grid, self.decoder_width).to(device)
        except KeyError as error:
            raise ModelError(f"{self.backbone} is not a DINOv2 model of {self.depth} blocks or more") from error
        except (OSError, ValueError, SafetensorError) as error:
            raise ModelError(f"cannot load {self.backbone}: {str(error).splitlines()[0]}") from error


SMALL = Shape("facebook/dinov2-small", depth=10, position_grid=19, decoder_width=32)


@dataclass(frozen=True)
class Recipe:
    teacher: Shape = Shape("facebook/dinov2-base", depth=12, position_grid=37, decoder_width=64)
    student: Shape = SMALL
    on_stills: Schedule = Schedule(1400, 16, (260, 600, 1000), rate=3e-5, rate_decay=0.85)  # noqa: RUF009
    on_clips: Schedule = Schedule(800, 16, (260, 600, 1000), rate=2e-5, rate_decay=0.85)  # noqa: RUF009
    distilling: Schedule = Schedule(7000, 48, (145, 260, 260, 330), 7e-5, 0.85, feature_weight=2.0)  # noqa: RUF009
    labelling_tokens: tuple[int, ...] = (600, 1100)
    clip_share: float = 0.35  # of the pictures drawn, once clips have labels
    seed: int = 0

    def lengthened(self, factor: float) -> "Recipe":
        stills, clips, distilling = (
            replace(schedule, steps=max(1, round(schedule.steps * factor)))
            for schedule in (self.on_stills, self.on_clips, self.distilling)
        )
        return replace(self, on_stills=stills, on_clips=clips, distilling=distilling)


class Training:
    """`stills` holds one list for each labelled set, and `clips` the frames of each clip, by name."""

    def __init__(
        self,
        recipe: Recipe,
        stills: Sequence[Sequence[Example]],
        clips: Mapping[str, Sequence[U8]],
        device: torch.device,
        workers: int,
    ) -> None:
        self._recipe, self._clips, self._device, self._workers = recipe, clips, device, workers
        self._stills = [Pool(examples, (1 - recipe.clip_share) / len(stills)) for examples in stills]

    def run(self, folder: Path) -> None:
        cv2.setNumThreads(0)  # the loaders are processes already
        torch.manual_seed(self._recipe.seed)
        torch.backends.cuda.enable_cudnn_sdp(False)  # it plans afresh, slowly, for every shape
        student = self._recipe.student.build(self._device)  # first, so that a failed download costs no training
        teacher = self._teach(self._recipe.teacher.build(self._device), self._stills, self._recipe.on_stills)
        teacher = self._teach(teacher, self._with_clips(teacher), self._recipe.on_clips)
        student = self._distil(student, teacher, self._with_clips(teacher))
        typical, _ = Batches(self._stills, 1, 32, self._recipe.distilling.tokens, self._recipe.seed)[0]
        export(student.cpu(), to_rgb(typical), folder)

    def _teach(self, teacher: Network, pools: Sequence[Pool], schedule: Schedule) -> Network:
        learner = Learner(teacher, schedule)
        for rgb, labels in self._batches(pools, schedule, "teacher"):
            learner.step(rgb, labels)
        return learner.average

    def _with_clips(self, teacher: Network) -> list[Pool]:
        def logits(rgb: Tensor) -> Tensor:
            with reduced_precision(self._device):
                return teacher.forward(rgb.to(self._device))[0]

        return [*self._stills, *clip_pools(logits, self._clips, self._recipe.labelling_tokens, self._recipe.clip_share)]

    def _distil(self, student: Network, teacher: Network, pools: Sequence[Pool]) -> Network:
        learner = Learner(student, self._recipe.distilling, teacher.width)
        for rgb, labels in self._batches(pools, self._recipe.distilling, "student"):
            with torch.no_grad(), reduced_precision(self._device):
                taught = teacher(rgb)
            learner.step(rgb, labels, taught)
        return learner.average

    def _batches(self, pools: Sequence[Pool], schedule: Schedule, title: str) -> Iterator[tuple[Tensor, Tensor]]:
        batches = Batches(pools, schedule.steps, schedule.pictures, schedule.tokens, self._recipe.seed)
        loader = DataLoader(batches, batch_size=None, num_workers=self._workers, pin_memory=self._device.type == "cuda")
        for bgr, labels in tqdm(loader, title, disable=None):
            yield to_rgb(bgr.to(self._device, non_blocking=True)), labels.to(self._device, non_blocking=True)
