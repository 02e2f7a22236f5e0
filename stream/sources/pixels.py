"""From a decoder's picture to upright 8-bit BGR, with the transform that leads back."""

from typing import Any, NamedTuple

import av
import cv2
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from skyground.arrays import U8
from skyground.errors import InputError
from skyground.stream.result import IDENTITY, Transform
from skyground.stream.wire import MAX_FRAME_PIXELS, MAX_FRAME_SIDE

SIZE_LIMIT = f"the limit of {MAX_FRAME_PIXELS:,} pixels and {MAX_FRAME_SIDE:,} a side"  # 16K video fits

# For `av.open` and decoders, which then refuse a larger frame before they allocate it.
DECODER_OPTIONS = {"max_pixels": str(MAX_FRAME_PIXELS)}
# For `av.open`: before PyAV 19, a title that is not UTF-8 is an error unless this says otherwise.
ANY_METADATA: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}


class Upright(NamedTuple):
    bgr: U8
    transform: Transform = IDENTITY


class Orientation(NamedTuple):
    """What makes a stored picture upright: swap its axes, and then mirror it."""

    swap: bool = False
    flip_x: bool = False
    flip_y: bool = False


# By degrees of clockwise turn.
TURNS = {
    0: Orientation(),
    90: Orientation(swap=True, flip_x=True),
    180: Orientation(flip_x=True, flip_y=True),
    270: Orientation(swap=True, flip_y=True),
}


def check_size(width: int, height: int) -> None:
    if width * height > MAX_FRAME_PIXELS or max(width, height) > MAX_FRAME_SIDE:
        raise InputError(f"a frame of {width}x{height} is over {SIZE_LIMIT}; scale it down")


def orient(picture: Upright, orientation: Orientation) -> Upright:
    """Turns `picture` further. Its transform still leads to the source as stored."""
    if not any(orientation):
        return picture
    bgr: Any = picture.bgr
    back = np.vstack([np.reshape(picture.transform, (2, 3)), (0, 0, 1)])
    if orientation.swap:
        bgr, back = cv2.transpose(bgr), back[:, [1, 0, 2]]
    if orientation.flip_x:
        bgr, back = cv2.flip(bgr, 1), back @ [(-1, 0, bgr.shape[1] - 1), (0, 1, 0), (0, 0, 1)]
    if orientation.flip_y:
        bgr, back = cv2.flip(bgr, 0), back @ [(1, 0, 0), (0, -1, bgr.shape[0] - 1), (0, 0, 1)]
    return Upright(bgr, tuple(back[:2].ravel().tolist()))


def to_eight_bits(values: NDArray[Any]) -> U8:
    """Cameras put 10 or 12 bits at the bottom of 16, where dropping the low byte would leave a black picture."""
    if values.dtype == np.uint8:
        return values
    peak = values.max()
    bits = next(bits for bits in (10, 12, 16) if peak < 2**bits)
    return np.asarray(values >> (bits - 8), np.uint8)


class FrameConverter:
    """Converts the frames of one PyAV stream. Keep it: setting up its scaler costs more than a conversion."""

    def __init__(self) -> None:
        self._scaler = VideoReformatter()

    def __call__(self, frame: av.VideoFrame) -> Upright:
        check_size(frame.width, frame.height)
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
