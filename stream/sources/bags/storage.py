"""What the files that hold a bag's messages have in common.

They are read in file order and not through `rosbags`' readers, which refuse a bag whose recorder lost power and
hold an index of every message in memory.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, Protocol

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
    topics: dict[int, Topic]  # by the file's own keys
    counts: Mapping[int, int]  # of messages, likewise

    def __init__(self, path: Path, note_damage: NoteDamage) -> None: ...

    def messages(self, keys: Collection[int]) -> Iterator[Stored]:
        """The whole messages on those topics."""
