"""Reading key masks as people and labelling tools save them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from skyground.arrays import I32, U8, Bool
from skyground.errors import InputError
from skyground.models.classes import UNKNOWN
from skyground.models.propagation.legend import VOC_VOID, Swatch, assign_ids, read_legend

MOST_CLASSES = 64
_EXPORT_FOLDERS = ("SegmentationClassPNG", "SegmentationClass")  # labelme's and CVAT's names for the class masks
_TRANSPARENT = -1


@dataclass(frozen=True)
class KeyMask:
    path: Path
    ids: tuple[int, ...]  # the class of each of the file's distinct values, in ascending order of value
    binary: bool

    def read(self) -> U8:
        """Class ids (HxW), with 255 for void."""
        codes, _ = _decode(self.path, self.binary)
        return np.array(self.ids, np.uint8)[np.searchsorted(np.unique(codes), codes)]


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
    swatches = {path: _decode(path, binary)[1] for path in paths.values()}
    ids, names = assign_ids(swatches, {path: None if binary else read_legend(path, folder) for path in swatches})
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


def _decode(path: Path, binary: bool) -> tuple[I32, list[Swatch]]:
    """A code for each pixel, and what the distinct codes are, in ascending order."""
    try:
        with Image.open(path, formats=["PNG"]) as image:
            mode, palette = image.mode, image.getpalette() or []
            plain, rgba = np.asarray(image).astype(np.int32), np.asarray(image.convert("RGBA"))
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as a PNG file: {error}") from error
    opaque = rgba[..., 3] >= 128
    if binary:
        codes = _object_on_ground(rgba, opaque, plain if mode == "P" else rgba[..., :3].max(2))
    elif mode == "P":
        codes = np.where(opaque, plain, _TRANSPARENT)
    elif mode in ("RGB", "RGBA", "LA"):
        codes = np.where(opaque, rgba[..., :3] @ np.array([1 << 16, 1 << 8, 1], np.int32), _TRANSPARENT)
    else:
        codes = plain
    distinct = np.unique(codes).tolist()
    if len(distinct) > MOST_CLASSES + 1:
        raise InputError(
            f"{path} holds {len(distinct)} different values, and a mask has at most {MOST_CLASSES} classes; "
            "save it without smoothing, or pass --binary for one object on black"
        )
    if binary or mode not in ("P", "RGB", "RGBA", "LA"):
        if distinct[-1] > UNKNOWN:
            raise InputError(f"{path} holds the value {distinct[-1]}; class ids run from 0 to 254, and 255 is void")
        return codes, [Swatch(code) for code in distinct]
    if mode == "P":
        entries = (Swatch(code, tuple(palette[3 * code : 3 * code + 3])) for code in distinct)
        return codes, [Swatch() if entry.number == _TRANSPARENT else entry for entry in entries]
    return codes, [Swatch(colour=None if code == _TRANSPARENT else tuple(code.to_bytes(3, "big"))) for code in distinct]


def _object_on_ground(rgba: U8, opaque: Bool, numbers: I32) -> I32:
    """0, 1 or void. `numbers` are the palette indices, or else the grey levels."""
    brightness = rgba[..., :3].max(2)
    # Half of the brightest value cuts a soft edge in its middle. Ids and dark class colours have no such edge.
    soft = len(np.unique(brightness)) > MOST_CLASSES
    shape = brightness > (brightness.max() // 2 if soft else 0) if opaque.all() else opaque
    void = (rgba[..., :3] == VOC_VOID).all(2)
    if numbers[numbers != UNKNOWN].max(initial=0) <= MOST_CLASSES:  # small ids, so 255 is not the top of an edge
        void |= numbers == UNKNOWN
    # With nothing else on the ground, what looks like void is the object.
    has_void = not soft and (shape & ~void).any()
    return np.where(shape & void & has_void, UNKNOWN, shape).astype(np.int32)
