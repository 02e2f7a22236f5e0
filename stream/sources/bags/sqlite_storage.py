"""ROS 2's .db3 files."""

import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from skyground.errors import InputError
from skyground.stream.sources.bags.storage import NoteDamage, Storage, Stored, Topic


class SqliteStorage(Storage):
    def __init__(self, path: Path, note_damage: NoteDamage) -> None:
        self._path, self._note_damage = path, note_damage
        definitions = {}
        with suppress(sqlite3.Error):  # bags from before ROS 2 Iron have no such table
            query = "SELECT topic_type, encoded_message_definition FROM message_definitions WHERE encoding = 'ros2msg'"
            definitions = dict(self._rows(query))
        try:
            self.topics = {
                key: Topic(name, kind, encoding, definitions.get(kind, "").encode())
                for key, name, kind, encoding in self._rows("SELECT id, name, type, serialization_format FROM topics")
            }
        except sqlite3.Error as error:
            raise InputError(f"not a ROS 2 bag ({error})") from error
        self.counts = Counter(key for (key,) in self._whole_rows("SELECT topic_id FROM messages"))

    def messages(self, keys: Collection[int]) -> Iterator[Stored]:
        listed = ",".join(f"{key:d}" for key in keys)
        query = f"SELECT topic_id, timestamp, data FROM messages WHERE topic_id IN ({listed}) ORDER BY id"
        return (Stored(self.topics[key], log_ns, data) for key, log_ns, data in self._whole_rows(query))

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
