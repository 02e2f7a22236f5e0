"""ROS 1's .bag files, format 2.0."""

import bz2
import io
import struct
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import BinaryIO

import lz4.frame
from rosbags.rosbag1.reader import Header, ReaderError, RecordType, read_uint32

from skyground.errors import InputError
from skyground.stream.mcap_file import MAX_RECORD_BYTES
from skyground.stream.sources.bags.storage import NoteDamage, Storage, Stored, Topic

_MAGIC = b"#ROSBAG V2.0\n"
_MAX_HEADER_BYTES = 1 << 16
_DECOMPRESSORS = {"bz2": bz2.BZ2Decompressor, "lz4": lz4.frame.LZ4FrameDecompressor}
_DAMAGE = (ReaderError, KeyError, ValueError, RuntimeError, OSError, struct.error)


class Ros1Storage(Storage):
    def __init__(self, path: Path, note_damage: NoteDamage) -> None:
        self._path, self._note_damage, self.topics = path, note_damage, {}
        with path.open("rb") as file:
            if file.read(len(_MAGIC)) != _MAGIC:
                raise InputError("not a ROS 1 bag of format 2.0")
            try:
                header = _read_header(file)
                index_offset, chunks = header.get_uint64("index_pos"), header.get_uint32("chunk_count")
            except _DAMAGE as error:
                raise InputError("the bag's header is damaged") from error
            if header.get("encryptor"):
                raise InputError("the bag is encrypted; run `rosbag decrypt` on it first")
            counts: Counter[int] = Counter()
            for _, data in self._walk(file, index_offset, RecordType.CHUNK_INFO) if index_offset else ():
                counts.update(dict(struct.iter_unpack("<II", data[: len(data) // 8 * 8])))
                chunks -= 1
            if chunks or not index_offset:
                note_damage("it is cut short: it has no index")
                counts = Counter(header.get_uint32("conn") for header, _ in self._walk(file, len(_MAGIC)))
        self.counts = counts

    def messages(self, keys: Collection[int]) -> Iterator[Stored]:
        with self._path.open("rb") as file:
            for header, data in self._walk(file, len(_MAGIC), keys=keys):
                if data:
                    yield Stored(self.topics[header.get_uint32("conn")], header.get_time("time"), data)

    def _walk(
        self, file: BinaryIO, offset: int, wanted: RecordType = RecordType.MSGDATA, keys: Collection[int] = ()
    ) -> Iterator[tuple[Header, bytes]]:
        """The records of one kind. The data of a message is left unread unless its topic is one of `keys`."""
        size = file.seek(0, io.SEEK_END)
        file.seek(min(offset, size))
        try:
            while file.tell() < size:
                header, start, length = _read_header(file), file.tell(), read_uint32(file)
                kind, end = header.get_uint8("op"), file.tell() + length
                if kind == RecordType.CHUNK:
                    if header["compression"] != b"none":  # else its records simply follow
                        records = self._decompress(header, file.read(min(length, size, MAX_RECORD_BYTES)))
                        yield from self._walk(records, 0, wanted, keys)
                    continue
                if end > size or length > MAX_RECORD_BYTES:
                    raise ValueError("the record runs past the end")
                if kind == RecordType.CONNECTION:
                    file.seek(start)  # its data is laid out as a header
                    fields = Header.read(file)
                    topic = Topic(header.get_string("topic"), fields.get_string("type"), "ros1")
                    self.topics[header.get_uint32("conn")] = topic._replace(definition=fields["message_definition"])
                elif kind == wanted == RecordType.MSGDATA:
                    if (key := header.get_uint32("conn")) not in self.topics or len(header["time"]) != 8:
                        raise ValueError("the message's header is torn")
                    yield header, file.read(length) if key in keys else b""
                elif kind == wanted:
                    yield header, file.read(length)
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
    if read_uint32(file) > _MAX_HEADER_BYTES:  # `rosbags` would read as much as it says
        raise ValueError("the header's length is damaged")
    file.seek(-4, io.SEEK_CUR)
    return Header.read(file)
