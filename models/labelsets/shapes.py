"""What COCO and labelme share: JSON files that name a picture, and the shapes drawn on it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PureWindowsPath

import numpy as np
from numpy.typing import ArrayLike
from pycocotools import mask as coco_mask

from skyground.arrays import U8, Bool
from skyground.errors import InputError
from skyground.models.classes import UNKNOWN
from skyground.models.kinds import Kinds
from skyground.models.labelsets.folders import LabelledPicture, with_kind_masks
from skyground.models.labelsets.legend import declare, make_legend
from skyground.models.labelsets.masks import Mask, check_shape
from skyground.models.picture_files import MAX_SIDE, check_size


@dataclass(frozen=True)
class Shape:
    file: Path
    name: str  # of its kind
    size: tuple[int, int]  # its picture's height and width
    cover: Callable[[], Bool]
    layer: int = 0  # a higher one lies on top; within a layer the smaller shape does, as a correction usually is
    label: int | None = None  # its kind's class, where the file says it


def drawn_pictures(folder: Path, shapes: Mapping[Path, Sequence[Shape]], known: Kinds) -> list[LabelledPicture]:
    """`shapes` are by the path of their picture. What none of them covers is not labelled."""
    classes = {shape.name: shape.label for each in shapes.values() for shape in each}
    names = list(classes)
    if not 0 < len(names) < UNKNOWN:
        raise InputError(f"{folder} must hold masks or polygons, of 1 to {UNKNOWN - 1} categories; boxes are no use")
    for name, label in classes.items():
        known = known if label is None else declare(known, name, label, known)
    masks = {image: Mask(each[0].file, partial(_paint, image, each, names)) for image, each in shapes.items()}
    return with_kind_masks(masks, make_legend(folder, {number: [name] for number, name in enumerate(names)}, known))


def find_picture(file: Path, name: str, places: Sequence[Path]) -> Path:
    """`name` may be a path on another machine, so the longest ending of it that is found in one of `places` counts."""
    parts = PureWindowsPath(name).as_posix().split("/")
    for ending in ("/".join(parts[start:]) for start in range(len(parts))):
        for place in places:
            if (place / ending).is_file():
                return place / ending
    raise InputError(f"{file} labels {name}, which is not in {places[0]}; export it with its images")


def polygons_cover(polygons: Sequence[ArrayLike], size: tuple[int, int]) -> Bool:
    """Corners are x and y, counted from the picture's edge."""
    corners = [np.reshape(polygon, (-1, 2)).clip(-MAX_SIDE, MAX_SIDE).ravel().tolist() for polygon in polygons]
    if not (corners := [each for each in corners if len(each) >= 6]):  # pycocotools takes four numbers for a box
        return np.zeros(size, bool)
    return np.asarray(coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(corners, *size))), bool)


def _paint(image: Path, shapes: Sequence[Shape], names: list[str]) -> U8:
    check_size(*shapes[0].size[::-1])
    ids, top = np.full(shapes[0].size, UNKNOWN, np.uint8), np.full(shapes[0].size, -np.inf)
    for shape in shapes:
        try:
            covered = check_shape(shape.cover().view(np.uint8), shape.file, ids.shape) > 0
        except (ValueError, OSError) as error:
            raise InputError(f"{shape.file}: a shape in {image.name} is damaged: {error}") from error
        height = shape.layer - covered.mean()
        on_top = covered & (height >= top)
        ids[on_top], top[on_top] = names.index(shape.name), height
    return ids
