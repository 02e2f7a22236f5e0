"""Labelled folders: `images/STEM.jpg` (or .png) with `labels/STEM.png`, or `kinds/STEM.png` and a legend, or both."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from skyground.arrays import U8, U64
from skyground.errors import InputError
from skyground.models.classes import CLASS_NAMES, UNKNOWN, VERTICAL
from skyground.models.kinds import SHIPPED_KINDS, Kinds
from skyground.models.labelsets.kind_sets import KindSets
from skyground.models.labelsets.kinds_txt import read_legend
from skyground.models.labelsets.legend import CLASS_LEGEND, KINDS_FILE, KINDS_FOLDER, Legend
from skyground.models.labelsets.masks import Mask, check_shape, read_ids
from skyground.models.labelsets.png import encode_png
from skyground.models.labelsets.samples import Files, Sample
from skyground.models.picture_files import Depth, depth_of, list_pictures, read_picture, refuse_equal_stems


@dataclass(frozen=True)
class LabelledPicture:
    """What every format's reader gives. It has class labels, a kind mask, or both."""

    image_path: Path
    label_path: Path | None
    depth: Depth = field(compare=False, repr=False)  # its folder's
    kind_mask: Mask | None = field(default=None, compare=False)
    legend: Legend | None = field(default=None, compare=False, repr=False)  # its folder's
    labels_win: bool = False  # where the two masks disagree
    both_edited: bool = False  # they agreed when exported, so any disagreement is a correction to one of them

    def read(self) -> tuple[U8, U8]:
        """The HxWx3 picture and its HxW class ids: those of its kinds, if it has no others."""
        try:
            bgr = self.depth.to_eight_bits(read_picture(self.image_path).bgr)
        except InputError as error:
            raise InputError(f"{self.image_path.parent}: {error}") from error
        if self.label_path:
            return bgr, check_shape(read_classes(self.label_path), self.label_path, bgr.shape)
        return bgr, (self.legend or CLASS_LEGEND).classes()[self.read_kinds(bgr)]

    def read_sets(self, sets: KindSets) -> tuple[U8, U64]:
        """The picture, and the kinds that both masks allow."""
        bgr, labels = self.read()
        by_label = sets.by_label[labels]
        if not self.legend:
            return bgr, by_label
        by_kind = sets.by_id(self.legend)[self.read_kinds(bgr)]
        return bgr, np.where(by_kind & by_label, by_kind & by_label, by_label if self.labels_win else by_kind)

    def read_kinds(self, bgr: U8) -> U8:
        """HxW ids of `legend`, for its picture `bgr`."""
        if self.kind_mask is None:
            return np.full(bgr.shape[:2], UNKNOWN, np.uint8)
        return check_shape(self.kind_mask.read(), self.kind_mask.path, bgr.shape)


def labelled_pictures(folder: Path, known: Kinds = SHIPPED_KINDS) -> list[LabelledPicture]:
    """In natural order of their names, so that a labelled sequence plays forward. `known` are the model's kinds."""
    images, labels, kinds = folder / "images", folder / "labels", folder / KINDS_FOLDER
    if not (images.is_dir() and (labels.is_dir() or kinds.is_dir())):
        raise InputError(f"{folder} is not a labelled folder: it needs images/, and labels/ or {KINDS_FOLDER}/")
    legend = find_legend(folder, known) if kinds.is_dir() else None
    _refuse_other_names(labels / KINDS_FILE, known)
    if not legend:
        _refuse_other_names(folder / KINDS_FILE, known)
    paths = pictures_by_name(images, [png.relative_to(top) for top in (labels, kinds) for png in top.rglob("*.png")])
    depth, pictures = depth_of(list(paths.values())), []
    for name, image in paths.items():
        label, kind = labels / f"{name}.png", kinds / f"{name}.png"
        mask = Mask(kind, partial(read_listed, kind, legend)) if legend and kind.is_file() else None
        if not (mask or label.is_file()):
            raise InputError(f"{image} has no labels: {label if labels.is_dir() else kind} is missing")
        pictures.append(LabelledPicture(image, label if label.is_file() else None, depth, mask, legend))
    return pictures


def folder_files(samples: Iterable[Sample], legend: Legend) -> Files:
    for sample in samples:
        yield f"images/{sample.stem}.jpg", sample.jpeg()
        yield f"labels/{sample.stem}.png", encode_png(legend.classes()[sample.ids])
        yield f"{KINDS_FOLDER}/{sample.stem}.png", encode_png(sample.ids)


def with_kind_masks(masks: Mapping[Path, Mask], legend: Legend) -> list[LabelledPicture]:
    """`masks` are by the path of their picture."""
    depth = depth_of(list(masks))
    return [LabelledPicture(image, None, depth, mask, legend) for image, mask in masks.items()]


def pictures_by_name(images: Path, masks: Iterable[Path] = ()) -> dict[str, Path]:
    """Those in `images`, and in each subfolder that the relative paths of `masks` have, by names like `day/shot1`."""
    pictures: dict[str, Path] = {}
    for subfolder in sorted({Path(), *(mask.parent for mask in masks)}):
        found = list_pictures(images / subfolder) if (images / subfolder).is_dir() else []
        refuse_equal_stems(found)
        pictures |= {(subfolder / path.stem).as_posix(): path for path in found}
    if not pictures:
        raise InputError(f"{images} holds no pictures")
    return pictures


def read_classes(path: Path) -> U8:
    labels = read_ids(path)
    if (strange := labels[(labels > VERTICAL) & (labels != UNKNOWN)]).size:
        raise InputError(
            f"{path} holds the value {strange[0]}, but must be a picture of class ids: 0 to {VERTICAL}, or {UNKNOWN}; "
            f"other ids belong in {KINDS_FOLDER}/, with a {KINDS_FILE} that names them"
        )
    return labels


def read_listed(path: Path, legend: Legend) -> U8:
    ids = read_ids(path)
    legend.check(np.flatnonzero(np.bincount(ids.ravel())).tolist(), path)
    return ids


def find_legend(folder: Path, known: Kinds) -> Legend:
    """That of `folder/kinds/`. People put it beside that folder, and Skyground's outputs leave theirs inside."""
    beside, inside = folder / KINDS_FILE, folder / KINDS_FOLDER / KINDS_FILE
    legend = read_legend(inside if inside.is_file() and not beside.is_file() else beside, known)
    for number, names in read_legend(inside, {**known, **legend.kinds}).names.items() if inside.is_file() else ():
        if legend.names.get(number, names) != names:
            raise InputError(f"{beside} and {inside} give the id {number} different names; remove the wrong one")
    return legend


def split_held_out(pictures: Sequence[LabelledPicture]) -> tuple[list[LabelledPicture], list[LabelledPicture]]:
    """The pictures to fit on, and the eighth kept from fitting: in blocks of ten, since neighbours look alike."""
    held_out = [picture for position, picture in enumerate(pictures) if position // 10 % 8 == 3]
    return [picture for position, picture in enumerate(pictures) if position // 10 % 8 != 3], held_out


def split_folders(folders: Iterable[Path]) -> tuple[list[LabelledPicture], list[LabelledPicture]]:
    """The same for labelled folders, each of which is split by itself."""
    splits = [split_held_out(labelled_pictures(folder)) for folder in folders]
    return [each for kept, _ in splits for each in kept], [each for _, held_out in splits for each in held_out]


def _refuse_other_names(path: Path, known: Kinds) -> None:
    """A legend that can only be meant for `labels/` must not be ignored."""
    for number, names in read_legend(path, known, classless=True).names.items() if path.is_file() else ():
        if CLASS_LEGEND.names.get(number) != names:
            raise InputError(
                f"{path} calls the id {number} {'|'.join(names) or 'void'!r}, but labels/ holds only classes "
                f"({', '.join(CLASS_NAMES)}); if it names those masks, rename labels/ to {KINDS_FOLDER}/, "
                "or else remove it"
            )
