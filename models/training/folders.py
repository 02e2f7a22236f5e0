"""Labelled folders: `images/STEM.jpg` (or .png) with `labels/STEM.png`, or `kinds/STEM.png` and a legend, or both."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np

from skyground.arrays import U8, U64
from skyground.errors import InputError
from skyground.models.classes import CLASS_NAMES, UNKNOWN, VERTICAL
from skyground.models.kind_files import CLASS_IDS, KINDS_FILE, KINDS_FOLDER, KindList, find_kind_list, read_kind_list
from skyground.models.kinds import CLASSES_AS_KINDS, SHIPPED_KINDS, Kinds
from skyground.models.mask_files import read_ids
from skyground.models.picture_files import Depth, depth_of, list_pictures, read_picture, refuse_equal_stems
from skyground.models.training.kind_sets import KindSets


class Mask(Protocol):
    @property
    def path(self) -> Path: ...

    def read(self) -> U8:
        """HxW ids, with 255 for void."""


@dataclass(frozen=True)
class ListedMask:
    """A PNG of the ids of a `kinds.txt`."""

    path: Path
    listed: KindList = field(compare=False, repr=False)

    def read(self) -> U8:
        ids = read_ids(self.path)
        self.listed.check(np.unique(ids).tolist(), self.path)
        return ids


@dataclass(frozen=True)
class LabelledPicture:
    """It has class labels, a kind mask, or both."""

    image_path: Path
    label_path: Path | None
    depth: Depth = field(compare=False, repr=False)  # its folder's
    kind_mask: Mask | None = None
    listed: KindList | None = field(default=None, compare=False, repr=False)  # its folder's
    labels_win: bool = False  # where the two masks disagree
    both_edited: bool = False  # they agreed when exported, so any disagreement is a correction to one of them

    def read(self) -> tuple[U8, U8]:
        """The HxWx3 picture and its HxW class ids: those of its kinds, if it has no others."""
        bgr = self._read_picture()
        if self.label_path or not self.listed:
            return bgr, self._read_labels(bgr)
        classes = KindSets(CLASSES_AS_KINDS)
        return bgr, classes.labels(classes.by_id(self.listed))[self.read_kinds(bgr)]

    def read_sets(self, sets: KindSets) -> tuple[U8, U64]:
        """The picture, and the kinds that both masks allow."""
        bgr = self._read_picture()
        by_label = sets.by_label[self._read_labels(bgr)]
        if not self.listed:
            return bgr, by_label
        by_kind = sets.by_id(self.listed)[self.read_kinds(bgr)]
        return bgr, np.where(by_kind & by_label, by_kind & by_label, by_label if self.labels_win else by_kind)

    def read_kinds(self, bgr: U8) -> U8:
        """HxW ids of `listed`, for its picture `bgr`."""
        if self.kind_mask is None:
            return np.full(bgr.shape[:2], UNKNOWN, np.uint8)
        return _sized(self.kind_mask.read(), self.kind_mask.path, bgr)

    def _read_picture(self) -> U8:
        try:
            return self.depth.to_eight_bits(read_picture(self.image_path).bgr)
        except InputError as error:
            raise InputError(f"{self.image_path.parent}: {error}") from error

    def _read_labels(self, bgr: U8) -> U8:
        if self.label_path is None:
            return np.full(bgr.shape[:2], UNKNOWN, np.uint8)
        labels = read_ids(self.label_path)
        if ((labels > VERTICAL) & (labels != UNKNOWN)).any():
            raise InputError(
                f"{self.label_path} must be a picture of class ids: 0 to {VERTICAL}, or {UNKNOWN}; "
                f"other ids belong in {KINDS_FOLDER}/, with a {KINDS_FILE} that names them"
            )
        return _sized(labels, self.label_path, bgr)


def labelled_pictures(folder: Path, known: Kinds = SHIPPED_KINDS) -> list[LabelledPicture]:
    """In natural order of their names, so that a labelled sequence plays forward. `known` are the model's kinds."""
    labels, kinds = folder / "labels", folder / KINDS_FOLDER
    if not ((folder / "images").is_dir() and (labels.is_dir() or kinds.is_dir())):
        raise InputError(f"{folder} is not a labelled folder: it needs images/, and labels/ or {KINDS_FOLDER}/")
    listed = find_kind_list(folder, known) if kinds.is_dir() else None
    _refuse_other_names(labels / KINDS_FILE, known)
    if not listed and (folder / KINDS_FILE).is_file():
        _refuse_other_names(folder / KINDS_FILE, known)
    images = picture_paths(folder / "images")
    depth, pictures = depth_of(images), []
    for image in images:
        label, kind = labels / f"{image.stem}.png", kinds / f"{image.stem}.png"
        mask = ListedMask(kind, listed) if listed and kind.is_file() else None
        if not (mask or label.is_file()):
            raise InputError(f"{image} has no labels: {label if labels.is_dir() else kind} is missing")
        pictures.append(LabelledPicture(image, label if label.is_file() else None, depth, mask, listed))
    return pictures


def picture_paths(folder: Path) -> list[Path]:
    images = list_pictures(folder)
    if not images:
        raise InputError(f"{folder} holds no pictures")
    refuse_equal_stems(images)
    return images


def split_held_out(pictures: Sequence[LabelledPicture]) -> tuple[list[LabelledPicture], list[LabelledPicture]]:
    """The pictures to fit on, and the eighth kept from fitting: in blocks of ten, since neighbours look alike."""
    kept: list[LabelledPicture] = []
    held_out: list[LabelledPicture] = []
    for position, picture in enumerate(pictures):
        (held_out if position // 10 % 8 == 3 else kept).append(picture)
    return kept, held_out


def _refuse_other_names(legend: Path, known: Kinds) -> None:
    """A legend that can only be meant for `labels/` must not be ignored."""
    for number, names in read_kind_list(legend, known, classless=True).names.items() if legend.is_file() else ():
        if CLASS_IDS.get(number) != names:
            raise InputError(
                f"{legend} calls the id {number} {'|'.join(names) or 'void'!r}, but labels/ holds only classes "
                f"({', '.join(CLASS_NAMES)}); if it names those masks, rename labels/ to {KINDS_FOLDER}/, "
                "or else remove it"
            )


def _sized(ids: U8, path: Path, bgr: U8) -> U8:
    if ids.shape != bgr.shape[:2]:
        sizes = [f"{array.shape[1]}x{array.shape[0]}" for array in (ids, bgr)]
        raise InputError(f"{path} is {sizes[0]}, but its picture is {sizes[1]}")
    return ids
