"""Reads what `--record` and `batch` write. docs/recording-format.md describes the file."""

import json
import logging
import os
import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, fields
from itertools import islice
from pathlib import Path
from typing import Any

from mcap.records import Message, Metadata

from skyground.errors import InputError, StreamError
from skyground.stream.mcap_file import McapFile
from skyground.stream.result import Result
from skyground.stream.selection import SourceOptions
from skyground.stream.timing import SECOND, Playhead, typical_rate
from skyground.stream.transport.wire import decode_result

log = logging.getLogger(__name__)

FORMAT_VERSION = 2
_READABLE = ("1", "2")  # in format 1, log time is the stamp

# The names of the metadata records that open and close a recording.
OPENING = "skyground"
CLOSING = "skyground.end"

# What comes before a payload in a std_msgs/UInt8MultiArray: the CDR mark, no dimensions, no offset, the length.
CDR_ENVELOPE = struct.Struct("<4s8xI")
CDR_MARK = b"\0\1\0\0"


@dataclass(frozen=True, eq=False, kw_only=True)
class RecordedResult(Result):
    log_time_ns: int  # when its frame was recorded; a copy of the recording keeps it


def is_recording(path: Path | str) -> bool:
    """Whether `path` is one of Skyground's own recordings, and not a bag or anything else."""
    if not os.path.isfile(path):  # noqa: PTH113 (it never raises, and so never quotes a camera's password)
        return False
    try:
        with Path(path).open("rb") as file:
            return _opening(McapFile(file, lambda sign: None)) is not None
    except (InputError, OSError):
        return False


class Recording(AbstractContextManager["Recording"]):
    """The results in a recording, finished or not. Iterate over it, or seek with `read`."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self._damage = ""
        try:
            self._file = self.path.open("rb")
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from error
        try:
            self._mcap = McapFile(self._file, self._note_damage)
            self._describe()
        except InputError as error:
            self.close()
            raise InputError(f"{path}: {error}") from error

    def _describe(self) -> None:
        opening = _opening(self._mcap)
        if opening is None:
            raise InputError("not a Skyground recording")
        if opening.get("format") not in _READABLE:
            raise InputError(f"it has format {opening.get('format')}; upgrade Skyground, which reads {FORMAT_VERSION}")
        contents = self._mcap.contents()
        closing = contents.metadata.get(CLOSING, {})
        try:
            self.model: str = opening["model"]
            self.settings: dict[str, Any] = json.loads(opening["settings"])
            self.sources: dict[str, Any] = json.loads(opening.get("sources", "{}"))  # by camera, if not live
            self.notes: dict[str, Any] = json.loads(closing.get("notes", "{}"))  # what `batch` knows of the drive
            self._least_lag, self._most_lag = map(int, contents.lags.span or json.loads(closing.get("lags", "[0, 0]")))
        except (KeyError, ValueError, TypeError) as error:
            raise InputError("the recording's description is damaged") from error
        if closing.get("partial") != "false":
            self._note_damage("its run was stopped, or its source was damaged")

        self._channels = {key: channel for key, channel in contents.channels.items() if "camera" in channel.metadata}
        self.cameras = tuple(channel.metadata["camera"] for channel in self._channels.values())
        self.count = sum(contents.counts.get(key, 0) for key in self._channels)
        first = list(islice(self._messages(), 60))
        if not first:
            raise InputError("the recording holds no whole frame")
        self._first = first[0]
        self.rate = typical_rate(each.publish_time for each in first if each.channel_id == first[0].channel_id)

    @property
    def partial(self) -> bool:
        """Whether frames are missing. Damage in the middle of a file shows only once it has been read."""
        return bool(self._damage)

    def __iter__(self) -> Iterator[RecordedResult]:
        return self.read()

    def read(self, start_ns: int | None = None, end_ns: int | None = None) -> Iterator[RecordedResult]:
        """The results with `start_ns <= stamp_ns < end_ns`, in the order they were made."""
        # Chunks are found by log time. Publish times stop at zero, and stamps do not.
        earliest = None if start_ns is None else start_ns + self._least_lag
        latest = None if end_ns is None else max(end_ns, 1) + self._most_lag
        results = map(self._decode, self._messages(earliest, latest))
        return (result for result in results if _within(result.stamp_ns, start_ns, end_ns))

    def select(self, start: float | None = None, end: float | None = None, stride: int = 1) -> Iterator[RecordedResult]:
        """As `open_recorded` chooses frames: by seconds after the first, and every `stride`th of each camera."""
        selection = SourceOptions(start, end, stride)
        seen: Counter[str] = Counter()
        for result in self._between(selection):
            if seen[result.camera] % stride == 0:
                yield result
            seen[result.camera] += 1
        if not seen:
            raise InputError(f"{self.path}: no frames between the start and the end that were asked for")
        if self.partial:
            log.warning("%s is partial: %s", self.path, self._damage)

    def close(self) -> None:
        self._file.close()

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _between(self, selection: SourceOptions) -> Iterator[RecordedResult]:
        # A bag's cameras share a clock. Others' stamps have an origin for each camera and each connection.
        by_stamp = self._decode(self._first).clock == "ros"
        if by_stamp and self._most_lag - self._least_lag >= SECOND:  # the stamps may have started again
            playheads = {channel: Playhead(self.rate) for channel in self._channels}
            timed = ((playheads[each.channel_id].advance(each.publish_time), each) for each in self._messages())
            return (self._decode(each) for at, each in timed if not (selection.is_early(at) or selection.is_late(at)))
        origin_ns = self._first.publish_time if by_stamp else self._first.log_time
        span = [origin_ns + round(time * SECOND) if time else None for time in (selection.start, selection.end)]
        return self.read(*span) if by_stamp else map(self._decode, self._messages(*span))

    def _messages(self, start_ns: int | None = None, end_ns: int | None = None) -> Iterator[Message]:
        """Those in a span of log times."""
        for record in self._mcap.records(start_ns, end_ns):
            if not isinstance(record, Message) or record.channel_id not in self._channels:
                continue
            if _within(record.log_time, start_ns, end_ns):
                yield record

    def _decode(self, message: Message) -> RecordedResult:
        wrapped = self._channels[message.channel_id].message_encoding == "cdr"
        try:
            result = decode_result(message.data[CDR_ENVELOPE.size :] if wrapped else message.data)
        except StreamError as error:
            raise InputError(f"{self.path}: {error}") from error
        values = {field.name: getattr(result, field.name) for field in fields(result)}
        return RecordedResult(**values, log_time_ns=message.log_time)

    def _note_damage(self, sign: str) -> None:
        self._damage = self._damage or sign


def _within(time_ns: int, start_ns: int | None, end_ns: int | None) -> bool:
    return (start_ns is None or start_ns <= time_ns) and (end_ns is None or time_ns < end_ns)


def _opening(mcap: McapFile) -> dict[str, str] | None:
    first = next(mcap.records(), None)
    return first.metadata if isinstance(first, Metadata) and first.name == OPENING else None
