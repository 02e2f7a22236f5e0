"""MCAP files of any profile."""

from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from mcap.records import Channel, Message, Schema

from skyground.stream.mcap_file import McapFile
from skyground.stream.sources.bags.storage import NoteDamage, Stored, Topic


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
