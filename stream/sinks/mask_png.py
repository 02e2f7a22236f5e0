"""Skyground's own PNG files: writing them, and telling them from a user's pictures."""

import struct
import zlib
from pathlib import Path

import numpy as np

from skyground.arrays import U8

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER = struct.Struct(">IIBB3x")  # width, height, bits, colour type
_GREY, _RGBA = 0, 6
_CHANNELS = {_GREY: 1, _RGBA: 4}
_LIBPNG_CHUNK = 8192  # bytes
_UP = 2  # the filter that subtracts the row above, which most rows of a mask equal


def _chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


_MARK = _chunk(b"tEXt", b"Software\0Skyground")


def _ending(legend: bytes) -> bytes:
    note = _chunk(b"tEXt", b"Legend CRC-32\0%08x" % zlib.crc32(legend)) if legend else b""
    return note + _chunk(b"IEND", b"")


def encode_png(pixels: U8, legend: bytes = b"") -> bytes:
    """Of HxW grey or HxWx4 BGRA. OpenCV can neither mark a file nor, before 4.12, choose its filter.

    The file notes the checksum of the `legend` that goes with it, by which an edited legend is known.
    """
    height, width = pixels.shape[:2]
    grey = pixels.ndim == 2
    rows = pixels if grey else pixels[..., [2, 1, 0, 3]].reshape(height, -1)
    filtered = np.empty((height, 1 + rows.shape[1]), np.uint8)
    filtered[:, 0], filtered[0, 1:] = _UP, rows[0]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    compressor = zlib.compressobj(1, strategy=zlib.Z_RLE)
    header = _chunk(b"IHDR", _HEADER.pack(width, height, 8, _GREY if grey else _RGBA))
    data = _chunk(b"IDAT", compressor.compress(filtered.data) + compressor.flush())
    return _SIGNATURE + header + _MARK + data + _ending(legend)


def is_legend_of(legend: Path, mask: Path) -> bool:
    """Whether the file is the one that Skyground wrote with `mask`, and is unchanged."""
    try:
        text = legend.read_bytes() if legend.is_file() and not legend.is_symlink() else b""
        return bool(text) and mask.read_bytes().endswith(_ending(text))
    except OSError:
        return False


def is_ours(path: Path) -> bool:
    """Whether Skyground wrote it, and no other program has saved it since."""
    if path.is_symlink() or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            start = file.read(1 << 14)
        width, _, bits, colour = _HEADER.unpack_from(start, 16)
        body = start[33:].removeprefix(_MARK)
        length, kind = struct.unpack_from(">I4s", body)
        rows = zlib.decompressobj().decompress(body[8 : 8 + length], 1 << 16)
    except (OSError, struct.error, zlib.error):
        return False
    if not (start.startswith(_SIGNATURE) and kind == b"IDAT" and bits == 8 and colour in _CHANNELS):
        return False
    # Release 0.1 left no mark. Its files are libpng's, with every row filtered Up: libpng never chooses that itself.
    from_libpng = length == _LIBPNG_CHUNK or len(body) == length + 24  # or the only chunk before the end
    all_up = set(rows[:: 1 + width * _CHANNELS[colour]]) == {_UP}
    return all_up and (start[33:].startswith(_MARK) or (from_libpng and length <= _LIBPNG_CHUNK))
