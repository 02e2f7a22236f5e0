"""The files that hold a bag's messages: MCAP of any profile and ROS 2's .db3 here, and ROS 1's in `ros1_storage`.

They are read in file order and not through `rosbags`' readers, which refuse a bag whose recorder lost power and
hold an index of every message in memory.
"""

import sqlite3
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from mcap.records import Channel, Message, Schema

from skyground.errors import InputError
from skyground.stream.mcap_file import McapFile

NoteDamage = Callable[[str], None]


class Topic(NamedTuple):
    name: str
    type: str  # such as sensor_msgs/msg/Image
    encoding: str  # ros1, cdr, protobuf or another
    definition: bytes = b""  # a .msg text or a protobuf descriptor set, where the bag has one


class Stored(NamedTuple):
    topic: Topic
    log_ns: int
    data: bytes


class Storage(Protocol):
    def topics(self) -> Counter[Topic]:
        """With their numbers of messages."""

    def messages(self, names: Collection[str]) -> Iterator[Stored]:
        """The whole messages on those topics."""


class McapStorage:
    def __init__(self, path: Path, note_damage: NoteDamage) -> None:
        self._path = path
        self._note_damage = note_damage
        with path.open("rb") as file:
            contents = McapFile(file, note_damage).contents()
        self._counts = contents.counts
        self._topics = {
            key: _topic(each, contents.schemas.get(each.schema_id)) for key, each in contents.channels.items()
        }

    def topics(self) -> Counter[Topic]:
        return sum((Counter({topic: self._counts.get(key, 0)}) for key, topic in self._topics.items()), Counter())

    def messages(self, names: Collection[str]) -> Iterator[Stored]:
        wanted = {key: topic for key, topic in self._topics.items() if topic.name in names}
        with self._path.open("rb") as file:
            for record in McapFile(file, self._note_damage).records():
                if isinstance(record, Message) and record.channel_id in wanted:
                    yield Stored(wanted[record.channel_id], record.log_time, record.data)


def _topic(channel: Channel, schema: Schema | None) -> Topic:
    definition = schema.data if schema and schema.encoding != "ros2idl" else b""
    return Topic(channel.topic, schema.name if schema else "", channel.message_encoding, definition)


class SqliteStorage:
    def __init__(self, path: Path, note_damage: NoteDamage) -> None:
        self._path = path
        self._note_damage = note_damage
        definitions = {}
        with suppress(sqlite3.Error):  # bags from before ROS 2 Iron have no such table
            query = "SELECT topic_type, encoded_message_definition FROM message_definitions WHERE encoding = 'ros2msg'"
            definitions = dict(self._rows(query))
        try:
            self._topics = {
                key: Topic(name, kind, encoding, definitions.get(kind, "").encode())
                for key, name, kind, encoding in self._rows("SELECT id, name, type, serialization_format FROM topics")
            }
        except sqlite3.Error as error:
            raise InputError(f"not a ROS 2 bag ({error})") from error

    def topics(self) -> Counter[Topic]:
        keys = self._whole_rows("SELECT topic_id FROM messages")
        return Counter(self._topics[key] for (key,) in keys if key in self._topics)

    def messages(self, names: Collection[str]) -> Iterator[Stored]:
        keys = ",".join(f"{key:d}" for key, topic in self._topics.items() if topic.name in names)
        query = f"SELECT topic_id, timestamp, data FROM messages WHERE topic_id IN ({keys}) ORDER BY id"
        for key, log_ns, data in self._whole_rows(query):
            yield Stored(self._topics[key], log_ns, data)

    def _whole_rows(self, query: str) -> Iterator[Any]:
        try:
            yield from self._rows(query)
        except sqlite3.DatabaseError:
            self._note_damage("it is cut short or damaged")

    def _rows(self, query: str) -> Iterator[Any]:
        # After a crash the newest messages are in the write-ahead log, which `immutable` would pass over.
        mode = "mode=ro" if Path(f"{self._path}-wal").exists() else "immutable=1"
        uri = f"{self._path.absolute().as_uri()}?{mode}"
        with closing(sqlite3.connect(uri, uri=True, check_same_thread=False)) as database:
            database.execute("PRAGMA writable_schema = ON")  # or a file shorter than its header says is refused whole
            yield from database.execute(query)
