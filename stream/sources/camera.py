"""A live camera as an endless series of whole, fresh frames."""

import logging
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

import av
from av.container import InputContainer

from skyground.errors import InputError
from skyground.stream.frame import Frame
from skyground.stream.sources.address import Address
from skyground.stream.sources.freshness import Backlog, is_repeat
from skyground.stream.sources.intact import IntactDecoder, Log, listen_to_ffmpeg
from skyground.stream.sources.pixels import DECODER_OPTIONS, TURNS, FrameConverter, orient

log = logging.getLogger(__name__)

OPEN_SECONDS = 5.0
SILENCE_SECONDS = 3.0  # without a packet, or with one frozen picture, before connecting again
FIRST_RETRY_SECONDS = 0.25
LONGEST_RETRY_SECONDS = 4.0
_DEVICE_POLL_SECONDS = 0.004

# FFmpeg would otherwise study the stream for a second before it gives the first frame.
_QUICK_START = {"probesize": "32", "analyzeduration": "0"}


class RefusedError(InputError):
    """The camera does not accept the user and password."""


class LostError(InputError):
    """The camera cannot be reached, or has stopped sending."""


def connect(address: Address, quickly: bool = True) -> InputContainer:
    """One attempt. PyAV's exceptions quote the URL, so none is left as the cause or context of ours."""
    options = {**(_QUICK_START if quickly else {}), **DECODER_OPTIONS, **address.options}
    for url in address.urls:
        deadline = time.monotonic() + OPEN_SECONDS
        try:
            return av.open(url, format=address.format, options=options, timeout=(OPEN_SECONDS, SILENCE_SECONDS))
        except (av.HTTPUnauthorizedError, av.HTTPForbiddenError):
            failure: InputError = RefusedError(f"{address.name} refused the user name or password")
        except (av.FFmpegError, ValueError) as error:
            timed_out = time.monotonic() > deadline  # which RTSP reports as invalid data
            failure = LostError(f"{address.name}: {_explain(TimeoutError() if timed_out else error)}")
            break
    raise failure


def video_stream(address: Address, container: InputContainer) -> av.VideoStream:
    if address.kind == "http" and "mjpeg" not in container.format.name and container.duration:
        raise InputError(f"{address.name} is a file and not a live stream; download it first")
    if not container.streams.video or container.streams.video[0].codec_context is None:
        raise LostError(f"{address.name}: it sends no video that can be decoded")
    return container.streams.video[0]


def describe_camera(address: Address) -> dict[str, str]:
    """What the camera says of its stream, from one attempt to connect."""
    with connect(address, quickly=False) as container:
        stream = video_stream(address, container)
        # MJPEG over HTTP states no rate.
        rate = None if address.kind == "http" else stream.average_rate or stream.guessed_rate
        return {
            "source": address.name,
            "codec": stream.codec_context.name,
            "size": f"{stream.width}x{stream.height}",
            "rate": f"{float(rate):.6g} frames a second" if rate else "not stated",
        }


@dataclass(eq=False)
class Camera:
    """Iteration reconnects until `stop` is set. Only a password that has never worked, or a wrong source, ends it."""

    address: Address
    stop: threading.Event
    rotate: int = 0  # clockwise degrees

    trouble: str = "connecting"  # why no frames come; empty while they do
    reconnects: int = 0
    _index: int = 0
    _drops: int = 0

    def __iter__(self) -> Iterator[Frame]:
        listen_to_ffmpeg()
        pause = FIRST_RETRY_SECONDS
        logged = ""
        while not self.stop.is_set():
            try:
                for frame in self._one_connection():
                    self.trouble, logged, pause = "", "", FIRST_RETRY_SECONDS
                    yield frame
            except (LostError, RefusedError) as error:
                # A camera that is booting can refuse a good password.
                if isinstance(error, RefusedError) and not self._index:
                    raise
                self.trouble = str(error)
                if self.trouble != logged:
                    log.warning("%s; trying again until it answers", self.trouble)
                logged = self.trouble
            self.stop.wait(pause)
            pause = min(2 * pause, LONGEST_RETRY_SECONDS)

    def _one_connection(self) -> Iterator[Frame]:
        with av.logging.Capture() as ffmpeg_log, connect(self.address) as container:
            self.reconnects += bool(self._index)
            self.trouble = f"{self.address.name}: waiting for a key frame"
            try:
                yield from self._frames(container, ffmpeg_log)
                reason = "the stream ended"
            except av.FFmpegError as error:
                reason = _explain(error)
        if not self.stop.is_set():
            raise LostError(f"{self.address.name}: {reason}")

    def _frames(self, container: InputContainer, ffmpeg_log: Log) -> Iterator[Frame]:
        convert, turn = FrameConverter(), TURNS[self.rotate]
        kind, previous, stamp_ns, fresh_at = self.address.kind, None, 0, time.monotonic()
        for picture in self._pictures(container, ffmpeg_log):
            received_ns = time.time_ns()
            bgr, transform = orient(convert(picture), turn)
            if kind == "local" and is_repeat(bgr, previous):
                self.trouble = f"{self.address.name}: it repeats one picture"
                if time.monotonic() - fresh_at > SILENCE_SECONDS:
                    raise LostError(self.trouble)
                continue
            previous, fresh_at = bgr, time.monotonic()
            if kind == "http":  # MJPEG has no stamps; FFmpeg makes some up at 25 a second
                stamp_ns = received_ns
            elif picture.pts is not None and picture.time_base:
                stamp_ns = round(picture.pts * picture.time_base * 10**9)
            yield Frame(
                bgr=bgr,
                index=self._index,
                stamp_ns=stamp_ns,
                clock="unix" if kind == "http" or self.address.format == "v4l2" else "media",
                name=f"{self._index:06d}",
                transform=transform,
                received_ns=received_ns,
                drops=self._drops,
            )
            self._index += 1

    def _pictures(self, container: InputContainer, ffmpeg_log: Log) -> Iterator[av.VideoFrame]:
        stream = video_stream(self.address, container)
        decoder, backlog, flowing = IntactDecoder(stream, ffmpeg_log), Backlog(), False
        for packet in self._packets(container, stream):
            stamped = self.address.kind != "http" and packet.pts is not None and packet.time_base
            if stamped and backlog.is_late(float((packet.pts or 0) * packet.time_base), time.monotonic()):
                decoder.skip()
                pictures, problem = None, "skipping frames that came late"
            else:
                pictures, problem = decoder.decode(packet), "waiting for a whole key frame"
            if pictures is not None:
                flowing = True
                yield from pictures
            elif flowing:
                self.trouble = f"{self.address.name}: {problem}"
                self._index += 1
                self._drops += 1

    def _packets(self, container: InputContainer, stream: av.VideoStream) -> Iterator["av.Packet[av.VideoStream]"]:
        heard_at = time.monotonic()
        while not self.stop.is_set():
            try:
                for packet in container.demux(stream):
                    if self.stop.is_set():
                        break
                    self._check_silence(heard_at)  # at a time-out FFmpeg first hands over the frame it held back
                    if packet.size:
                        yield packet
                    heard_at = time.monotonic()
                return
            except BlockingIOError:  # a device that has no frame yet
                time.sleep(_DEVICE_POLL_SECONDS)
            self._check_silence(heard_at)

    def _check_silence(self, heard_at: float) -> None:
        if time.monotonic() - heard_at > SILENCE_SECONDS:
            raise LostError(f"{self.address.name}: it does not answer")


def _explain(error: Exception) -> str:
    if isinstance(error, av.ExitError | TimeoutError):
        return "it does not answer"
    if isinstance(error, av.FFmpegError) and error.strerror:
        return "the stream ended" if isinstance(error, EOFError) else error.strerror
    return "it cannot be opened on this system"
