"""Video files, through PyAV."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition

from skyground.errors import InputError
from skyground.stream.sources.pixels import ANY_METADATA, DECODER_OPTIONS, SIZE_LIMIT, FrameConverter, check_size
from skyground.stream.sources.reader import Entry, Reader
from skyground.stream.sources.timing import NOMINAL_RATE, SECOND

# FFmpeg will draw any text or binary file as terminal art.
_TEXT_CODECS = {"ansi", "bintext", "xbin", "idf"}
_FASTEST_RATE = 1000  # from here up, a stated rate is the container's tick and not the camera's


class VideoFile(Reader):
    def __init__(self, path: Path, resources: ExitStack, *, fps: float | None) -> None:
        self.path = path
        self.clock = "media"
        self._container = resources.enter_context(_open(path))
        self._stream = _video_stream(self._container)
        decoder = self._stream.codec_context
        check_size(decoder.width, decoder.height)
        decoder.options = dict(DECODER_OPTIONS)
        decoder.thread_count = 1

        stated = (self._stream.average_rate, self._stream.guessed_rate)
        self.rate = fps or next((float(rate) for rate in stated if rate and rate < _FASTEST_RATE), NOMINAL_RATE)
        self.count = self._stream.frames or round((self._container.duration or 0) / av.time_base * self.rate) or None

    def __iter__(self) -> Iterator[Entry]:
        convert = FrameConverter()
        for stamp_ns, frame in _with_stamps(self._decode(), round(SECOND / self.rate)):
            yield Entry(stamp_ns, partial(convert, frame))

    def _decode(self) -> Iterator[av.VideoFrame]:
        decoder = self._stream.codec_context
        for packet in chain(self._whole_packets(), [None]):  # None flushes the frames held for reordering
            try:
                frames = decoder.decode(packet)
            except av.FFmpegError:
                check_size(decoder.width, decoder.height)
                self.note_damage(f"a frame cannot be decoded, or is over {SIZE_LIMIT}")
                continue
            for frame in frames:
                if frame.is_corrupt:
                    self.note_damage("a frame is torn")
                else:
                    frame.time_base = self._stream.time_base or frame.time_base
                    yield frame

    def _whole_packets(self) -> Iterator["av.Packet[Any]"]:
        reached = None  # seconds; over all streams, because the stated duration is that of the longest
        try:
            for packet in self._container.demux():
                if packet.pts is not None and packet.time_base:
                    reached = max(reached or 0, float((packet.pts + (packet.duration or 0)) * packet.time_base))
                if packet.stream is not self._stream or not packet.size:
                    continue
                if packet.is_corrupt:
                    self.note_damage("it is cut short or has a gap")
                else:
                    yield packet
        except av.FFmpegError as error:
            self.note_damage(f"it is cut short ({error.strerror})")
        stated = (self._container.duration or 0) / av.time_base
        if reached is not None and reached < stated - max(0.25, 3 / self.rate):
            self.note_damage(f"it is cut short at {reached:.1f} of {stated:.1f} s")


def _open(path: Path) -> InputContainer:
    try:
        # A file may be a playlist, which must not lead to the network.
        return av.open(
            f"file:{path}",
            options={**DECODER_OPTIONS, "threads": "1"},
            container_options={"protocol_whitelist": "file"},
            **ANY_METADATA,
        )
    except av.FFmpegError as error:
        if isinstance(error, PermissionError):
            raise InputError(error.strerror) from error
        raise InputError("not a video, or one that was cut short before its index was written") from error


def _video_stream(container: InputContainer) -> av.VideoStream:
    films = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
    if not films:
        raise InputError("not a video: it has no picture track")
    decoder = films[0].codec_context
    if decoder is None:
        raise InputError("its video codec is not one that FFmpeg decodes")
    if decoder.name in _TEXT_CODECS:
        raise InputError("not a video")
    return films[0]


def _with_stamps(frames: Iterable[av.VideoFrame], period_ns: int) -> Iterator[tuple[int, av.VideoFrame]]:
    """The file's own stamps. One that is missing, repeated or a little out of order goes between its neighbours."""
    last = last_own = None
    for frame, following in pairwise(chain(frames, [None])):
        assert frame is not None
        stamp = own = _own_stamp(frame)
        if last is None:
            stamp = own or 0
        elif stamp is None or stamp == last_own or last - SECOND < stamp <= last:
            ahead = _own_stamp(following)
            room = (ahead - last) // 2 if ahead is not None and ahead > last + 1 else period_ns
            stamp = last + min(period_ns, room)
        last, last_own = stamp, own
        yield stamp, frame


def _own_stamp(frame: av.VideoFrame | None) -> int | None:
    if frame is None or frame.pts is None or frame.time_base is None:
        return None
    return round(frame.pts * frame.time_base * SECOND)
