"""Labelled folders: `images/STEM.jpg` (or .png) beside `labels/STEM.png`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from skyground.arrays import U8
from skyground.errors import InputError
from skyground.models.classes import UNKNOWN, VERTICAL
from skyground.models.mask_files import read_ids
from skyground.models.picture_files import Depth, depth_of, list_pictures, read_picture, refuse_equal_stems


@dataclass(frozen=True)
class LabelledPicture:
    image_path: Path
    label_path: Path
    depth: Depth = field(compare=False, repr=False)  # its folder's

    def read(self) -> tuple[U8, U8]:
        """The HxWx3 picture and its HxW class ids."""
        try:
            bgr = self.depth.to_eight_bits(read_picture(self.image_path).bgr)
        except InputError as error:
            raise InputError(f"{self.image_path.parent}: {error}") from error
        labels = read_ids(self.label_path)
        if ((labels > VERTICAL) & (labels != UNKNOWN)).any():
            raise InputError(f"{self.label_path} must be a picture of class ids: 0 to {VERTICAL}, or {UNKNOWN}")
        if labels.shape != bgr.shape[:2]:
            sizes = [f"{array.shape[1]}x{array.shape[0]}" for array in (labels, bgr)]
            raise InputError(f"{self.label_path} is {sizes[0]}, but its picture is {sizes[1]}")
        return bgr, labels


def labelled_pictures(folder: Path) -> list[LabelledPicture]:
    """In natural order of their names, so that a labelled sequence plays forward."""
    if not ((folder / "images").is_dir() and (folder / "labels").is_dir()):
        raise InputError(f"{folder} is not a labelled folder: it needs images/ and labels/")
    images = list_pictures(folder / "images")
    if not images:
        raise InputError(f"{folder / 'images'} holds no pictures")
    refuse_equal_stems(images)
    depth = depth_of(images)
    pictures = [LabelledPicture(path, folder / "labels" / f"{path.stem}.png", depth) for path in images]
    for picture in pictures:
        if not picture.label_path.is_file():
            raise InputError(f"{picture.image_path} has no labels: {picture.label_path} is missing")
    return pictures


def split_held_out(pictures: Sequence[LabelledPicture]) -> tuple[list[LabelledPicture], list[LabelledPicture]]:
    """The pictures to fit on, and the eighth kept from fitting: in blocks of ten, since neighbours look alike."""
    kept: list[LabelledPicture] = []
    held_out: list[LabelledPicture] = []
    for position, picture in enumerate(pictures):
        (held_out if position // 10 % 8 == 3 else kept).append(picture)
    return kept, held_out
