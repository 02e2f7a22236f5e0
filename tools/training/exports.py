"""Labelled pictures from wherever they were corrected: a labelled folder, or CVAT's or COCO's layout, zipped or not."""

import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from skyground.errors import InputError
from skyground.models.kind_files import KINDS_FOLDER
from skyground.models.kinds import Kinds
from skyground.models.picture_files import depth_of
from skyground.models.training.folders import LabelledPicture, labelled_pictures, picture_paths
from skyground.stream.sinks.mask_png import is_ours
from skyground.tools.propagation.key_kinds import as_classes, read_named_keys
from skyground.tools.training.coco import coco_pictures

_MOST_FILES = 200_000  # in a zip


@contextmanager
def open_labelled(source: Path, known: Kinds) -> Iterator[list[LabelledPicture]]:
    """`known` are the model's kinds, and any others whose class has been given."""
    with unzipped(source) as folder:
        annotations = sorted(folder.glob("annotations/[!.]*.json")) or sorted(folder.glob("[!.]*.json"))
        if (folder / "labels").is_dir() or (folder / KINDS_FOLDER).is_dir():
            yield [_with_edits(each, folder) for each in labelled_pictures(folder, known)]
        elif any(folder.glob("SegmentationClass*/")):
            yield _voc_pictures(folder, known)
        else:
            yield coco_pictures(folder, annotations, known) if annotations else labelled_pictures(folder, known)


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
                files = archive.infolist()
                if (
                    len(files) > _MOST_FILES
                    or sum(file.file_size for file in files) > shutil.disk_usage(scratch).free / 2
                ):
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
    """CVAT's "Segmentation mask" and labelme's VOC export. A picture with no mask was not labelled."""
    images = next((folder / name for name in ("JPEGImages", "images") if (folder / name).is_dir()), None)
    if images is None:
        raise InputError(
            f"{folder} holds masks but no pictures; export it with its images, or give it as the --keys of their source"
        )
    named = read_named_keys(folder, known)
    masks, listed = named.keys, named.listed or as_classes(named.keys, folder)
    paths = {path.stem: path for path in picture_paths(images)}
    if not masks:
        raise InputError(f"{folder} holds no masks")
    if stray := masks.keys() - paths.keys():
        raise InputError(f"{masks[min(stray)].path} has no picture in {images}")
    depth = depth_of(list(paths.values()))
    return [LabelledPicture(path, None, depth, masks[name], listed) for name, path in paths.items() if name in masks]
