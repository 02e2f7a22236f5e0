"""Video files, through PyAV."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from fractions import Fraction
from functools import partial
from itertools import chain, pairwise
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition

from skyground.errors import InputError
from skyground.models.picture_files import check_size
from skyground.stream.sources.decoding.intact import listen_to_ffmpeg
from skyground.stream.sources.decoding.pixels import ANY_METADATA, DECODER_OPTIONS, FrameConverter
from skyground.stream.sources.decoding.whole_frames import Packet, WholeFrames
from skyground.stream.sources.reader import Entry, Reader
from skyground.stream.timing import NOMINAL_RATE, SECOND, missing_stamps

log = logging.getLogger(__name__)

Timed = tuple[int | None, av.VideoFrame | None]  # the file's own stamp, and the frame unless it is lost

# FFmpeg will draw any text or binary file as terminal art.
_TEXT_CODECS = {"ansi", "bintext", "xbin", "idf"}
_PLAYLISTS = {"concat", "hls", "dash", "imf"}
_BAD_ELEMENT = re.compile("EBML number|exceeds (containing|max length)")
_FASTEST_RATE = 1000  # from here up, a stated rate is the container's tick and not the camera's
_MPEG_TICKS, _MPEG_WRAP = 90_000, 2**33  # a second, and until its clock starts again
_TABLE_SEARCH_BYTES = 100 * 188
_NO_TIMESTAMPS = 0x80  # AVFMT_NOTIMESTAMPS


class VideoFile(Reader):
    def __init__(self, path: Path, resources: ExitStack, *, track: int | None, fps: float | None) -> None:
        self.path = path
        self.clock = "media"
        self._container, self._damaged_start = _open(path, resources)
        self._stream = _video_stream(self._container, track, path)
        decoder = self._stream.codec_context
        check_size(decoder.width, decoder.height)
        self.pixel_aspect = Fraction(self._stream.sample_aspect_ratio or 1)

        # FFmpeg makes up 25 frames a second for a bare stream; only its codec may know better.
        kind = self._container.format
        self._bare = bool(kind.flags & _NO_TIMESTAMPS) or kind.name.endswith("_pipe")
        stated = [self._stream.average_rate, self._stream.guessed_rate]
        if self._bare:
            stated = [] if decoder.codec.intra_only else [decoder.framerate]
        self._stated_rate = next((float(rate) for rate in stated if rate and rate < _FASTEST_RATE), NOMINAL_RATE)
        self.rate = fps or self._stated_rate
        # MPEG's streams state no length. FFmpeg takes it from their last stamp, which after a join may be a day out.
        self._wraps, seconds = kind.name in ("mpegts", "mpeg"), (self._container.duration or 0) / av.time_base
        seconds = 0 if self._wraps and seconds > _MPEG_WRAP / _MPEG_TICKS / 2 else seconds
        self.count = self._stream.frames or round(seconds * self.rate) or None
        if self._damaged_start:
            # FFmpeg read ahead to study the stream. Without that, it complains where the damage is.
            self._container, self._damaged_start = _open(path, resources, probesize="32")
            self._stream = self._container.streams.video[self._stream.container.streams.video.index(self._stream)]

    def __iter__(self) -> Iterator[Entry]:
        convert = FrameConverter()
        for stamp_ns, frame in _with_stamps(self._frames(), round(SECOND / self.rate)):
            yield Entry(stamp_ns, partial(convert, frame) if frame else None)

    def _frames(self) -> Iterator[Timed]:
        tick = None if self._bare else self._stream.time_base
        # MP4 and AVI list frames apart from their data. Elsewhere a hole takes them with it, and only time tells.
        listed = self._container.format.name.startswith(("mov", "avi"))
        packets = _unwrapped(self._packets()) if self._wraps else self._packets()
        if self._container.format.name == "mpegts":
            packets = _with_holes_flagged(packets, self._follows_a_join)
        last_ns = -round(SECOND / self._stated_rate) if self._damaged_start else None
        is_avi = self._container.format.name == "avi"
        for slot in WholeFrames(self._stream.codec_context, self.note_damage, guessed_stamps=is_avi).decode(packets):
            stamp_ns = round(slot.pts * tick * SECOND) if tick and slot.pts is not None else None
            if slot.after_damage and not listed and last_ns is not None and stamp_ns is not None:
                yield from ((lost_ns, None) for lost_ns in missing_stamps(last_ns, stamp_ns, self._stated_rate))
            last_ns = stamp_ns
            yield stamp_ns, slot.frame

    def _packets(self) -> Iterator["Packet | None"]:
        """With None where the file is damaged."""
        reached = None  # seconds; over all streams, because the stated duration is that of the longest
        packets = self._container.demux()
        if self._damaged_start:
            self.note_damage("it is cut short or has a hole")
            yield None
        try:
            while True:
                with av.logging.Capture() as said:
                    packet = next(packets, None)
                if any(level <= av.logging.ERROR and name == self._container.format.name for level, name, _ in said):
                    self.note_damage("it is cut short or has a hole")
                    yield None
                if packet is None:
                    break
                if packet.pts is not None and packet.time_base:
                    reached = max(reached or 0, float((packet.pts + (packet.duration or 0)) * packet.time_base))
                if packet.stream is self._stream and packet.size:
                    yield packet
        except av.FFmpegError as error:
            self.note_damage(f"it is cut short ({error.strerror})")
            yield None
        stated = 0 if self._bare or self._wraps else (self._container.duration or 0) / av.time_base
        if stated and reached is not None and reached < stated - max(0.25, 3 / self._stated_rate):
            self.note_damage(f"it is cut short at {reached:.1f} of {stated:.1f} s")

    def _follows_a_join(self, packet: Packet, later: Packet, runs_on: bool) -> bool:
        """Whether `later` begins another MPEG-TS file: its clock goes back, or its counts of packets start again."""
        if not later.is_keyframe:
            return False
        with self.path.open("rb") as file:
            start = file.seek(max((later.pos or 0) - _TABLE_SEARCH_BYTES, 0))
            before, header = file.read((later.pos or 0) - start), file.read(8).partition(b"G")[2]  # past the sync byte
        step = (later.dts or 0) - (packet.dts or 0)
        # After a hole, one count in 16 is 0 by chance. So a gap in time also needs that of the last program table.
        first_table = before.rpartition(b"G\x40\0")[2].startswith(b"\x10")
        return step < 0 or (len(header) > 2 and header[2] % 16 == 0 and (runs_on or first_table))


def _open(path: Path, resources: ExitStack, **options: str) -> tuple[InputContainer, bool]:
    """Also whether it is Matroska with a hole in what was read, which nothing but FFmpeg's log shows."""
    listen_to_ffmpeg()
    try:
        with av.logging.Capture() as said:
            container: InputContainer = av.open(
                f"file:{path}",
                options={**DECODER_OPTIONS, "threads": "1"},
                # A playlist must not lead to the network.
                # With `sortdts` an AVI is read by its index, so that a hole does not renumber the frames after it.
                container_options={"protocol_whitelist": "file", "fflags": "+sortdts", **options},
                **ANY_METADATA,
            )
    except av.FFmpegError as error:
        if isinstance(error, PermissionError):
            raise InputError(error.strerror) from error
        raise InputError("not a video, or one that was cut short before its index was written") from error
    resources.enter_context(container)
    if container.format.name in _PLAYLISTS:  # an output could replace a file that it names
        raise InputError("it is a playlist; name the videos themselves, or join them with `ffmpeg -i LIST -c copy`")
    return container, any(name == "matroska,webm" and _BAD_ELEMENT.search(text) for _, name, text in said)


def _video_stream(container: InputContainer, track: int | None, path: Path) -> av.VideoStream:
    videos = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
    if not videos:
        raise InputError("not a video: it has no picture track")
    choices = ", ".join(f"{number} ({_size(video)})" for number, video in enumerate(videos))
    if track is None:
        track = next((number for number, video in enumerate(videos) if video.disposition & Disposition.default), 0)
        if len(videos) > 1:
            log.warning("%s: reading video track %d; choose another with `track`: %s", path, track, choices)
    elif not 0 <= track < len(videos):
        raise InputError(f"it has no video track {track}; choose one with `track`: {choices}")
    decoder = videos[track].codec_context
    if decoder is None:
        raise InputError("its video codec is not one that FFmpeg decodes")
    if decoder.name in _TEXT_CODECS:
        raise InputError("not a video")
    return videos[track]


def _size(video: av.VideoStream) -> str:
    decoder = video.codec_context
    return "an unknown codec" if decoder is None else f"{decoder.width}x{decoder.height}"


def _unwrapped(packets: Iterable["Packet | None"]) -> Iterator["Packet | None"]:
    """Each step of MPEG's clock, the short way round. FFmpeg takes any that goes back a minute for a wrap."""
    last = None
    for packet in packets:
        if packet is not None and packet.pts is not None:
            last = packet.pts if last is None else last
            packet.dts = packet.dts and packet.dts - round((packet.dts - last) / _MPEG_WRAP) * _MPEG_WRAP
            packet.pts = last = packet.pts - round((packet.pts - last) / _MPEG_WRAP) * _MPEG_WRAP
        yield packet


def _with_holes_flagged(
    packets: Iterable["Packet | None"], follows_a_join: Callable[[Packet, Packet, bool], bool]
) -> Iterator["Packet | None"]:
    """MPEG-TS flags a break in its count of packets, up to a frame early. Where files were joined, it is no hole."""
    suspect = False
    for (packet, _), (second, third) in pairwise(pairwise(chain(packets, [None, None]))):
        if packet is not None:
            ahead = [later for later in (second, third) if later]  # a hole in the second shows in the third's time
            span = ((third or second or packet).dts or 0) - (packet.dts or 0)
            runs_on = span <= (len(ahead) + 0.5) * (packet.duration or 0)
            broken = packet.is_corrupt and not any(follows_a_join(packet, later, runs_on) for later in ahead)
            packet.is_corrupt, suspect = broken or suspect, broken
        yield packet


def _with_stamps(frames: Iterable[Timed], period_ns: int) -> Iterator[tuple[int, av.VideoFrame | None]]:
    """The file's own stamps. One that is missing, repeated or a little out of order goes between its neighbours."""
    last = last_own = None
    for (own, frame), (ahead, _) in pairwise(chain(frames, [(None, None)])):
        if last is None:
            stamp = own or 0
        elif own is None or own == last_own or last - SECOND < own <= last:
            room = (ahead - last) // 2 if ahead is not None and ahead > last + 1 else period_ns
            stamp = last + min(period_ns, room)
        else:
            stamp = own
        last, last_own = stamp, own
        yield stamp, frame
