"""ROS 1's .bag files, format 2.0."""

import bz2
import io
import struct
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import BinaryIO

import lz4.frame

from skyground.errors import InputError
from skyground.stream.mcap_file import MAX_RECORD_BYTES
from skyground.stream.sources.bags.storage import NoteDamage, Stored, Topic
from skyground.stream.timing import SECOND

Header = dict[str, bytes]

_MAGIC = b"#ROSBAG V2.0\n"
_MAX_HEADER_BYTES = 1 << 16
_DECOMPRESSORS = {"bz2": bz2.BZ2Decompressor, "lz4": lz4.frame.LZ4FrameDecompressor}
_MESSAGE, _CHUNK, _CHUNK_INFO, _CONNECTION = b"\x02", b"\x05", b"\x06", b"\x07"  # kinds of record
_DAMAGE = (KeyError, ValueError, RuntimeError, OSError, struct.error)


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
                self._index_offset, self._chunks = _number(header["index_pos"]), _number(header["chunk_count"])
            except _DAMAGE as error:
                raise InputError("the bag's header is damaged") from error
        if header.get("encryptor"):
            raise InputError("the bag is encrypted; run `rosbag decrypt` on it first")

    def topics(self) -> Counter[Topic]:
        counts: Counter[int] = Counter()
        chunks = 0
        if self._index_offset:
            for header, data in self._records(self._index_offset):
                if header["op"] == _CHUNK_INFO:
                    counts.update(dict(struct.iter_unpack("<II", data)))
                    chunks += 1
        if not self._index_offset or chunks != self._chunks:
            self._note_damage("it is cut short: it has no index")
            messages = (header for header, _ in self._records(len(_MAGIC)) if header["op"] == _MESSAGE)
            counts = Counter(_number(header["conn"]) for header in messages)
        return sum((Counter({topic: counts[key]}) for key, topic in self._connections.items()), Counter())

    def messages(self, names: Collection[str]) -> Iterator[Stored]:
        for header, data in self._records(len(_MAGIC), names):
            if header["op"] == _MESSAGE and data:
                yield Stored(self._connections[_number(header["conn"])], _log_time(header), data)

    def _records(self, offset: int, names: Collection[str] = ()) -> Iterator[tuple[Header, bytes]]:
        with self._path.open("rb") as file:
            yield from self._walk(file, offset, names)

    def _walk(self, file: BinaryIO, offset: int, names: Collection[str]) -> Iterator[tuple[Header, bytes]]:
        """Messages and chunk counts. The data of a message on another topic is left unread."""
        size = file.seek(0, io.SEEK_END)
        file.seek(offset)
        try:
            while file.tell() < size:
                header, length = _read_header(file), _number(_read(file, 4))
                kind = header["op"]
                if kind == _CHUNK and header["compression"] == b"none":
                    continue  # its records simply follow
                if kind == _CHUNK:
                    yield from self._walk(
                        self._decompress(header, file.read(min(length, size, MAX_RECORD_BYTES))), 0, names
                    )
                    continue
                end = file.tell() + length
                if end > size or length > MAX_RECORD_BYTES:
                    raise ValueError("the record runs past the end")
                if kind == _CONNECTION:
                    fields = _fields(file.read(length))
                    topic = Topic(
                        header["topic"].decode(), fields["type"].decode(), "ros1", fields["message_definition"]
                    )
                    self._connections[_number(header["conn"])] = topic
                elif kind == _CHUNK_INFO:
                    yield header, _read(file, length - length % 8)
                elif kind == _MESSAGE:
                    _log_time(header)  # fails here if torn
                    wanted = self._connections[_number(header["conn"])].name in names
                    yield header, _read(file, length) if wanted else b""
                file.seek(end)
        except _DAMAGE:
            self._note_damage("it is cut short or damaged")

    def _decompress(self, header: Header, data: bytes) -> BinaryIO:
        size = _number(header["size"])
        try:
            records = _DECOMPRESSORS[header["compression"].decode()]().decompress(data, min(size, MAX_RECORD_BYTES))
        except _DAMAGE:
            records = b""
        if len(records) != size:
            self._note_damage("it is cut short or damaged")
        return io.BytesIO(records)


def _read_header(file: BinaryIO) -> Header:
    length = _number(_read(file, 4))
    if length > _MAX_HEADER_BYTES:
        raise ValueError("the header's length is damaged")
    return _fields(_read(file, length))


def _fields(data: bytes) -> Header:
    """Each is its length, and then `name=value`."""
    fields, stream = {}, io.BytesIO(data)
    while stream.tell() < len(data):
        name, value = _read(stream, _number(_read(stream, 4))).split(b"=", 1)
        fields[name.decode()] = value
    return fields


def _read(file: BinaryIO, length: int) -> bytes:
    data = file.read(length)
    if len(data) != length:
        raise ValueError("the record runs past the end")
    return data


def _number(data: bytes) -> int:
    return int.from_bytes(data, "little")


def _log_time(header: Header) -> int:
    seconds, nanoseconds = struct.unpack("<II", header["time"])
    return int(seconds * SECOND + nanoseconds)
