"""Two large pretrained nets that model-label pictures: DETR boxes the things, and SAM 2 cuts each box's mask."""

import hashlib
import json
import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor

from skyground.arrays import F32, U8, Bool
from skyground.models.scaling import fit_size, resize
from skyground.stream.sinks.sink import drafting
from skyground.tools.training.encoder.network import RGB_MEAN, RGB_SPREAD

DETECTOR = "facebook/detr-resnet-50"
MASKER = "facebook/sam2.1-hiera-tiny"

_DETECTOR_PIXELS = 704 * 528
_MASKER_SIDE = 512  # half of what it was trained at: a quarter of the cost, and still finer than our logits
_LEAST_SCORE = 0.3

# The COCO ids that we use, in the order of the columns of `Teachers.detect`'s scores.
COCO_GROUPS = {
    "person": (1,),
    "vehicle": (3, 5, 6, 7, 8, 9),
    "cycle": (2, 4),
    "animal": tuple(range(16, 26)),
    "sign": (10, 13, 14),
    "hydrant": (11,),
}


class Teachers:
    """Each answer is kept in `cache` under the hash of its question, and a net is loaded only if it is needed."""

    def __init__(self, cache: Path, bfloat16: bool) -> None:
        self._cache, self._bfloat16 = cache, bfloat16
        cache.mkdir(parents=True, exist_ok=True)

    def detect(self, bgr: U8) -> tuple[F32, F32]:
        """Nx4 boxes in pixels, and their NxG scores for `COCO_GROUPS`."""
        rows = self._kept(self._detect, bgr)
        return rows[:, :4], rows[:, 4:]

    def cut(self, bgr: U8, boxes: F32) -> Bool:
        """NxHxW: the mask of what each box holds."""
        logits = self._kept(self._cut, bgr, boxes) if len(boxes) else ()
        masks = [cv2.resize(plane.astype(np.float32), bgr.shape[1::-1]) > 0 for plane in logits]
        return np.array(masks, bool).reshape(-1, *bgr.shape[:2])

    @torch.no_grad()
    def _kept(self, work: Callable[..., Any], *arrays: Any) -> Any:
        digest = hashlib.sha256(repr((work.__name__, [array.shape for array in arrays])).encode())
        for array in arrays:
            digest.update(array.tobytes())
        path = self._cache / f"{digest.hexdigest()[:24]}.npz"
        if not path.exists():
            with torch.autocast("cpu", enabled=self._bfloat16), drafting(path, self._cache / "part.npz") as draft:
                np.savez_compressed(draft, work(*arrays))
        return np.load(path)["arr_0"]

    def _detect(self, bgr: U8) -> F32:
        height, width = bgr.shape[:2]
        found = self._detector(_normalised(bgr, fit_size(width, height, _DETECTOR_PIXELS, 32)))
        chances = found.logits[0].float().softmax(1).numpy()
        scores = np.column_stack([chances[:, ids].sum(1) for ids in COCO_GROUPS.values()])
        middles, sides = np.hsplit(found.pred_boxes[0].float().numpy(), 2)
        boxes = np.hstack([middles - sides / 2, middles + sides / 2]).clip(0, 1) * (width, height, width, height)
        return np.asarray(np.hstack([boxes, scores])[scores.max(1) >= _LEAST_SCORE], np.float32)

    def _cut(self, bgr: U8, boxes: F32) -> Any:
        prompts = torch.from_numpy(boxes * _MASKER_SIDE / np.tile(bgr.shape[1::-1], 2)).float()
        picture = _normalised(bgr, (_MASKER_SIDE, _MASKER_SIDE))
        masks = self._masker(picture, input_boxes=prompts[None], multimask_output=False).pred_masks[0, :, 0]
        return (masks.float() * 16).round().clamp(-127, 127).to(torch.int8).numpy()

    @cached_property
    def _detector(self) -> Any:
        """Its checkpoint names the ResNet as timm does. Renamed, it loads without timm and torchvision."""
        labels = json.loads(Path(hf_hub_download(DETECTOR, "config.json")).read_bytes())["id2label"]
        backbone = transformers.AutoConfig.for_model("resnet", out_features=["stage4"])
        config = transformers.AutoConfig.for_model("detr", backbone_config=backbone, num_labels=len(labels))
        weights = load_file(hf_hub_download(DETECTOR, "model.safetensors"))
        renamed = {_without_timm(name): value for name, value in weights.items() if "num_batches" not in name}
        net: Any = transformers.DetrForObjectDetection.from_pretrained(None, config=config, state_dict=renamed)
        net.model.backbone.to(torch.bfloat16 if self._bfloat16 else torch.float32, memory_format=torch.channels_last)
        # Sixteen bits would place a box's sides only to two pixels.
        net.bbox_predictor.forward = torch.autocast("cpu", enabled=False)(net.bbox_predictor.forward)
        net.bbox_predictor.register_forward_pre_hook(lambda _, inputs: (inputs[0].float(),))
        return net

    @cached_property
    def _masker(self) -> Any:
        config: Any = transformers.Sam2Config.from_pretrained(MASKER)
        config.prompt_encoder_config.image_size = _MASKER_SIDE
        config.vision_config.backbone_feature_sizes = [[_MASKER_SIDE // stride] * 2 for stride in (4, 8, 16)]
        dtype = torch.bfloat16 if self._bfloat16 else torch.float32
        return transformers.Sam2Model.from_pretrained(MASKER, config=config, dtype=dtype)


def _normalised(bgr: U8, size: tuple[int, int]) -> Tensor:
    rgb = (resize(bgr, size)[..., ::-1] / 255 - RGB_MEAN) / RGB_SPREAD
    return torch.from_numpy(rgb).float().permute(2, 0, 1)[None]


def _without_timm(name: str) -> str:
    name = re.sub(r"layer(\d)\.(\d)", lambda part: f"encoder.stages.{int(part[1]) - 1}.layers.{part[2]}", name)
    name = re.sub(r"(layers\.\d)\.(conv|bn)(\d)", lambda part: f"{part[1]}.layer.{int(part[3]) - 1}.{part[2]}1", name)
    name = re.sub(r"model\.(conv1|bn1)", r"model.embedder.embedder.\1", name)
    name = name.replace("downsample.0", "shortcut.conv1").replace("downsample.1", "shortcut.bn1")
    return name.replace(".conv1.", ".convolution.").replace(".bn1.", ".normalization.")
