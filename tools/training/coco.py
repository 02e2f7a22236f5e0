"""COCO annotations as kind masks. What no annotation covers is not labelled."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from skyground.arrays import U8, Bool
from skyground.errors import InputError
from skyground.models.classes import UNKNOWN
from skyground.models.kind_files import KINDS_FILE, declare, name_ids, read_kind_list
from skyground.models.kinds import CLASSES_AS_KINDS, Kinds
from skyground.models.picture_files import MAX_SIDE, depth_of
from skyground.models.training.folders import LabelledPicture


class _Image(BaseModel):
    id: int
    file_name: str
    width: int = Field(ge=1, le=MAX_SIDE)
    height: int = Field(ge=1, le=MAX_SIDE)


class _Category(BaseModel):
    id: int
    name: str
    supercategory: str | None = None


class _Runs(BaseModel):
    counts: list[NonNegativeInt] | str


class _Annotation(BaseModel):
    image_id: int
    category_id: int
    segmentation: _Runs | list[list[float]] | None = None


class _File(BaseModel):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]


@dataclass(frozen=True, eq=False)
class _Mask:
    path: Path
    image: _Image
    shapes: list[tuple[int, _Runs | list[list[float]]]]  # each with its id

    def read(self) -> U8:
        """COCO has no order of depth, so the smaller of two shapes lies on top: a correction usually is."""
        ids = np.full((self.image.height, self.image.width), UNKNOWN, np.uint8)
        smallest = np.full(ids.shape, ids.size + 1, np.int32)
        for number, shape in self.shapes:
            try:
                covered = _cover(shape, *ids.shape)
            except ValueError as error:
                raise InputError(f"{self.path}: a shape in {self.image.file_name} is damaged: {error}") from error
            on_top = covered & (covered.sum() <= smallest)
            ids[on_top], smallest[on_top] = number, covered.sum()
        return ids


def coco_pictures(folder: Path, files: Sequence[Path], known: Kinds) -> list[LabelledPicture]:
    """A category's class is its `supercategory`, or is in `known` or in a `kinds.txt` at the top."""
    if (folder / KINDS_FILE).is_file():
        known = {**known, **read_kind_list(folder / KINDS_FILE, known, classless=True).kinds}
    numbers: dict[str, int] = {}
    masks: dict[Path, _Mask] = {}
    for path in files:
        content, shapes = _read(path), defaultdict(list)
        categories = {category.id: category for category in content.categories}
        for annotation in content.annotations:
            if (category := categories.get(annotation.category_id)) is None:
                raise InputError(f"{path} uses the category {annotation.category_id}, which it does not list")
            if annotation.segmentation:
                label = CLASSES_AS_KINDS.get(category.supercategory or "")
                if label is not None and category.name not in numbers:
                    known = declare(known, category.name, label, known)
                number = numbers.setdefault(category.name, len(numbers))
                shapes[annotation.image_id].append((number, annotation.segmentation))
        for image in content.images:
            if image.id in shapes:
                masks[_find_picture(folder, path, image.file_name)] = _Mask(path, image, shapes[image.id])
    if not masks or len(numbers) >= UNKNOWN:
        raise InputError(f"{files[0]} must hold masks or polygons, of 1 to {UNKNOWN - 1} categories; boxes are no use")
    listed = name_ids(files[0], {number: [name] for name, number in numbers.items()}, known)
    depth = depth_of(list(masks))
    return [LabelledPicture(image, None, depth, mask, listed) for image, mask in masks.items()]


def _read(path: Path) -> _File:
    try:
        return _File.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{path} is not a COCO file: {'.'.join(map(str, first['loc']))} {first['msg']}") from error
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path} cannot be read: {error}") from error


def _find_picture(folder: Path, file: Path, name: str) -> Path:
    subset = file.stem.partition("_")[2]  # as in instances_default.json
    for place in (folder / "images" / subset, folder / "images", folder / subset, folder):
        if (place / name).is_file():
            return place / name
    raise InputError(f"{file} labels {name}, which is not in {folder / 'images'}; export it with its images")


def _cover(shape: _Runs | list[list[float]], height: int, width: int) -> Bool:
    if isinstance(shape, _Runs):
        counts = _unpacked(shape.counts) if isinstance(shape.counts, str) else shape.counts
        if sum(counts) != height * width or min(counts) < 0:
            raise ValueError(f"its runs do not add up to {width}x{height}")
        return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(width, height).T
    covered = np.zeros((height, width), np.uint8)
    for polygon in filter(None, shape):
        corners = np.reshape(polygon, (-1, 2)).clip(-MAX_SIDE, MAX_SIDE) - 0.5  # from pixels' edges to their centres
        cv2.fillPoly(covered, [np.rint(16 * corners).astype(np.int32)], (1,), shift=4)
    return covered > 0


def _unpacked(text: str) -> list[int]:
    """Five bits to a character, low ones first; from the fourth on, each count is a step from the one two before."""
    counts, value, bits = list[int](), 0, 0
    for code in (ord(character) - 48 for character in text):
        value, bits = value | (code & 31) << bits, bits + 5
        if not code & 32:
            value -= (1 << bits) * bool(code & 16)
            counts.append(value + (counts[-2] if len(counts) > 2 else 0))
            value = bits = 0
    return counts
