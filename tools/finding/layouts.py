"""The ways to lay out pictures and their masks: Skyground's labelled folder, CVAT's and COCO's."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from skyground.arrays import I32, U8, Bool
from skyground.models.classes import CLASS_NAMES, UNKNOWN
from skyground.models.kind_files import KINDS_FOLDER
from skyground.models.kinds import Kinds, kind_palette
from skyground.stream.sinks.mask_png import encode_png


class Layout(ABC):
    def __init__(self, folder: Path, kinds: Kinds) -> None:
        self._folder, self._kinds = folder, kinds

    @abstractmethod
    def add(self, stem: str, bgr: U8, mask: U8, instances: I32) -> None:
        """`mask` holds places in `kinds`, or 255, and `instances` the id of each pixel's thing, or -1."""

    def finish(self) -> None:
        return

    def _write(self, name: str, data: bytes | str | U8) -> None:
        path = self._folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(data, np.ndarray):
            quality = [cv2.IMWRITE_JPEG_QUALITY, 95] if path.suffix == ".jpg" else []
            data = cv2.imencode(path.suffix, data, quality)[1].tobytes()
        path.write_bytes(data.encode() if isinstance(data, str) else data)


class LabelledFolder(Layout):
    def add(self, stem: str, bgr: U8, mask: U8, instances: I32) -> None:
        classes = np.full(UNKNOWN + 1, UNKNOWN, np.uint8)
        classes[: len(self._kinds)] = list(self._kinds.values())
        self._write(f"images/{stem}.jpg", bgr)
        self._write(f"labels/{stem}.png", encode_png(classes[mask]))
        self._write(f"{KINDS_FOLDER}/{stem}.png", encode_png(mask))


class Cvat(Layout):
    """Its "Segmentation mask 1.1", in which a colour names a kind and the background is what is not labelled."""

    def __init__(self, folder: Path, kinds: Kinds) -> None:
        super().__init__(folder, kinds)
        self._stems: list[str] = []
        self._colours = kind_palette(list(kinds))
        for kind in range(len(kinds)):
            while (self._colours[:kind] == self._colours[kind]).all(axis=1).any():  # a class shares its first kind's
                self._colours[kind, :1] += 24

    def add(self, stem: str, bgr: U8, mask: U8, instances: I32) -> None:
        self._stems.append(stem)
        numbers = np.zeros_like(mask)
        for number, (_, inside, _) in enumerate(_parts(mask, instances)):
            numbers[inside] = min(number + 1, UNKNOWN)
        self._write(f"JPEGImages/{stem}.jpg", bgr)
        self._write(f"SegmentationClass/{stem}.png", self._colours[:, ::-1][mask])
        self._write(f"SegmentationObject/{stem}.png", _voc_colours()[:, ::-1][numbers])

    def finish(self) -> None:
        colours = {"background": (0, 0, 0), **dict(zip(self._kinds, self._colours.tolist(), strict=False))}
        lines = [f"{name}:{red},{green},{blue}::\n" for name, (red, green, blue) in colours.items()]
        self._write("labelmap.txt", "".join(["# label:color_rgb:parts:actions\n", *lines]))
        self._write("ImageSets/Segmentation/default.txt", "".join(f"{stem}\n" for stem in self._stems))


class Coco(Layout):
    """A run-length mask for each thing, and a crowd for what is left of each kind."""

    def __init__(self, folder: Path, kinds: Kinds) -> None:
        super().__init__(folder, kinds)
        self._images: list[dict[str, Any]] = []
        self._annotations: list[dict[str, Any]] = []

    def add(self, stem: str, bgr: U8, mask: U8, instances: I32) -> None:
        self._write(f"images/{stem}.jpg", bgr)
        height, width = mask.shape
        self._images.append({"id": len(self._images) + 1, "file_name": f"{stem}.jpg", "width": width, "height": height})
        for kind, inside, is_thing in _parts(mask, instances):
            edges = np.flatnonzero(np.diff(inside.ravel("F"), prepend=False))  # runs go down columns, outside first
            self._annotations.append(
                {
                    "id": len(self._annotations) + 1,
                    "image_id": len(self._images),
                    "category_id": kind + 1,
                    "segmentation": {"counts": np.diff([0, *edges, mask.size]).tolist(), "size": [height, width]},
                    "area": int(inside.sum()),
                    "bbox": list(cv2.boundingRect(inside.astype(np.uint8))),
                    "iscrowd": int(not is_thing),
                }
            )

    def finish(self) -> None:
        categories = [
            {"id": number, "name": name, "supercategory": CLASS_NAMES[label]}
            for number, (name, label) in enumerate(self._kinds.items(), 1)
        ]
        about = {"info": {"description": "Model-labelled by Skyground"}, "licenses": [], "categories": categories}
        whole = about | {"images": self._images, "annotations": self._annotations}
        self._write("annotations/instances_default.json", json.dumps(whole))


def _parts(mask: U8, instances: I32) -> Iterator[tuple[int, Bool, bool]]:
    """Each kind's things and then the rest of it: the kind, the pixels, and whether they are one thing."""
    for kind in np.setdiff1d(mask, UNKNOWN).tolist():
        for thing in np.unique(instances[mask == kind])[::-1].tolist():
            yield kind, (mask == kind) & (instances == thing), thing >= 0


def _voc_colours() -> U8:
    """256x3 RGB, by which PASCAL VOC numbers objects: an id's bits are dealt to the channels, from their top down."""
    bits = (np.arange(256)[:, None] >> np.arange(9) & 1).reshape(256, 3, 3)
    return np.asarray((bits * [[128], [64], [32]]).sum(axis=1), np.uint8)


LAYOUTS: dict[str, type[Layout]] = {"folder": LabelledFolder, "cvat": Cvat, "coco": Coco}
