"""The one loader of picture files, and their one order, for sources and labelled folders alike."""

import io
import logging
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from natsort import natsort_keygen, ns
from numpy.typing import NDArray
from PIL import ExifTags, Image

from skyground.arrays import U8
from skyground.errors import InputError

log = logging.getLogger(__name__)

PICTURE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"}

# As large as a result can describe. 16K video fits.
MAX_PIXELS, MAX_SIDE = 1 << 27, 1 << 15
SIZE_LIMIT = f"the limit of {MAX_PIXELS:,} pixels and {MAX_SIDE:,} a side"

_DECIMAL = re.compile(r"(?<!\d)(?<!\d\.)(\d+)\.(\d+)(?!\.?\d)")  # 12.5, but no part of 2024.12.5
_DEPTH_SAMPLE = 16  # pictures
_HOT_SHARE = 0.001  # of a picture's values


class DamagedFrameError(InputError):
    """One frame cannot be decoded. Those after it may still be whole."""


class Orientation(NamedTuple):
    """What makes a stored picture upright: swap its axes, and then mirror it."""

    swap: bool = False
    flip_x: bool = False
    flip_y: bool = False

    def apply(self, pixels: Any) -> Any:
        pixels = cv2.transpose(pixels) if self.swap else pixels
        pixels = cv2.flip(pixels, 1) if self.flip_x else pixels
        return cv2.flip(pixels, 0) if self.flip_y else pixels


# By degrees of clockwise turn.
TURNS = {
    0: Orientation(),
    90: Orientation(swap=True, flip_x=True),
    180: Orientation(flip_x=True, flip_y=True),
    270: Orientation(swap=True, flip_y=True),
}
_EXIF_ORIENTATIONS = {
    2: Orientation(flip_x=True),
    3: TURNS[180],
    4: Orientation(flip_y=True),
    5: Orientation(swap=True),
    6: TURNS[90],
    7: Orientation(swap=True, flip_x=True, flip_y=True),
    8: TURNS[270],
}


class Decoded(NamedTuple):
    bgr: NDArray[Any]  # HxWx3 of 8 or 16 bits, upright
    orientation: Orientation = TURNS[0]  # what made it so


class Depth:
    """Cameras put 10 or 12 bits at the bottom of 16, and no header says so.

    A dark picture fits in fewer bits than a bright one, so the depth is the least that holds a sample from all over
    the source, but for hot and invalid pixels.
    """

    def __init__(self, loaders: Callable[[], Iterable[Callable[[], Decoded]]], count: int) -> None:
        """`loaders` gives one for each of the source's `count` pictures. It is called only if one has 16 bits."""
        self._loaders, self._stride = loaders, count // _DEPTH_SAMPLE + 1

    def to_eight_bits(self, values: NDArray[Any]) -> U8:
        return values if values.dtype == np.uint8 else np.minimum(values >> (self._bits - 8), 255).astype(np.uint8)

    @cached_property
    def _bits(self) -> int:
        bits = 10
        for load in islice(self._loaders(), 0, None, self._stride):
            with suppress(InputError):  # it is reported when its turn comes
                values = load().bgr
                valid = values < 2**16 - 1
                while bits < 16 and np.count_nonzero(valid & (values >= 2**bits)) > _HOT_SHARE * values.size:
                    bits = 12 if bits == 10 else 16
            if bits == 16:
                return bits
        log.warning("reading 16-bit pictures as %d bits, which is all that they use", bits)
        return bits


def depth_of(paths: Sequence[Path]) -> Depth:
    return Depth(lambda: (partial(read_picture, path) for path in paths), len(paths))


def is_picture(path: Path) -> bool:
    """Of a folder's entries. Hidden files, such as a Mac's resource forks, are not."""
    return path.suffix.lower() in PICTURE_SUFFIXES and not path.name.startswith(".") and not path.is_dir()


def list_pictures(folder: Path) -> list[Path]:
    """In natural order, 2.png before 10.png and 1.05.png before 1.1.png, without hidden and stray files."""
    natural = natsort_keygen(alg=ns.IGNORECASE)
    pictures = sorted(filter(is_picture, sorted(folder.iterdir())), key=lambda path: natural(path.stem))
    series: dict[str, list[str]] = {}
    for path in pictures:
        if _DECIMAL.search(path.stem):
            series.setdefault(re.sub(r"\d+", "0", path.stem), []).append(path.stem)
    fractions: dict[str, str] = {}
    for stems in series.values():
        padded = {stem: _DECIMAL.sub(lambda number: f"{number[1]}.{number[2]:0<24}", stem) for stem in stems}
        tails = [_DECIMAL.findall(stem)[-1][1] for stem in stems]
        shortest = min(map(len, tails))
        longer = [tail for tail in tails if len(tail) > shortest]
        if any(tail.startswith("0") for tail in longer):  # as in .05 beside .1, which no count has
            fractions |= padded
        elif not any(tail.endswith("0") for tail in longer):  # as in .10 beside .9, which no fraction has
            doubtful = [pair for pair in pairwise(stems) if natural(padded[pair[0]]) > natural(padded[pair[1]])]
            if doubtful:
                log.warning("%s: taking %s before %s; if they are decimals, pad them with zeros", folder, *doubtful[0])
    return sorted(pictures, key=lambda path: natural(fractions.get(path.stem, path.stem)))


def refuse_equal_stems(pictures: Iterable[Path]) -> None:
    seen: dict[str, Path] = {}
    for picture in pictures:
        if (twin := seen.setdefault(picture.stem, picture)) is not picture:
            raise InputError(f"{twin.name} and {picture.name} would share one mask; move one of them away")


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise InputError(f"a frame of {width}x{height} is over {SIZE_LIMIT}; scale it down")


def read_picture(path: Path) -> Decoded:
    try:
        return decode_picture(path.read_bytes())
    except OSError as error:
        raise DamagedFrameError(f"{path.name} cannot be read ({error.strerror})") from error
    except DamagedFrameError as error:
        raise DamagedFrameError(f"{path.name} {error}") from error
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from error


def decode_picture(data: bytes) -> Decoded:
    """Pillow reads the header, so that the size is known before OpenCV allocates for the pixels."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            header = Image.open(io.BytesIO(data))
            # The base class reads only the header; for a PNG the override decodes the whole picture.
            tag = Image.Image.getexif(header).get(ExifTags.Base.Orientation, 1)
    except Image.DecompressionBombError as error:
        raise InputError(f"a frame is over {SIZE_LIMIT}; scale it down") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise DamagedFrameError("is not a picture") from error
    check_size(*header.size)
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    bgr = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if bgr is None:
        raise DamagedFrameError("is cut short or damaged")
    if bgr.dtype.kind != "u" or bgr.itemsize > 2:
        raise InputError(f"a picture holds {bgr.dtype} values; save it with 8 or 16 unsigned bits")
    orientation = _EXIF_ORIENTATIONS.get(tag, TURNS[0])
    # OpenCV turns a TIFF whatever the flags say.
    return Decoded(bgr if header.format == "TIFF" else orientation.apply(bgr), orientation)
