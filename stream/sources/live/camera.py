"""A live camera as an endless series of whole, fresh frames."""

import logging
import re
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import av
from av.container import InputContainer

from skyground.errors import InputError
from skyground.stream.frame import Frame
from skyground.stream.sources.decoding.intact import IntactDecoder, Log, listen_to_ffmpeg
from skyground.stream.sources.decoding.pixels import ANY_METADATA, DECODER_OPTIONS, TURNS, FrameConverter, orient
from skyground.stream.sources.decoding.whole_frames import Packet
from skyground.stream.sources.live.address import Address
from skyground.stream.sources.live.freezing import FreezeDetector
from skyground.stream.sources.live.freshness import Arrival, Congestion, ReconnectBackoff, by_queue, by_stamp
from skyground.stream.sources.live.relay import REDIRECTED, Relay, needs_relay
from skyground.stream.sources.source import Source

log = logging.getLogger(__name__)

OPEN_SECONDS = 5.0
SILENCE_SECONDS = 3.0  # without a packet, or with one frozen picture, before connecting again
FIRST_RETRY_SECONDS = 0.25
LONGEST_RETRY_SECONDS = 4.0
_DEVICE_POLL_SECONDS = 0.004
_WAITING = "waiting for a whole picture; have it send a key frame every second, or use constrained intra refresh"

# FFmpeg would otherwise study the stream for a second before it gives the first frame.
_QUICK_START = {"probesize": "32", "analyzeduration": "0"}

# Failures that FFmpeg explains only in its log.
_LOGGED_CAUSES = {
    "Protocol '.*' not on whitelist": REDIRECTED,
    "[Cc]ertificate": "it redirects to an address whose certificate is not trusted; give that address itself",
    "Format not on whitelist": "it is a page, or a playlist with a password or TLS; give the address of the stream",
}


class RefusedError(InputError):
    """The camera does not accept the password, or we do not accept the camera."""


class LostError(InputError):
    """The camera cannot be reached, or has stopped sending."""


class _QueuedError(Exception):
    """Pictures may be queuing at the camera, and only a new connection would empty that queue."""


class Connection(NamedTuple):
    container: InputContainer
    congestion: Congestion | None = None


@contextmanager
def connect(address: Address, quickly: bool = True) -> Iterator[Connection]:
    """One attempt."""
    listen_to_ffmpeg()
    with ExitStack() as resources:
        relay = resources.enter_context(Relay(address, OPEN_SECONDS)) if needs_relay(address) else None
        container = resources.enter_context(_open(address, relay, quickly))
        yield Connection(container, relay.congestion if relay and container.format.name.endswith("jpeg") else None)


def _open(address: Address, relay: Relay | None, quickly: bool) -> InputContainer:
    """PyAV's exceptions quote the URL, so none is left as the cause or context of ours."""
    options = {**(_QUICK_START if quickly else {}), **DECODER_OPTIONS, **address.options}
    timeout = (OPEN_SECONDS, SILENCE_SECONDS)
    if relay:
        options["http_proxy"] = "none"  # an empty one would not be handed on to a playlist's parts
    for url in map(relay.route, address.urls) if relay else address.urls:
        deadline = time.monotonic() + OPEN_SECONDS
        try:
            with av.logging.Capture() as ffmpeg_log:
                container: InputContainer = av.open(
                    url, format=address.format, options=options, timeout=timeout, **ANY_METADATA
                )
            return container
        except (av.HTTPUnauthorizedError, av.HTTPForbiddenError):
            failure: InputError = RefusedError(f"{address.name} refused the user name or password")
        except (av.FFmpegError, ValueError) as error:
            timed_out = time.monotonic() > deadline  # which RTSP reports as invalid data
            cause = relay.failure if relay and relay.failure else TimeoutError() if timed_out else error
            failure = _failure_to_open(address, cause, "".join(message for _, _, message in ffmpeg_log))
            break
    raise failure


def _failure_to_open(address: Address, cause: Exception, logged: str) -> InputError:
    if isinstance(cause, InputError):
        return RefusedError(f"{address.name}: {cause}")
    for sign, explanation in _LOGGED_CAUSES.items():
        if re.search(sign, logged):
            return RefusedError(f"{address.name}: {explanation}")
    for option in address.options:
        if f"Error setting option {option} " in logged or f'Unable to parse "{option}" option' in logged:
            return RefusedError(f"{address.name}: FFmpeg does not accept the value of the option {option}")
    return LostError(f"{address.name}: {_explain(cause)}")


def video_stream(address: Address, container: InputContainer) -> av.VideoStream:
    if address.kind == "http" and "mjpeg" not in container.format.name and container.duration:
        raise InputError(f"{address.name} is a file and not a live stream; download it first")
    if not container.streams.video or container.streams.video[0].codec_context is None:
        raise LostError(f"{address.name}: it sends no video that can be decoded")
    return container.streams.video[0]


def describe_camera(address: Address) -> dict[str, str]:
    """What the camera says of its stream, from one attempt to connect."""
    with connect(address, quickly=False) as (container, _):
        stream = video_stream(address, container)
        # MJPEG over HTTP states no rate.
        rate = None if address.kind == "http" else stream.average_rate or stream.guessed_rate
        return {
            "source": address.name,
            "codec": stream.codec_context.name,
            "size": f"{stream.codec_context.width}x{stream.codec_context.height}",
            "rate": f"{float(rate):.6g} frames a second" if rate else "not stated",
        }


@dataclass(eq=False)
class LiveCamera(Source):
    """Iteration reconnects until `stop` is set. Only a refusal before any frame, or a wrong source, ends it."""

    address: Address
    stop: threading.Event
    rotate: int = 0  # clockwise degrees

    live = True
    trouble = "connecting"
    _index: int = 0
    _repeats: FreezeDetector = field(default_factory=FreezeDetector)
    _backoff: ReconnectBackoff = field(default_factory=ReconnectBackoff)
    _queued: bool = False  # whether the last connection was ended for that

    def __iter__(self) -> Iterator[Frame]:
        pause = FIRST_RETRY_SECONDS
        logged, warned = "", False
        while not self.stop.is_set():
            try:
                for frame in self._one_connection():
                    self.trouble, logged, pause = "", "", FIRST_RETRY_SECONDS
                    yield frame
            except _QueuedError:
                if not warned:
                    log.warning("%s: the network may be too slow for it; lower its size or rate", self.address.name)
                self._queued = warned = True
                continue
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
        with connect(self.address) as connection, av.logging.Capture() as ffmpeg_log:
            self.reconnects += bool(self._index)
            self.trouble = f"{self.address.name}: {_WAITING}"
            try:
                stream = video_stream(self.address, connection.container)
                packets = self._packets(connection, stream)
                arrivals = by_queue(packets, self.stop) if self.address.kind == "http" else by_stamp(packets)
                with closing(arrivals):
                    yield from self._frames(stream, arrivals, ffmpeg_log)
                reason = "the stream ended"
            except av.FFmpegError as error:
                reason = _explain(error)
        if not self.stop.is_set():
            raise LostError(f"{self.address.name}: {reason}")

    def _frames(self, stream: av.VideoStream, arrivals: Iterator[Arrival], ffmpeg_log: Log) -> Iterator[Frame]:
        convert, turn = FrameConverter(), TURNS[self.rotate]
        kind, stamp_ns, fresh_at = self.address.kind, 0, time.monotonic()
        all_are_keys = stream.codec_context.codec.intra_only
        for picture, received_ns in self._pictures(stream, arrivals, ffmpeg_log):
            upright, now = convert(picture), time.monotonic()
            bgr, transform = orient(upright, turn)
            if kind == "http":  # MJPEG has no stamps; FFmpeg makes some up at 25 a second
                stamp_ns = received_ns
            elif picture.pts is not None and picture.time_base:
                stamp_ns = round(picture.pts * picture.time_base * 10**9)
            frame = Frame(
                bgr=bgr,
                index=self._index,
                stamp_ns=stamp_ns,
                clock="unix" if kind == "http" or self.address.format == "v4l2" else "media",
                name=f"{self._index:06d}",
                transform=transform,
                received_ns=received_ns,
                log_time_ns=received_ns,
                drops=self.drops,
            )
            frame = self.posed(frame)
            if self._repeats.is_repeat(frame, now, is_key=picture.key_frame, all_are_keys=all_are_keys):
                self.trouble = f"{self.address.name}: it repeats one picture"
                if now - fresh_at > SILENCE_SECONDS:
                    raise LostError(self.trouble)
                continue
            fresh_at = now
            if kind == "http":
                self._backoff.see(upright.bgr, now, reconnected=self._queued)
                self._queued = False
            yield frame
            self._index += 1

    def _pictures(
        self, stream: av.VideoStream, arrivals: Iterator[Arrival], ffmpeg_log: Log
    ) -> Iterator[tuple[av.VideoFrame, int]]:
        """Each with the Unix time, in nanoseconds, at which it came."""
        decoder, flowing = IntactDecoder(stream, ffmpeg_log), False
        for packet, late, queued_ns in arrivals:
            if late:
                decoder.skip()
                pictures, problem = None, "skipping frames that came late"
            else:
                pictures, problem = decoder.decode(packet), _WAITING
            if pictures is not None:
                flowing = True
                yield from ((picture, queued_ns or time.time_ns()) for picture in pictures)
            elif flowing:
                self.trouble = f"{self.address.name}: {problem}"
                self._index += 1
                self.drops += 1

    def _packets(self, connection: Connection, stream: av.VideoStream) -> Iterator[Packet]:
        container, congestion = connection
        heard_at = time.monotonic()
        while not self.stop.is_set():
            try:
                for packet in container.demux(stream):
                    if self.stop.is_set():
                        break
                    self._check_silence(heard_at)  # at a time-out FFmpeg first hands over the frame it held back
                    if congestion and congestion.busy_seconds > self._backoff.seconds:
                        raise _QueuedError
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
    if isinstance(error, ssl.SSLError):
        return f"no encrypted connection can be made ({error.reason}); check its scheme and port"
    if isinstance(error, av.FFmpegError | OSError) and error.strerror:
        return "the stream ended" if isinstance(error, EOFError) else error.strerror
    return "it cannot be opened on this system"
