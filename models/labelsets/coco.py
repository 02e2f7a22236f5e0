"""COCO's polygons, run-length masks and panoptic PNGs."""

import json
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
from pycocotools import mask as coco_mask
from pydantic import BaseModel, Field, FiniteFloat, NonNegativeInt, PositiveInt

from skyground.arrays import Bool
from skyground.errors import InputError
from skyground.models.classes import CLASS_NAMES
from skyground.models.kinds import CLASSES_AS_KINDS
from skyground.models.labelsets.legend import Legend
from skyground.models.labelsets.masks import MaskFile, read_mask_file
from skyground.models.labelsets.samples import Files, Sample
from skyground.models.labelsets.shapes import Shape, find_picture, polygons_cover


class _Image(BaseModel):
    id: int | str
    file_name: str
    width: PositiveInt
    height: PositiveInt


class _Category(BaseModel):
    id: int
    name: str
    supercategory: str | None = None


class _Runs(BaseModel):
    # pycocotools reads past the end of a text that stops in the middle of a number.
    counts: list[NonNegativeInt] | Annotated[str, Field(pattern="^[0-o]*[0-O]$")]


class _Segment(BaseModel):
    id: int
    category_id: int


class _Annotation(BaseModel):
    """A caption or a box has neither `segmentation` nor `segments_info`."""

    image_id: int | str
    category_id: int | None = None
    segmentation: _Runs | list[list[FiniteFloat]] | None = None
    file_name: str = ""  # of the panoptic PNG
    segments_info: list[_Segment] = []


class CocoFile(BaseModel):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category] = []

    def shapes(self, path: Path) -> Iterator[tuple[Path, Shape]]:
        """Each with its picture, in the order of the pictures."""
        categories = {category.id: category for category in self.categories}
        drawn: dict[int | str, list[_Annotation]] = {}
        for annotation in self.annotations:
            if annotation.segmentation or annotation.segments_info:
                drawn.setdefault(annotation.image_id, []).append(annotation)
        if stray := drawn.keys() - {image.id for image in self.images}:
            raise InputError(f"{path} labels the image {stray.pop()}, which it does not list")
        top = path.parent.parent if path.parent.name == "annotations" else path.parent
        subset = path.stem.partition("_")[2]  # as in instances_default.json
        segment_cover = partial(_segment_cover, lru_cache(1)(read_mask_file))  # a picture's segments share one PNG
        places, taken = [top / "images" / subset, top / "images", top / subset, top], dict[Path, str]()
        for image in (image for image in self.images if image.id in drawn):
            picture, size = find_picture(path, image.file_name, places), (image.height, image.width)
            if taken.setdefault(picture, image.file_name) != image.file_name:
                raise InputError(f"{path} labels {taken[picture]} and {image.file_name}, but there is only {picture}")
            for each in drawn[image.id]:
                png = path.with_suffix("") / each.file_name
                covers = [(part.category_id, partial(segment_cover, png, part.id)) for part in each.segments_info]
                for category, cover in covers or [(each.category_id or 0, partial(_cover, each.segmentation, size))]:
                    if not (named := categories.get(category)):
                        raise InputError(f"{path} uses the category {category}, which it does not list")
                    label = CLASSES_AS_KINDS.get(named.supercategory or "")
                    yield picture, Shape(path, named.name, size, cover, label=label)


def coco_files(samples: Iterable[Sample], legend: Legend) -> Files:
    """A run-length mask for each thing, and a crowd for what is left of each kind."""
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for sample in samples:
        name, (height, width) = f"{sample.stem}.jpg", sample.ids.shape
        yield f"images/{name}", sample.jpeg()
        images.append({"id": len(images) + 1, "file_name": name, "width": width, "height": height})
        for kind, inside, is_thing in sample.parts():
            ids = {"id": len(annotations) + 1, "image_id": len(images), "category_id": kind + 1}
            annotations.append(ids | _mask_fields(inside) | {"iscrowd": int(not is_thing)})
    categories = [
        {"id": number, "name": name, "supercategory": CLASS_NAMES[label]}
        for number, (name, label) in enumerate(legend.kinds.items(), 1)
    ]
    about = {"info": {"description": "Model-labelled by Skyground"}, "licenses": [], "categories": categories}
    document = about | {"images": images, "annotations": annotations}
    yield "annotations/instances_default.json", json.dumps(document).encode()


def _mask_fields(inside: Bool) -> dict[str, Any]:
    edges = np.flatnonzero(np.diff(inside.ravel("F"), prepend=False))  # runs go down columns, outside first
    runs = {"counts": np.diff([0, *edges, inside.size]).tolist(), "size": inside.shape}
    return {"segmentation": runs, "area": int(inside.sum()), "bbox": cv2.boundingRect(inside.astype(np.uint8))}


def _cover(shape: _Runs | list[list[float]] | None, size: tuple[int, int]) -> Bool:
    if not isinstance(shape, _Runs):
        return polygons_cover(shape or [], size)
    # pycocotools does not notice runs that end too soon.
    runs, damage = {"counts": shape.counts, "size": size}, ValueError(f"its runs do not add up to {size[1]}x{size[0]}")
    if isinstance(shape.counts, list) and sum(shape.counts) != size[0] * size[1]:
        raise damage
    covered = coco_mask.decode(runs if isinstance(shape.counts, str) else coco_mask.frPyObjects(runs, *size))
    if isinstance(shape.counts, str) and coco_mask.encode(covered)["counts"].decode() != shape.counts:
        raise damage
    return np.asarray(covered, bool)


def _segment_cover(read: Callable[[Path], MaskFile], png: Path, segment: int) -> Bool:
    """A pixel's segment is red + 256 green + 65536 blue."""
    return np.asarray(read(png).rgba.view("<u4")[..., 0] & 0xFFFFFF == segment)
