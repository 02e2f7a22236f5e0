"""The node: its parameters, and a run from its source to its publishers."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import rclpy
from pydantic import Field
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from skyground.configs.cameras import CameraSettings, Text
from skyground.configs.loading import Section, validate
from skyground.errors import SettingsError
from skyground.stream.loop import Run
from skyground.stream.selection import SourceOptions
from skyground.stream.sinks.ros.names import optical_frame
from skyground.stream.sinks.ros.publishers import Publishers
from skyground.stream.sources.live.address import is_live
from skyground.stream.sources.ros_camera import RosCamera
from skyground.stream.sources.ros_robot import RosOdometry, StaticTf
from skyground.tools.ros.installation import make_room_for_clouds
from skyground.tools.running.feeds import Feed, labeler_options, open_feed
from skyground.tools.running.labelling import run_source
from skyground.tools.running.outputs import Outputs
from skyground.tools.running.report import StateLog

_STOP_POLL_SECONDS = 0.1
_TOPIC = "ros://topic"  # stands for the source when none is named


class Parameters(Section):
    """Those that are not a camera's settings."""

    source: Text = Field(default=_TOPIC, repr=False)
    camera: Text | None = None
    frame_id: str = ""
    topic: str | None = None
    track: int | None = Field(default=None, ge=0)
    fps: float | None = None
    preset: str = "default"
    model: Path | None = None
    config: Path | None = None
    threads: int = Field(default=2, ge=1)


@dataclass(frozen=True, kw_only=True)
class _Robot(Outputs):
    """The running ROS 2 system, which takes the results, and may give images and odometry."""

    node: Node
    tf: StaticTf
    frame_id: str

    @contextmanager
    def start(
        self, cameras: Sequence[str], count: int | None, stop: threading.Event, view: object = None
    ) -> Iterator[Run]:
        if self.frame_id and len(cameras) > 1:
            raise SettingsError("frame_id is for one camera; run a node for each")
        with (
            Publishers(self.node, cameras, self.frame_id, self.tf.tree) as publishers,
            Run(cameras, sinks=[publishers], on_status=StateLog(), stop=stop) as run,
        ):
            yield run

    def open_feed(self, name: str, camera: CameraSettings, selected: SourceOptions, **context: Any) -> Feed:
        if not is_live(camera.source):  # a recorded source has its own odometry
            return open_feed(name, camera, selected, **context)
        if camera.source == _TOPIC:
            selected.refuse("a topic", "topic", "rotate")
            topic, options = selected.topic or "image", labeler_options(name, camera, context["folder"])
            given = options["calibration"]
            try:
                source = RosCamera(self.node, self.tf, topic, context["stop"], camera.rotate, self.frame_id, given)
            except RuntimeError as error:
                raise SettingsError(f"{topic!r} is no topic's name in ROS 2") from error
            feed = Feed(name, source, None, options)
        else:
            feed = open_feed(name, camera.model_copy(update={"odometry": None}), selected, **context)
        if camera.odometry:
            frame_id = self.frame_id or optical_frame(name)
            feed.source.odometry = RosOdometry(self.node, self.tf, camera.odometry, frame_id)
        return feed


def run_node(options: Mapping[str, Any], ros_arguments: Sequence[str]) -> None:
    """Each of `options` is a parameter's default."""
    with _node(ros_arguments) as node:
        values = _declare(node, options)
        given = {name: values.pop(name) for name in values.keys() - Parameters.model_fields.keys()}
        asked = validate(Parameters, values, "the node's parameters")
        robot = _Robot(node=node, tf=StaticTf(node), frame_id=asked.frame_id)
        run_source(asked.source, {**dict(asked), **given, "realtime": True}, robot, robot.open_feed)


def _declare(node: Node, options: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters that have a value. A launch file has no None, so an empty text is none too."""
    descriptor = partial(ParameterDescriptor, read_only=True, dynamic_typing=True)
    values = {}
    for name, option in options.items():
        default = "" if option is None else str(option) if isinstance(option, Path) else option
        secret = name == "source" and "://" in default  # it may hold a password, and anyone may read a parameter
        value = node.declare_parameter(name, "" if secret else default, descriptor()).value
        values[name] = default if value in (None, "") else value
    return {name: value for name, value in values.items() if value != ""}


@contextmanager
def _node(arguments: Sequence[str]) -> Iterator[Node]:
    """Its callbacks run in a thread of their own."""
    make_room_for_clouds()
    try:
        # The run takes the signals itself, so that it can still publish its end.
        rclpy.init(args=["skyground", *arguments], signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise SettingsError(f"ROS 2 did not start: {' '.join(str(error).split())}") from error
    node, executor, over = Node("skyground"), SingleThreadedExecutor(), threading.Event()
    executor.add_node(node)

    def spin() -> None:
        while not over.is_set():
            executor.spin_once(_STOP_POLL_SECONDS)

    thread = threading.Thread(target=spin, name="executor", daemon=True)
    thread.start()
    try:
        yield node
    finally:
        over.set()
        thread.join()
        executor.shutdown()
        node.destroy_node()
        rclpy.shutdown()
