"""From a decoder's picture to upright 8-bit BGR, with the transform that leads back."""

from typing import Any

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import VideoReformatter

from skyground.arrays import I64, U8
from skyground.errors import InputError
from skyground.models.picture_files import MAX_PIXELS, Decoded, Orientation, check_size
from skyground.models.picture_files import TURNS as TURNS
from skyground.stream.result import Transform

# For `av.open` and decoders, which then refuse a larger frame before they allocate it.
DECODER_OPTIONS = {"max_pixels": str(MAX_PIXELS)}
# For `av.open`: before PyAV 19, a title that is not UTF-8 is an error unless this says otherwise.
ANY_METADATA: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}

# Colour matrices, by their numbers in ITU-T H.273. The scaler has no others.
_BT709, _UNTAGGED = 1, (2, 3)
_MATRICES = {0, _BT709, *_UNTAGGED, 4, 5, 6, 7, 9}


def orient(picture: Decoded, turn: Orientation) -> tuple[U8, Transform]:
    """An 8-bit `picture` turned further, and the transform that leads from that to the source as stored."""
    bgr = turn.apply(picture.bgr)
    back = _way_back(picture.orientation, *picture.bgr.shape[:2]) @ _way_back(turn, *bgr.shape[:2])
    return bgr, tuple(back[:2].ravel().astype(float).tolist())


def _way_back(orientation: Orientation, height: int, width: int) -> I64:
    """3x3: undoes `orientation` for the pixels of the picture that it gave."""
    x = (-1, 0, width - 1) if orientation.flip_x else (1, 0, 0)
    y = (0, -1, height - 1) if orientation.flip_y else (0, 1, 0)
    return np.array([y, x, (0, 0, 1)] if orientation.swap else [x, y, (0, 0, 1)])


class FrameConverter:
    """Converts the frames of one PyAV stream. Keep it: setting up its scaler costs more than a conversion."""

    def __init__(self) -> None:
        self._scaler = VideoReformatter()

    def __call__(self, frame: av.VideoFrame) -> Decoded:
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
        orientation = _tagged_orientation(frame)
        return Decoded(orientation.apply(np.ascontiguousarray(bgr, np.uint8)), orientation)


def _tagged_orientation(frame: av.VideoFrame) -> Orientation:
    # `frame.rotation` takes a mirror for a half turn, and `frame.side_data` ties the frame into a reference cycle.
    matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    if matrix is None:
        return Orientation()
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()  # shown (x, y) = (ax + cy, bx + dy)
    return Orientation(True, c < 0, b < 0) if abs(b) > abs(a) else Orientation(False, a < 0, d < 0)
