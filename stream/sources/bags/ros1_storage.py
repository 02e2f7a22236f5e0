"""ROS 1's .bag files, format 2.0."""

import bz2
import io
import struct
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import BinaryIO

import lz4.frame
from rosbags.rosbag1.reader import Header, ReaderError, RecordType, read_bytes, read_uint32

from skyground.errors import InputError
from skyground.stream.mcap_file import MAX_RECORD_BYTES
from skyground.stream.sources.bags.storage import NoteDamage, Stored, Topic

_MAGIC = b"#ROSBAG V2.0\n"
_MAX_HEADER_BYTES = 1 << 16
_DECOMPRESSORS = {"bz2": bz2.BZ2Decompressor, "lz4": lz4.frame.LZ4FrameDecompressor}
_DAMAGE = (ReaderError, KeyError, ValueError, RuntimeError, OSError, struct.error)


class Ros1Storage:
    def __init__(self, path: Path, note_damage: NoteDamage) -> None:
        self._path = path
        self._note_damage = note_damage
        self._connections: dict[int, Topic] = {}
        with path.open("rb") as file:
            if file.read(len(_MAGIC)) != _MAGIC:
                raise InputError("not a ROS 1 bag of format 2.0")
            try:
                header = _read_header(file)
                self._index_offset, self._chunks = header.get_uint64("index_pos"), header.get_uint32("chunk_count")
            except _DAMAGE as error:
                raise InputError("the bag's header is damaged") from error
        if header.get("encryptor"):
            raise InputError("the bag is encrypted; run `rosbag decrypt` on it first")

    def topics(self) -> Counter[Topic]:
        counts: Counter[int] = Counter()
        chunks = 0
        if self._index_offset:
            for header, data in self._records(self._index_offset):
                if header["op"][0] == RecordType.CHUNK_INFO:
                    counts.update(dict(struct.iter_unpack("<II", data)))
                    chunks += 1
        if not self._index_offset or chunks != self._chunks:
            self._note_damage("it is cut short: it has no index")
            messages = (header for header, _ in self._records(len(_MAGIC)) if header["op"][0] == RecordType.MSGDATA)
            counts = Counter(header.get_uint32("conn") for header in messages)
        return sum((Counter({topic: counts[key]}) for key, topic in self._connections.items()), Counter())

    def messages(self, names: Collection[str]) -> Iterator[Stored]:
        for header, data in self._records(len(_MAGIC), names):
            if header["op"][0] == RecordType.MSGDATA and data:
                yield Stored(self._connections[header.get_uint32("conn")], header.get_time("time"), data)

    def _records(self, offset: int, names: Collection[str] = ()) -> Iterator[tuple[Header, bytes]]:
        with self._path.open("rb") as file:
            yield from self._walk(file, offset, names)

    def _walk(self, file: BinaryIO, offset: int, names: Collection[str]) -> Iterator[tuple[Header, bytes]]:
        """Messages and chunk counts. The data of a message on another topic is left unread."""
        size = file.seek(0, io.SEEK_END)
        file.seek(offset)
        try:
            while file.tell() < size:
                header, length = _read_header(file), read_uint32(file)
                kind = header.get_uint8("op")
                if kind == RecordType.CHUNK and header["compression"] == b"none":
                    continue  # its records simply follow
                if kind == RecordType.CHUNK:
                    yield from self._walk(
                        self._decompress(header, file.read(min(length, size, MAX_RECORD_BYTES))), 0, names
                    )
                    continue
                end = file.tell() + length
                if end > size or length > MAX_RECORD_BYTES:
                    raise ValueError("the record runs past the end")
                if kind == RecordType.CONNECTION:
                    fields = Header.read(io.BytesIO(struct.pack("<I", length) + file.read(length)))
                    topic = Topic(
                        header.get_string("topic"), fields.get_string("type"), "ros1", fields["message_definition"]
                    )
                    self._connections[header.get_uint32("conn")] = topic
                elif kind == RecordType.CHUNK_INFO:
                    yield header, read_bytes(file, length - length % 8)
                elif kind == RecordType.MSGDATA:
                    header.get_time("time")  # fails here if torn
                    wanted = self._connections[header.get_uint32("conn")].name in names
                    yield header, read_bytes(file, length) if wanted else b""
                file.seek(end)
        except _DAMAGE:
            self._note_damage("it is cut short or damaged")

    def _decompress(self, header: Header, data: bytes) -> BinaryIO:
        size = header.get_uint32("size")
        try:
            records = _DECOMPRESSORS[header.get_string("compression")]().decompress(data, min(size, MAX_RECORD_BYTES))
        except _DAMAGE:
            records = b""
        if len(records) != size:
            self._note_damage("it is cut short or damaged")
        return io.BytesIO(records)


def _read_header(file: BinaryIO) -> Header:
    if read_uint32(file) > _MAX_HEADER_BYTES:  # `Header.read` would take in the rest of the file to find out
        raise ValueError("the header's length is damaged")
    file.seek(-4, io.SEEK_CUR)
    return Header.read(file)
