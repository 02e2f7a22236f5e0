"""From a decoder's picture to upright 8-bit BGR, with the transform that leads back."""

from typing import Any, NamedTuple

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import VideoReformatter

from skyground.arrays import U8
from skyground.errors import InputError
from skyground.models.picture_files import MAX_PIXELS, Decoded, Depth, Orientation, check_size
from skyground.models.picture_files import TURNS as TURNS
from skyground.stream.result import IDENTITY, Transform

# For `av.open` and decoders, which then refuse a larger frame before they allocate it.
DECODER_OPTIONS = {"max_pixels": str(MAX_PIXELS)}
# For `av.open`: before PyAV 19, a title that is not UTF-8 is an error unless this says otherwise.
ANY_METADATA: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}

# Colour matrices, by their numbers in ITU-T H.273. The scaler has no others.
_BT709, _UNTAGGED = 1, (2, 3)
_MATRICES = {0, _BT709, *_UNTAGGED, 4, 5, 6, 7, 9}


class Upright(NamedTuple):
    bgr: U8
    transform: Transform = IDENTITY


def orient(picture: Upright, orientation: Orientation) -> Upright:
    """Turns `picture` further. Its transform still leads to the source as stored."""
    if not any(orientation):
        return picture
    return _turned(orientation.apply(picture.bgr), orientation, picture.transform)


def upright(picture: Decoded, depth: Depth) -> Upright:
    return _turned(depth.to_eight_bits(picture.bgr), picture.orientation, IDENTITY)


def _turned(bgr: U8, orientation: Orientation, earlier: Transform) -> Upright:
    back = np.vstack([np.reshape(earlier, (2, 3)), (0, 0, 1)])
    if orientation.swap:
        back = back[:, [1, 0, 2]]
    if orientation.flip_x:
        back = back @ [(-1, 0, bgr.shape[1] - 1), (0, 1, 0), (0, 0, 1)]
    if orientation.flip_y:
        back = back @ [(1, 0, 0), (0, -1, bgr.shape[0] - 1), (0, 0, 1)]
    return Upright(bgr, tuple(back[:2].ravel().tolist()))


class FrameConverter:
    """Converts the frames of one PyAV stream. Keep it: setting up its scaler costs more than a conversion."""

    def __init__(self) -> None:
        self._scaler = VideoReformatter()

    def __call__(self, frame: av.VideoFrame) -> Upright:
        check_size(frame.width, frame.height)
        if frame.colorspace not in _MATRICES:
            raise InputError(
                f"its colour matrix (number {frame.colorspace} of ITU-T H.273) cannot be converted; encode it as BT.709"
            )
        short, long = sorted((frame.width, frame.height))
        if frame.colorspace in _UNTAGGED and (long >= 1280 or short > 576):
            frame.colorspace = _BT709  # HD's own matrix, as players assume; the scaler would take BT.601
        # The scaler reads range, colour matrix and bit depth from the frame's own tags.
        bgr = self._scaler.reformat(frame, format="bgr24", threads=1).to_ndarray()
        return orient(Upright(np.ascontiguousarray(bgr, np.uint8)), _tagged_orientation(frame))


def _tagged_orientation(frame: av.VideoFrame) -> Orientation:
    # `frame.rotation` takes a mirror for a half turn, and `frame.side_data` ties the frame into a reference cycle.
    matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    if matrix is None:
        return Orientation()
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()  # shown (x, y) = (ax + cy, bx + dy)
    return Orientation(True, c < 0, b < 0) if abs(b) > abs(a) else Orientation(False, a < 0, d < 0)
