"""Labelled folders: `images/STEM.jpg` (or .png) beside `labels/STEM.png`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from skyground.arrays import U8
from skyground.errors import InputError
from skyground.models.classes import UNKNOWN, VERTICAL
from skyground.models.picture_files import is_picture


@dataclass(frozen=True)
class LabelledPicture:
    image_path: Path
    label_path: Path

    def read(self) -> tuple[U8, U8]:
        """The HxWx3 picture and its HxW class ids."""
        bgr, labels = _decode(self.image_path, cv2.IMREAD_COLOR), _decode(self.label_path, cv2.IMREAD_UNCHANGED)
        if labels.ndim == 3 and (labels[..., :3] == labels[..., :1]).all():
            labels = labels[..., 0]
        if labels.ndim != 2 or ((labels > VERTICAL) & (labels != UNKNOWN)).any():
            raise InputError(f"{self.label_path} must be a grey picture of class ids: 0 to {VERTICAL}, or {UNKNOWN}")
        if labels.shape != bgr.shape[:2]:
            sizes = [f"{array.shape[1]}x{array.shape[0]}" for array in (labels, bgr)]
            raise InputError(f"{self.label_path} is {sizes[0]}, but its picture is {sizes[1]}")
        return bgr, labels.astype(np.uint8)


def labelled_pictures(folder: Path) -> list[LabelledPicture]:
    """In natural order of their names, so that a labelled sequence plays forward."""
    if not ((folder / "images").is_dir() and (folder / "labels").is_dir()):
        raise InputError(f"{folder} is not a labelled folder: it needs images/ and labels/")
    images = list(filter(is_picture, (folder / "images").iterdir()))
    if not images:
        raise InputError(f"{folder / 'images'} holds no pictures")
    pictures = [LabelledPicture(path, folder / "labels" / f"{path.stem}.png") for path in sorted(images, key=_natural)]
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


def _natural(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(24), path.name)


def _decode(path: Path, mode: int) -> U8:
    data = np.fromfile(path, np.uint8)
    picture = cv2.imdecode(data, mode) if data.size else None
    if picture is None:
        raise InputError(f"{path} is not a readable picture")
    return np.asarray(picture)
