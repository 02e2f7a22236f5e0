"""A ROS 2 subscription that takes its type and its QoS from those who publish."""

from collections.abc import Callable, Collection
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from skyground.stream.sources.bags.storage import Stored, Topic

_LOOK_SECONDS = 0.2


class Subscription:
    """Gives each message undecoded, as a bag holds it, to `take` in the executor's thread.

    Best effort would suit every publisher, but loses a whole image with any one of its fragments. So it is reliable
    where all of them are. Only a `latched` one takes a message that was sent before it began.
    """

    def __init__(
        self, node: Node, name: str, types: Collection[Any], take: Callable[[Stored], None], latched: bool = False
    ) -> None:
        self.name = node.resolve_topic_name(name)
        self.trouble = f"nothing publishes {self.name}"  # why no message comes, if none does
        self._node, self._name, self._take, self._latched = node, name, take, latched
        self._types = {f"sensor_msgs/msg/{each.__name__}": each for each in types}
        self._terms: tuple[str, bool, bool] | None = None
        self._subscription: Any = None
        node.create_timer(_LOOK_SECONDS, self._look, clock=Clock(clock_type=ClockType.STEADY_TIME))  # never paused

    def _look(self) -> None:
        offers = self._node.get_publishers_info_by_topic(self.name)
        usable = [offer for offer in offers if offer.topic_type in self._types]
        if not usable:
            self.trouble = f"nothing publishes {self.name}"
            if offers:
                self.trouble = f"{self.name} has the type {offers[0].topic_type}, not {' or '.join(self._types)}"
            return
        self.trouble = f"nothing new comes on {self.name}"
        reliable = all(offer.qos_profile.reliability == ReliabilityPolicy.RELIABLE for offer in usable)
        kept = all(offer.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in usable)
        if self._terms != (terms := (min(offer.topic_type for offer in usable), reliable, kept and self._latched)):
            self._terms = terms
            self._subscribe(*terms)

    def _subscribe(self, kind: str, reliable: bool, latched: bool) -> None:
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
        qos = QoSProfile(
            depth=1,
            reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )
        topic = Topic(self.name, kind, "cdr")

        def take(data: bytes) -> None:
            self._take(Stored(topic, self._node.get_clock().now().nanoseconds, data))

        self._subscription = self._node.create_subscription(self._types[kind], self._name, take, qos, raw=True)
