"""A bag's MCAP files, of any profile."""

from collections.abc import Collection, Iterator
from pathlib import Path

from mcap.records import Channel, Message, Schema

from skyground.stream.mcap_file import McapFile
from skyground.stream.sources.bags.storage import NoteDamage, Storage, Stored, Topic


class McapStorage(Storage):
    def __init__(self, path: Path, note_damage: NoteDamage) -> None:
        self._path, self._note_damage = path, note_damage
        with path.open("rb") as file:
            schemas, channels, self.counts, *_ = McapFile(file, note_damage).contents()
        self.topics = {key: _topic(channel, schemas.get(channel.schema_id)) for key, channel in channels.items()}

    def messages(self, keys: Collection[int]) -> Iterator[Stored]:
        with self._path.open("rb") as file:
            for record in McapFile(file, self._note_damage).records():
                if isinstance(record, Message) and record.channel_id in keys:
                    yield Stored(self.topics[record.channel_id], record.log_time, record.data)


def _topic(channel: Channel, schema: Schema | None) -> Topic:
    definition = schema.data if schema and schema.encoding != "ros2idl" else b""
    return Topic(channel.topic, schema.name if schema else "", channel.message_encoding, definition)
