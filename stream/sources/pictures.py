"""Picture files, and folders of them."""

import io
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from natsort import natsorted, ns
from PIL import ExifTags, Image

from skyground.errors import InputError
from skyground.models.picture_files import PICTURE_SUFFIXES, is_picture
from skyground.stream.sources.pixels import SIZE_LIMIT, TURNS, Orientation, Upright, check_size, orient, to_eight_bits
from skyground.stream.sources.reader import DamagedFrameError, Entry, Reader
from skyground.stream.sources.timestamps import find_timestamps, read_timestamps
from skyground.stream.sources.timing import NOMINAL_RATE, SECOND, typical_rate

_EXIF_ORIENTATIONS = {
    2: Orientation(flip_x=True),
    3: TURNS[180],
    4: Orientation(flip_y=True),
    5: Orientation(swap=True),
    6: TURNS[90],
    7: Orientation(swap=True, flip_x=True, flip_y=True),
    8: TURNS[270],
}


def list_pictures(folder: Path) -> list[Path]:
    """In natural order, 2.png before 10.png, without hidden and stray files."""
    pictures = filter(is_picture, sorted(folder.iterdir()))
    return natsorted(pictures, key=lambda path: path.stem, alg=ns.IGNORECASE)


def decode_picture(data: bytes) -> Upright:
    """Pillow reads the header, so that the size is known before OpenCV allocates for the pixels."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            header = Image.open(io.BytesIO(data))
            check_size(*header.size)
            # The base class reads only the header; for a PNG the override decodes the whole picture.
            tag = Image.Image.getexif(header).get(ExifTags.Base.Orientation, 1)
            is_tiff = header.format == "TIFF"
    except Image.DecompressionBombError as error:
        raise InputError(f"a frame is over {SIZE_LIMIT}; scale it down") from error
    except (OSError, SyntaxError) as error:
        raise DamagedFrameError("is not a picture") from error
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    bgr = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if bgr is None:
        raise DamagedFrameError("is cut short or damaged")
    if bgr.dtype.kind != "u" or bgr.itemsize > 2:
        raise InputError(f"a picture holds {bgr.dtype} values; save it with 8 or 16 unsigned bits")
    picture = Upright(to_eight_bits(bgr))
    orientation = _EXIF_ORIENTATIONS.get(tag, TURNS[0])
    if is_tiff:  # OpenCV turns a TIFF whatever the flags say; undo that, to learn the transform
        undo = Orientation(True, orientation.flip_y, orientation.flip_x) if orientation.swap else orientation
        picture = Upright(orient(picture, undo).bgr)
    return orient(picture, orientation)


class Pictures(Reader):
    """A folder of pictures, or a single one."""

    def __init__(self, path: Path, *, fps: float | None, timestamps: Path | None) -> None:
        self.path = path
        self._pictures = list_pictures(path) if path.is_dir() else [path]
        if not self._pictures:
            raise InputError(f"the folder holds no pictures ({' '.join(sorted(PICTURE_SUFFIXES))})")
        _refuse_equal_stems(self._pictures)
        self.count = len(self._pictures)

        if fps is None and (timestamps := timestamps or find_timestamps(path)):
            self._stamps, self.clock = read_timestamps(timestamps)
            if len(self._stamps) != self.count:
                raise InputError(f"{timestamps} has {len(self._stamps)} times for {self.count} pictures")
            self.rate = typical_rate(self._stamps)
        else:
            self.rate, self.clock = fps or NOMINAL_RATE, "nominal"
            self._stamps = [round(index * SECOND / self.rate) for index in range(self.count)]

    def __iter__(self) -> Iterator[Entry]:
        for stamp_ns, picture in zip(self._stamps, self._pictures, strict=True):
            yield Entry(stamp_ns, partial(_read, picture), name=picture.stem)


def _read(path: Path) -> Upright:
    try:
        return decode_picture(path.read_bytes())
    except OSError as error:
        raise DamagedFrameError(f"{path.name} cannot be read ({error.strerror})") from error
    except DamagedFrameError as error:
        raise DamagedFrameError(f"{path.name} {error}") from error
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from error


def _refuse_equal_stems(pictures: list[Path]) -> None:
    seen: dict[str, Path] = {}
    for picture in pictures:
        if (twin := seen.setdefault(picture.stem, picture)) is not picture:
            raise InputError(f"{twin.name} and {picture.name} would share one mask; move one of them away")
