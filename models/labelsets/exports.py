"""Labelled pictures from wherever they were corrected, zipped or not. This finds which format's reader they need."""

import json
import logging
import shutil
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from natsort import natsorted
from pydantic import ValidationError

from skyground.configs.text_files import read_text
from skyground.errors import InputError
from skyground.models.kinds import Kinds
from skyground.models.labelsets.coco import CocoFile, coco_files
from skyground.models.labelsets.folders import (
    LabelledPicture,
    folder_files,
    labelled_pictures,
    pictures_by_name,
    with_kind_masks,
)
from skyground.models.labelsets.keys import read_keys
from skyground.models.labelsets.kinds_txt import with_listed_kinds
from skyground.models.labelsets.labelme import LabelmeFile
from skyground.models.labelsets.legend import KINDS_FOLDER
from skyground.models.labelsets.png import is_ours
from skyground.models.labelsets.shapes import Shape, drawn_pictures
from skyground.models.labelsets.voc import MASK_FOLDERS, cvat_files

_log = logging.getLogger(__name__)

WRITERS = {"folder": folder_files, "cvat": cvat_files, "coco": coco_files}

_MOST_FILES = 200_000  # in a zip
_LARGEST_JSON_MB = 1000  # twice COCO's own training file


@contextmanager
def open_labelled(source: Path, known: Kinds) -> Iterator[list[LabelledPicture]]:
    """`known` are the model's kinds, and any others whose class has been given."""
    with unzipped(source) as folder:
        if (folder / "images").is_dir() and any((folder / name).is_dir() for name in ("labels", KINDS_FOLDER)):
            yield [_with_edits(each, folder) for each in labelled_pictures(folder, known)]
        elif any((folder / name).is_dir() for name in MASK_FOLDERS):
            yield _voc_pictures(folder, known)
        else:
            yield _json_pictures(folder, with_listed_kinds(known, folder))


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


@contextmanager
def unzipped(path: Path) -> Iterator[Path]:
    """A folder as it is, or a zip's content in a temporary one. Errors name the zip."""
    if not is_zip(path):
        yield path
        return
    with TemporaryDirectory(prefix="skyground-") as scratch:
        try:
            with zipfile.ZipFile(path) as archive:
                files, room = archive.infolist(), shutil.disk_usage(scratch).free / 2
                if len(files) > _MOST_FILES or sum(file.file_size for file in files) > room:
                    raise InputError(f"{path} is too large for the temporary folder; unzip it, and give that folder")
                archive.extractall(scratch)
        except (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError) as error:
            raise InputError(f"{path} cannot be unzipped: {error}") from error
        inside = [entry for entry in Path(scratch).iterdir() if not entry.name.startswith((".", "__MACOSX"))]
        try:
            yield inside[0] if len(inside) == 1 and inside[0].is_dir() else Path(scratch)
        except InputError as error:
            raise InputError(str(error).replace(scratch, str(path))) from error


def _with_edits(picture: LabelledPicture, folder: Path) -> LabelledPicture:
    """Notes whether a person corrected the classes that Skyground exported, and its kinds too."""
    labels, kinds = picture.label_path, picture.kind_mask
    if not (labels and kinds) or is_ours(labels):
        return picture
    if is_ours(kinds.path):
        return replace(picture, labels_win=True)
    return replace(picture, both_edited=(folder / "frames.csv").is_file())


def _voc_pictures(folder: Path, known: Kinds) -> list[LabelledPicture]:
    """A picture with no mask was not labelled."""
    images = next((folder / name for name in ("JPEGImages", "images") if (folder / name).is_dir()), None)
    if images is None:
        raise InputError(
            f"{folder} holds masks but no pictures; export it with its images, or give it as the `keys` of their source"
        )
    if not (masks := read_keys(folder, known, classless=False)):
        raise InputError(f"{folder} holds no masks")
    paths = pictures_by_name(images, map(Path, masks))
    if stray := masks.keys() - paths.keys():
        raise InputError(f"{masks[min(stray)].path} has no picture in {images}")
    return with_kind_masks({path: masks[name] for name, path in paths.items() if name in masks}, masks.named(folder))


def _json_pictures(folder: Path, known: Kinds) -> list[LabelledPicture]:
    """Every COCO and labelme file counts, in subfolders too: a picture's things and stuff, or splits, come apart."""
    paths = natsorted(path for path in folder.rglob("*.json") if "/." not in f"/{path.relative_to(folder)}")
    shapes: dict[Path, list[Shape]] = {}
    for path in paths:
        for picture, shape in _read_shapes(path):
            shapes.setdefault(picture, []).append(shape)
    if not paths:
        raise InputError(
            f"{folder} is not a labelled folder: it needs images/, and labels/ or {KINDS_FOLDER}/; "
            "nor does it hold SegmentationClass/, or JSON files of COCO or labelme"
        )
    return drawn_pictures(folder, shapes, known)


def _read_shapes(path: Path) -> Iterable[tuple[Path, Shape]]:
    try:
        content = json.loads(read_text(path, most_mb=_LARGEST_JSON_MB))
        if isinstance(content, dict) and "annotations" in content:
            return CocoFile.model_validate(content).shapes(path)
        if isinstance(content, dict) and "shapes" in content:
            return LabelmeFile.model_validate(content).shapes(path)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise InputError(f"{path} is damaged at {place}: {first['msg']}") from error
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error
    _log.warning("%s is not a COCO or labelme file, and is passed over", path)
    return ()
