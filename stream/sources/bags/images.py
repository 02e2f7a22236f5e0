"""Raw and compressed ROS images as BGR."""

import zlib
from typing import Any

import cv2
import numpy as np
import zstandard

from skyground.models.picture_files import DamagedFrameError, Decoded, check_size, decode_picture
from skyground.stream.mcap_file import MAX_RECORD_BYTES
from skyground.stream.sources.bags.messages import ImageMessage

# ROS names a Bayer order by its first cell, as OpenCV's four-letter names do and its two-letter ones do not.
_BAYER = {
    "bayer_rggb": cv2.COLOR_BayerRGGB2BGR,
    "bayer_bggr": cv2.COLOR_BayerBGGR2BGR,
    "bayer_gbrg": cv2.COLOR_BayerGBRG2BGR,
    "bayer_grbg": cv2.COLOR_BayerGRBG2BGR,
}
_LAYOUTS = {
    "mono": (1, cv2.COLOR_GRAY2BGR),
    "bgr": (3, None),
    "rgb": (3, cv2.COLOR_RGB2BGR),
    "bgra": (4, cv2.COLOR_BGRA2BGR),
    "rgba": (4, cv2.COLOR_RGBA2BGR),
    **{order: (1, conversion) for order, conversion in _BAYER.items()},
}

# Bytes a value, values a pixel, and the conversion.
RAW_ENCODINGS: dict[str, tuple[int, int, int | None]] = {
    **{f"{name}{bits}": (bits // 8, *layout) for name, layout in _LAYOUTS.items() for bits in (8, 16)},
    **{f"8uc{_LAYOUTS[name][0]}": (1, *_LAYOUTS[name]) for name in ("mono", "bgr", "bgra")},
    **dict.fromkeys(("yuyv", "yuv422_yuy2"), (1, 2, cv2.COLOR_YUV2BGR_YUY2)),
    **dict.fromkeys(("uyvy", "yuv422"), (1, 2, cv2.COLOR_YUV2BGR_UYVY)),
    "nv12": (1, 1, cv2.COLOR_YUV2BGR_NV12),
    "nv21": (1, 1, cv2.COLOR_YUV2BGR_NV21),
}


def decode_image(picture: ImageMessage) -> Decoded:
    try:
        return Decoded(_decode_raw(picture)) if picture.raw else _decode_compressed(picture)
    except cv2.error as error:
        raise DamagedFrameError(f"an image's size does not suit {picture.format}") from error


def _decode_raw(picture: ImageMessage) -> Any:
    check_size(picture.width, picture.height)
    if picture.format not in RAW_ENCODINGS:
        raise DamagedFrameError(f"an image has the encoding {picture.format!r}")
    depth, channels, conversion = RAW_ENCODINGS[picture.format]
    rows, step = picture.height, picture.step
    row_bytes = picture.width * channels * depth
    if picture.packed:
        picture = picture._replace(data=_unpacked(picture.data, 2 * rows * max(step, row_bytes)))
    # In NV12 and NV21, half as many rows of colour follow; drivers disagree on whether `step` counts them.
    if picture.format.startswith("nv"):
        rows = rows * 3 // 2
        step = min(step, len(picture.data) // max(rows, 1))
    step = step or row_bytes
    if not (rows and 0 < row_bytes <= step and (rows - 1) * step + row_bytes <= len(picture.data)):
        raise DamagedFrameError("an image holds fewer bytes than its size needs")
    kind = f"{'>' if picture.big_endian else '<'}u{depth}"
    shape, strides = (rows, picture.width, channels), (step, channels * depth, depth)
    values = np.ndarray(shape, kind, picture.data, strides=strides).astype(
        f"u{depth}", copy=conversion is None or depth > 1
    )
    return values if conversion is None else cv2.cvtColor(values, conversion)


def _unpacked(data: memoryview, most_bytes: int) -> memoryview:
    """Older releases of the zstd transport, Jazzy's among them, write gzip in spite of its name."""
    most_bytes = min(max(most_bytes, 1), MAX_RECORD_BYTES)
    try:
        if data[:4] == zstandard.FRAME_HEADER:
            return memoryview(zstandard.ZstdDecompressor().stream_reader(data).read(most_bytes))
        return memoryview(zlib.decompressobj(zlib.MAX_WBITS + 32).decompress(data, most_bytes))
    except (zstandard.ZstdError, zlib.error) as error:
        raise DamagedFrameError("a zstd image is damaged") from error


def _decode_compressed(picture: ImageMessage) -> Decoded:
    """image_transport writes the format as, for example, `rgb8; jpeg compressed bgr8`."""
    try:
        decoded = decode_picture(bytes(picture.data))
    except DamagedFrameError as error:
        raise DamagedFrameError(f"an image in the format {picture.format!r} {error}") from error
    bgr: Any = decoded.bgr
    if "compressed rgb" in picture.format:
        bgr = cv2.cvtColor(bgr, cv2.COLOR_RGB2BGR)
    elif picture.format[:10] in _BAYER and "compressed bgr" not in picture.format:
        bgr = cv2.cvtColor(bgr[..., 0], _BAYER[picture.format[:10]])
    return decoded._replace(bgr=bgr)
