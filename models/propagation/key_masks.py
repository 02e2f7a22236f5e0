"""Reading key masks as people and labelling tools save them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from skyground.arrays import I32, U8
from skyground.errors import InputError
from skyground.models.classes import UNKNOWN
from skyground.models.mask_files import VOC_VOID, MaskFile, Swatch, read_mask_file
from skyground.models.propagation.legend import Legend, assign_ids, read_legend
from skyground.models.propagation.soft_edges import MOST_CLASSES, find_blends

_EXPORT_FOLDERS = ("SegmentationClassPNG", "SegmentationClass")  # labelme's and CVAT's names for the class masks


@dataclass(frozen=True)
class KeyMask:
    path: Path
    ids: tuple[int, ...]  # the class of each of the file's distinct values, in ascending order of value
    binary: bool

    def read(self) -> U8:
        """Class ids (HxW), with 255 for void."""
        file = read_mask_file(self.path)
        codes = _object_on_ground(file) if self.binary else file.codes
        return np.array(self.ids, np.uint8)[np.searchsorted(np.unique(codes), codes)]


@dataclass(frozen=True)
class MadeKey(KeyMask):
    """A key that is worked out from others. Its `ids` are those that may occur."""

    make: Callable[[], U8]

    def read(self) -> U8:
        return self.make()


@dataclass(frozen=True)
class Keys(Mapping[str, KeyMask]):
    """A folder's key masks, by the name of their frame. The pixels stay on disk until they are read."""

    masks: dict[str, KeyMask]
    names: dict[int, str]  # by class id, where the masks came with names, or with colours of their own

    def __getitem__(self, name: str) -> KeyMask:
        return self.masks[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.masks)

    def __len__(self) -> int:
        return len(self.masks)

    @property
    def classes(self) -> list[int]:
        """The ids that occur, in order."""
        return sorted({label for mask in self.masks.values() for label in mask.ids} - {UNKNOWN})

    def without(self, names: Iterable[str]) -> "Keys":
        left_out = set(names)
        return Keys({name: mask for name, mask in self.masks.items() if name not in left_out}, self.names)


def read_keys(folder: Path, binary: bool = False) -> Keys:
    """The masks in `folder`, if any. With `binary`, the ground (transparent, or else black) is 0 and objects are 1."""
    paths = _find_masks(folder)
    legends = {path: None if binary else read_legend(path, folder) for path in paths.values()}
    swatches = {path: _swatches(read_mask_file(path), legend, binary) for path, legend in legends.items()}
    ids, names = assign_ids(swatches, legends)
    keys = Keys({name: KeyMask(path, tuple(ids[path]), binary) for name, path in paths.items()}, names)
    if len(keys.classes) > MOST_CLASSES or any(max(found) > UNKNOWN for found in ids.values()):
        raise InputError(f"the masks in {folder} hold more than {MOST_CLASSES} classes between them")
    return keys


def _find_masks(folder: Path) -> dict[str, Path]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; key masks are PNG files in a folder")
    folder = next((folder / name for name in _EXPORT_FOLDERS if (folder / name).is_dir()), folder)
    masks: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if (path / "label.png").is_file():  # labelme exports a folder for each picture
            name, path = path.name.removesuffix("_json"), path / "label.png"
        elif path.suffix.lower() == ".png":
            name = path.stem
        else:
            continue
        if masks.setdefault(name, path) != path:
            raise InputError(f"{masks[name]} and {path} are both masks of {name}; remove one")
    return masks


def _swatches(file: MaskFile, legend: Legend | None, binary: bool) -> list[Swatch]:
    """What the file's distinct values are, in ascending order. The blends of a smoothed edge are void."""
    if binary:
        return [Swatch(code) for code in np.unique(_object_on_ground(file)).tolist()]
    distinct, blends = np.unique(file.codes).tolist(), find_blends(file, legend.colours if legend else ())
    if len(distinct) - len(blends) > MOST_CLASSES + 1:
        raise InputError(
            f"{file.path} holds {len(distinct)} different values, and a mask has at most {MOST_CLASSES} classes; "
            "save it without smoothing, or pass --binary for one object on black"
        )
    return [Swatch() if code in blends else file.swatch(code) for code in distinct]


def _object_on_ground(file: MaskFile) -> I32:
    """0, 1 or void."""
    rgb, opaque = file.rgba[..., :3].copy(), file.opaque
    blends = find_blends(file)
    edge = np.isin(file.codes, list(blends))
    rgb[edge] = np.array([blends[code] for code in file.codes[edge].tolist()]).reshape(-1, 3)
    brightness = rgb.max(2)
    numbers = file.codes if file.palette else brightness
    # Half of the brightest value cuts a soft edge in its middle. Ids and dark class colours have no such edge.
    soft = len(np.unique(brightness)) > MOST_CLASSES
    shape = brightness > (brightness.max() // 2 if soft else 0) if opaque.all() else opaque
    void = (rgb == VOC_VOID).all(2)
    if numbers[numbers != UNKNOWN].max(initial=0) <= MOST_CLASSES:  # small ids, so 255 is not the top of an edge
        void |= numbers == UNKNOWN
    # With nothing else on the ground, what looks like void is the object.
    has_void = not soft and (shape & ~void).any()
    return np.where(shape & void & has_void, UNKNOWN, shape).astype(np.int32)
