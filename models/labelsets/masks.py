"""Reading a mask's PNG file, and which id each of its values stands for."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, UnidentifiedImageError

from skyground.arrays import I32, U8, Bool
from skyground.errors import InputError
from skyground.models.classes import CLASS_NAMES, PALETTE, UNKNOWN

Colour = tuple[int, ...]  # red, green, blue

VOC_VOID = (224, 224, 192)
TRANSPARENT = -1
_BIT_DEPTH_AT = 24  # in a PNG file


def voc_colour(label: int) -> Colour:
    """The PASCAL VOC colour, which labelme uses: the id's bits are dealt to the channels from their top bit down."""
    return tuple(sum((label >> (3 * bit + channel) & 1) << (7 - bit) for bit in range(3)) for channel in range(3))


KNOWN_PALETTES: list[dict[Colour, int]] = [
    {tuple(PALETTE[label].tolist()): label for label in (*range(len(CLASS_NAMES)), UNKNOWN)},
    {voc_colour(label): label for label in range(256)},
]


@dataclass(frozen=True)
class Mask:
    """A mask of any format. Its pixels stay on disk until they are read."""

    path: Path
    read: Callable[[], U8]  # HxW ids, with 255 for void

    @cached_property
    def ids(self) -> tuple[int, ...]:
        return tuple(np.unique(self.read()).tolist())

    def mapped(self, change: Callable[[U8], U8]) -> "Mask":
        return Mask(self.path, lambda: change(self.read()))


@dataclass(frozen=True)
class MaskValue:
    """One distinct value of a mask: a grey level has a number, a palette entry both fields, transparency neither."""

    number: int | None = None
    colour: Colour | None = None


@dataclass(frozen=True, eq=False)
class MaskFile:
    """A PNG's pixels as it stores them."""

    path: Path
    codes: I32  # HxW grey levels, palette indices or 0xRRGGBB; TRANSPARENT in the last two
    rgba: U8
    palette: list[Colour]  # empty unless the codes are indices
    is_grey: bool  # whether the codes are grey levels

    @property
    def opaque(self) -> Bool:
        return self.rgba[..., 3] >= 128

    def value(self, code: int) -> MaskValue:
        if code == TRANSPARENT:
            return MaskValue()
        if self.palette:
            return MaskValue(code, self.palette[code])
        if not self.is_grey:
            return MaskValue(colour=tuple(code.to_bytes(3, "big")))
        if code > UNKNOWN:
            raise InputError(f"{self.path} holds the value {code}; class ids run from 0 to 254, and 255 is void")
        return MaskValue(code)

    def recoded(self, ids: Sequence[int]) -> U8:
        """HxW. `ids` has one for each distinct code, in ascending order."""
        return np.array(ids, np.uint8)[np.searchsorted(np.unique(self.codes), self.codes)]


def read_ids(path: Path) -> U8:
    """HxW ids from a grey, palette, 16-bit or grey-as-RGB PNG, by this file alone. Transparent pixels are void."""
    file = read_mask_file(path)
    values = [file.value(code) for code in np.unique(file.codes).tolist()]
    colours = [value.colour for value in values if value.colour]
    numbers = {value: UNKNOWN if value.number is None else value.number for value in values}
    if all(map(_is_grey, file.palette or colours)) and len(set(colours)) == len(colours):
        numbers |= {value: value.colour[0] for value in values if value.colour}
    elif not file.palette:
        raise InputError(f"{path} is in colour; save it as a grey or palette picture of class ids")
    elif not all(map(_is_grey, colours)):
        known, unknown_colours = number_values(set(values))
        numbers = numbers if unknown_colours else known
    return file.recoded([numbers[value] for value in values])


def check_shape(ids: U8, path: Path, shape: tuple[int, ...]) -> U8:
    if ids.shape != shape[:2]:
        raise InputError(f"{path} is {ids.shape[1]}x{ids.shape[0]}, but its picture is {shape[1]}x{shape[0]}")
    return ids


def read_mask_file(path: Path) -> MaskFile:
    try:
        png = path.read_bytes()
        with Image.open(io.BytesIO(png), formats=["PNG"]) as image:
            mode, entries = image.mode, image.getpalette() or []
            plain, rgba = np.asarray(image).astype(np.int32), np.array(image.convert("RGBA"))
    except UnidentifiedImageError as error:
        raise InputError(f"{path} cannot be read as a PNG file; save it as one") from error
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as a PNG file: {error}") from error
    opaque = rgba[..., 3] >= 128
    if mode == "P":
        entries += [0] * (3 * 256 - len(entries))
        palette = [tuple(entries[at : at + 3]) for at in range(0, 3 * 256, 3)]
        return MaskFile(path, np.where(opaque, plain, TRANSPARENT), rgba, palette, is_grey=False)
    if mode not in ("RGB", "RGBA", "LA"):
        return MaskFile(path, plain, rgba, [], is_grey=True)
    if png[_BIT_DEPTH_AT] == 16 and not rgba[..., :3].any():
        # Pillow keeps only the high bytes of 16-bit colour, and ids are in the low ones.
        rgba[..., :3] = np.asarray(cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_UNCHANGED))[..., 2::-1]
    colours = rgba[..., :3] @ np.array([1 << 16, 1 << 8, 1], np.int32)
    return MaskFile(path, np.where(opaque, colours, TRANSPARENT), rgba, [], is_grey=False)


def number_values(values: set[MaskValue]) -> tuple[dict[MaskValue, int], dict[int, str]]:
    """Reads all the masks by one rule, so that a colour means the same in each."""
    coloured = {value: value.colour for value in values if value.colour is not None}
    colours = set(coloured.values())
    numbers = {value: UNKNOWN if value.number is None else value.number for value in values}
    # Editors renumber a palette as they save, so its indices count only while all the files agree on them.
    indices = {value.number for value in coloured}
    indexed = None not in indices and len(indices) == len(colours) == len(coloured)
    known = next((palette for palette in KNOWN_PALETTES if colours <= palette.keys()), None)
    names = {}
    if all(map(_is_grey, colours)) and not (indexed and colours == {(0, 0, 0), (255, 255, 255)}):
        known = {colour: colour[0] for colour in colours}
    elif known is None and indexed:
        return numbers, {}
    elif known is None:
        known = {colour: label for label, colour in enumerate(sorted(colours))}
        names = {label: f"#{bytes(colour).hex()}" for colour, label in known.items()}
    return numbers | {value: known[colour] for value, colour in coloured.items()}, names


def _is_grey(colour: Colour) -> bool:
    return len(set(colour)) == 1
