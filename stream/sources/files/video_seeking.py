"""Single frames of a video, without decoding all that comes before them."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path

import av
from av.video.frame import PictureType

from skyground.models.picture_files import Decoded
from skyground.stream.sources.decoding.pixels import FrameConverter
from skyground.stream.sources.files.video_file import VideoFile
from skyground.stream.timing import SECOND

_NEAR = 2 * SECOND  # ahead, where decoding on is likely to cost less than starting at a key frame


class SeekingVideo(VideoFile):
    """For MP4 and Matroska, which list their key frames. Do not also iterate over it."""

    def __init__(self, path: Path, resources: ExitStack, track: int | None) -> None:
        super().__init__(path, resources, track=track, fps=None)
        # Stamps may start again in files that were joined, which MP4 in fragments and Matroska allow.
        form, self._listed = self._container.format.name, 0.0
        if form.startswith("mov"):
            self._listed = self._stream.frames  # those of its own list, and not of any fragments
        elif form.startswith("matroska") and not self._damaged_start and _is_one_segment(path):
            self._listed = math.inf
        self._tick = Fraction(self._stream.time_base or 1) * SECOND
        self._convert = FrameConverter()
        self._ahead: Iterator[av.VideoFrame] = iter(())
        self._reached_ns: int | None = None

    def picture(self, index: int, stamp_ns: int) -> Decoded | None:
        """None unless the stamp is sure to name that frame, and it decodes cleanly from a key frame."""
        if index >= self._listed:
            return None
        going_on = self._reached_ns is not None and 0 < stamp_ns - self._reached_ns < _NEAR
        self._reached_ns = None
        try:
            if not going_on:
                self._container.seek(round(stamp_ns / self._tick), stream=self._stream)
                self._ahead = self._container.decode(self._stream)
            for number, frame in enumerate(self._ahead):
                if (
                    frame.is_corrupt
                    or frame.pts is None
                    or not (going_on or number or frame.pict_type == PictureType.I)
                ):
                    break
                if (reached_ns := round(frame.pts * self._tick)) == stamp_ns:
                    self._reached_ns = reached_ns
                    return self._convert(frame)
                if reached_ns > stamp_ns:
                    break
        except av.FFmpegError:
            pass
        return None


def _is_one_segment(path: Path) -> bool:
    """Whether a Matroska file ends where its first segment says, in the eight bytes that muxers leave for that."""
    with path.open("rb") as file:
        before, mark, after = file.read(256).partition(b"\x18\x53\x80\x67\x01")
    return bool(mark) and len(before + mark) + 7 + int.from_bytes(after[:7], "big") == path.stat().st_size
