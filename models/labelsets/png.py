"""Skyground's own PNG files: writing them, and telling them from a user's pictures."""

import io
import struct
import zlib
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngImageFile, PngInfo

from skyground.arrays import U8
from skyground.configs.text_files import read_text
from skyground.errors import InputError

_PIXELS, _LEGEND = "Skyground pixels CRC-32", "Legend CRC-32"  # text entries; editors keep those, so a name won't do
_LIBPNG_CHUNK = 8192  # bytes
_UP = 2  # the filter that subtracts the row above


def encode_png(pixels: U8, legend: bytes = b"", *, replaceable: bool = True) -> bytes:
    """Of HxW grey, or RGB or RGBA. Checksums show if the pixels or their `legend` file are edited later.

    A person's work is not `replaceable`. It gets none, so that no run ever takes it for its own.
    """
    notes, png = PngInfo(), io.BytesIO()
    if replaceable:
        notes.add_text(_PIXELS, _checksum(pixels.tobytes()))
        notes.add_text(_LEGEND, _checksum(legend))
    Image.fromarray(pixels).save(png, "PNG", pnginfo=notes, compress_level=1, compress_type=zlib.Z_RLE)
    return png.getvalue()


def is_legend_of(legend: Path, mask: Path) -> bool:
    """Whether the file is the one that Skyground wrote with `mask`, and is unchanged."""
    try:
        with PngImageFile(mask) as image:
            return not legend.is_symlink() and image.text.get(_LEGEND) == _checksum(read_text(legend).encode())
    except (OSError, InputError):
        return False


def is_ours(path: Path) -> bool:
    """Whether Skyground wrote it, and no other program has changed it since."""
    if path.is_symlink() or not path.is_file():
        return False
    try:
        with PngImageFile(path) as image:
            if _PIXELS in image.info:
                return bool(image.info[_PIXELS] == _checksum(np.asarray(image).tobytes()))
            return image.mode in ("L", "RGBA") and _is_from_earlier_release(image, path.read_bytes())
    except (OSError, SyntaxError, ValueError, IndexError, zlib.error):
        return False


def _is_from_earlier_release(image: PngImageFile, png: bytes) -> bool:
    """Those filtered every row Up, which no editor does. 0.2 also gave its name; 0.1 wrote libpng's bare chunks."""
    start = image.tile[0][2]
    (length,) = struct.unpack_from(">I", png, start - 8)
    rows = zlib.decompressobj().decompress(png[start : start + length], 1 << 16)
    bare = not image.info and (length == _LIBPNG_CHUNK or len(png) == start + length + 16 < _LIBPNG_CHUNK + 57)
    return set(rows[:: 1 + image.width * len(image.mode)]) == {_UP} and (
        bare or image.info.get("Software") == "Skyground"
    )


def _checksum(data: bytes) -> str:
    return f"{zlib.crc32(data):08x}"
