"""A video of the frames, with their results drawn on them."""

import io
from collections import deque
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2

from skyground.arrays import U8
from skyground.errors import OutputError
from skyground.stream.frame import Frame
from skyground.stream.result import Result
from skyground.stream.sinks.drawing import draw_result, kinds_present
from skyground.stream.sinks.reservation import empty, reserve_file
from skyground.stream.sinks.sink import OVERLAY_FORMATS, Sink, writing

_KEY_MEMORY = 60  # frames for which a kind stays in the key, so that the key does not jump about
_TICKS = 90_000  # a second
_LONGEST_SIDE = 4096  # players refuse much more
_LONGEST_PAUSE = 2.0  # seconds; a longer gap between stamps plays as one frame
_SQUARE = Fraction(1)

# Short fragments keep the file playable if the process is killed; closing turns it into an ordinary MP4.
_MP4_OPTIONS = {"movflags": "hybrid_fragmented", "frag_duration": "1000000", "flush_packets": "1"}
_MATROSKA_OPTIONS = {"cluster_time_limit": "500", "flush_packets": "1"}


class OverlayWriter(Sink):
    """H.264 at the first frame's size in square pixels, which plays at the pace of the stamps."""

    def __init__(self, path: Path, rate: float, overwrite: bool = False) -> None:
        if path.suffix.lower() not in OVERLAY_FORMATS:
            raise OutputError(f"{path}: an overlay's name must end in {', '.join(OVERLAY_FORMATS)}")
        self._reservation = ExitStack()
        self._file = self._reservation.enter_context(reserve_file(path, overwrite))
        self._output = _DeferredErrorFile(self._file.fileno(), "w", closefd=False)
        self._path = path
        self._rate = rate
        self._stream: av.VideoStream | None = None  # opened by the first frame, which gives its size
        self._last_stamp_ns = 0
        self._seconds = 0.0
        self._recent_kinds: deque[set[int]] = deque(maxlen=_KEY_MEMORY)

    def write(self, result: Result, frame: Frame | None) -> None:
        bgr: Any = frame and frame.bgr
        if frame and frame.pixel_aspect != _SQUARE:  # before drawing, or the text would be stretched
            bgr = cv2.resize(bgr, (max(1, round(bgr.shape[1] * frame.pixel_aspect)), bgr.shape[0]))
        self._recent_kinds.append(kinds_present(result))
        self.write_picture(draw_result(bgr, result, listed=set().union(*self._recent_kinds)), result.stamp_ns)

    def write_picture(self, bgr: U8, stamp_ns: int, pixel_aspect: Fraction = _SQUARE) -> None:
        shape = max(1, round(bgr.shape[1] * pixel_aspect)), bgr.shape[0]  # width and height as it is shown
        if self._stream is None:
            self._stream = self._open(*shape)
        else:
            step = (stamp_ns - self._last_stamp_ns) / 1e9
            self._seconds += step if 1e-3 <= step <= _LONGEST_PAUSE else 1 / self._rate
        self._last_stamp_ns = stamp_ns

        codec = self._stream.codec_context
        planes: Any = cv2.cvtColor(_fit(bgr, shape, codec.width, codec.height), cv2.COLOR_BGR2YUV_I420)
        image = av.VideoFrame.from_ndarray(planes, format="yuv420p")  # PyAV 17 misplaces the planes of a shared buffer
        image.pts = round(self._seconds * _TICKS)
        self._encode(self._stream, image)

    def close(self) -> None:
        stream, self._stream = self._stream, None
        with self._reservation, writing(self._path):
            if stream is not None:
                with stream.container:
                    self._encode(stream, None)
                self._output.check()

    def _open(self, width: int, height: int) -> av.VideoStream:
        kind = OVERLAY_FORMATS[self._path.suffix.lower()]
        with writing(self._path):
            empty(self._file)
        options = _MATROSKA_OPTIONS if kind == "matroska" else _MP4_OPTIONS
        container = av.open(self._output, "w", kind, container_options=options)
        rate = Fraction(self._rate).limit_denominator(1001)
        stream = container.add_stream("libx264", rate, {"preset": "ultrafast", "crf": "26"})
        assert isinstance(stream, av.VideoStream)
        scale = min(1, _LONGEST_SIDE / max(width, height))
        codec = stream.codec_context
        codec.width, codec.height = (max(2, (round(side * scale) + 1) // 2 * 2) for side in (width, height))
        codec.pix_fmt = "yuv420p"
        codec.time_base = Fraction(1, _TICKS)
        codec.thread_count = 1
        codec.colorspace = 6  # BT.601, as OpenCV converts; players would guess BT.709 for HD
        return stream

    def _encode(self, stream: av.VideoStream, image: av.VideoFrame | None) -> None:
        assert isinstance(stream.container, av.container.OutputContainer)
        with writing(self._path):
            for packet in stream.encode(image):
                packet.duration = round(_TICKS / self._rate)  # the last frame is hidden without one
                stream.container.mux(packet)
            self._output.check()


class _DeferredErrorFile(io.FileIO):
    """The file as FFmpeg writes it. A failure is kept for `check`, since PyAV loses the cause of one raised here."""

    _failure: OSError | None = None

    def write(self, data: Any) -> int:
        written = 0
        while written < len(data) and not self._failure:
            try:
                written += super().write(data[written:])
            except OSError as error:
                self._failure = error
        return len(data)

    def check(self) -> None:
        if self._failure:
            raise self._failure


def _fit(picture: Any, shape: tuple[int, int], width: int, height: int) -> Any:
    """Keeps the proportions of `shape`, and fills the rest with black."""
    columns, rows = shape
    if not (0 <= width - columns <= 1 and 0 <= height - rows <= 1):  # more than the padding to an even size
        scale = min(width / columns, height / rows)
        columns, rows = max(1, round(columns * scale)), max(1, round(rows * scale))
    if (rows, columns) != picture.shape[:2]:
        picture = cv2.resize(picture, (columns, rows))
    if (columns, rows) == (width, height):
        return picture
    top, left = (height - rows) // 2, (width - columns) // 2
    return cv2.copyMakeBorder(picture, top, height - rows - top, left, width - columns - left, cv2.BORDER_CONSTANT)
