"""Reads MCAP in file order with flat memory, whether or not the file was finished.

The `mcap` package's own readers stop at the first damage and lose the whole of a torn chunk.
"""

import io
import os
import struct
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

import lz4.frame
import zstandard
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.reader import SeekingReader
from mcap.records import Channel, Message, Metadata, Schema
from mcap.writer import MCAP0_MAGIC

from skyground.errors import InputError

Record = Schema | Channel | Message | Metadata

MAX_RECORD_BYTES = 1 << 30  # holds a raw frame of the largest size

_RECORD_HEAD = struct.Struct("<BQ")  # opcode, length
_CHUNK_HEAD = struct.Struct("<QQQII")  # first and last log time, size, CRC, length of the compression's name
_DAMAGE = (McapError, struct.error, ValueError, OverflowError, RuntimeError, zstandard.ZstdError)


class Lags:
    """The least and the most by which log time is past publish time. They turn a span of one into one of the other."""

    def __init__(self) -> None:
        self.span: tuple[int, int] | None = None

    def add(self, log_time: int, publish_time: int) -> None:
        lag = log_time - publish_time
        least, most = self.span or (lag, lag)
        self.span = min(least, lag), max(most, lag)


class Contents(NamedTuple):
    schemas: dict[int, Schema]
    channels: dict[int, Channel]
    counts: dict[int, int]  # of messages, by channel
    metadata: dict[str, dict[str, str]]
    lags: Lags  # known only if the file had to be scanned


class McapFile:
    def __init__(self, file: BinaryIO, note_damage: Callable[[str], None]) -> None:
        self._file = file
        self._note_damage = note_damage
        self._size = os.fstat(file.fileno()).st_size
        file.seek(0)
        if file.read(len(MCAP0_MAGIC)) != MCAP0_MAGIC:
            raise InputError("not an MCAP file")

    def contents(self) -> Contents:
        """From the summary or, in a file that has none, from reading all of it."""
        return self._summarised_contents() or self._scanned_contents()

    def records(self, start_ns: int | None = None, end_ns: int | None = None) -> Iterator[Record]:
        """Chunks that lie outside the span of log times are stepped over unread."""
        return self._walk(self._file, len(MCAP0_MAGIC), self._size, start_ns, end_ns)

    def _walk(
        self, file: BinaryIO, offset: int, size: int, start_ns: int | None = None, end_ns: int | None = None
    ) -> Iterator[Record]:
        outermost = file is self._file
        while offset + _RECORD_HEAD.size <= size:
            file.seek(offset)
            opcode, length = _RECORD_HEAD.unpack(file.read(_RECORD_HEAD.size))
            offset += _RECORD_HEAD.size + length
            if opcode in (Opcode.DATA_END, Opcode.FOOTER):
                return
            if not opcode:  # a power loss can leave zeros
                break
            try:
                if opcode == Opcode.CHUNK and outermost:
                    data = self._read_chunk(start_ns, end_ns)
                    yield from self._walk(io.BytesIO(data), 0, len(data))
                elif offset <= size and length <= MAX_RECORD_BYTES and (record := _parse(opcode, file, length)):
                    yield record
            except _DAMAGE:
                self._note_damage("it is cut short" if offset > size else "a part of it is damaged")
        if outermost or offset != size:
            self._note_damage("it is cut short")

    def _read_chunk(self, start_ns: int | None, end_ns: int | None) -> bytes:
        """Its records' bytes. Of a chunk that is cut short, as many as can still be decompressed."""
        first_ns, last_ns, size, crc, name_length = _CHUNK_HEAD.unpack(self._file.read(_CHUNK_HEAD.size))
        if (start_ns is not None and last_ns < start_ns) or (end_ns is not None and first_ns >= end_ns):
            return b""
        compression = self._file.read(min(name_length, 16))
        (length,) = struct.unpack("<Q", self._file.read(8))
        if max(size, length) > MAX_RECORD_BYTES:
            raise ValueError("the chunk is too large")
        data = self._file.read(min(length, self._size))
        whole = len(data) == length
        if compression == b"zstd":
            data = zstandard.ZstdDecompressor().stream_reader(data).read(size)
        elif compression == b"lz4":
            data = lz4.frame.LZ4FrameDecompressor().decompress(data, size)
        elif compression:
            raise ValueError("the compression is unknown")
        if whole and (len(data) != size or (crc and zlib.crc32(data) != crc)):
            raise ValueError("the chunk fails its check")
        return data

    def _summarised_contents(self) -> Contents | None:
        self._file.seek(-len(MCAP0_MAGIC), os.SEEK_END)
        if self._file.read() != MCAP0_MAGIC:
            return None
        self._file.seek(0)
        try:
            reader = SeekingReader(self._file, record_size_limit=MAX_RECORD_BYTES)
            summary = reader.get_summary()
            if not (summary and summary.statistics and summary.channels):
                return None
            metadata = {record.name: record.metadata for record in reader.iter_metadata()}
        except (*_DAMAGE, OSError):
            return None
        counts = summary.statistics.channel_message_counts
        needed = {channel.schema_id for channel in summary.channels.values()} - {0}
        complete = counts and needed <= summary.schemas.keys()
        return Contents(summary.schemas, summary.channels, counts, metadata, Lags()) if complete else None

    def _scanned_contents(self) -> Contents:
        contents = Contents({}, {}, Counter(), {}, Lags())
        for record in self.records():
            match record:
                case Message():
                    contents.counts[record.channel_id] += 1
                    contents.lags.add(record.log_time, record.publish_time)
                case Channel():
                    contents.channels[record.id] = record
                case Schema():
                    contents.schemas[record.id] = record
                case Metadata():
                    contents.metadata[record.name] = record.metadata
        return contents


def _parse(opcode: int, file: BinaryIO, length: int) -> Record | None:
    record: Record | None = None
    if opcode == Opcode.MESSAGE and length >= 22:  # its fixed fields
        record = Message.read(ReadDataStream(file), length)
    elif opcode == Opcode.SCHEMA:
        record = Schema.read(ReadDataStream(io.BytesIO(file.read(length))))
    elif opcode == Opcode.CHANNEL:
        record = Channel.read(ReadDataStream(io.BytesIO(file.read(length))))
    elif opcode == Opcode.METADATA:
        record = Metadata.read(ReadDataStream(io.BytesIO(file.read(length))))
    return record
