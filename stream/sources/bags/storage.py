"""What the three kinds of storage file have in common.

They are read in file order and not through `rosbags`' readers, which refuse a bag whose recorder lost power and
hold an index of every message in memory.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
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
    def topics(self) -> Counter[Topic]:
        """With their numbers of messages."""

    def messages(self, names: Collection[str]) -> Iterator[Stored]:
        """The whole messages on those topics."""
