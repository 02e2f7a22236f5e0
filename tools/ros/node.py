"""The node: its parameters, and a run from its source to its publishers."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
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

import skyground
from skyground.configs.cameras import CameraSettings, Text
from skyground.configs.loading import Section, validate
from skyground.errors import SettingsError
from skyground.stream.geometry.calibration import load_calibration
from skyground.stream.loop import Run
from skyground.stream.recording import is_recording
from skyground.stream.sinks.ros.names import optical_frame
from skyground.stream.sinks.ros.publishers import Publishers
from skyground.stream.sources.live.address import is_live
from skyground.stream.sources.ros_camera import RosCamera
from skyground.stream.sources.ros_robot import RosOdometry
from skyground.tools.ros.installation import make_room_for_clouds, message_class
from skyground.tools.running.feeds import Feed, SourceOptions, name_cameras, open_feed, tell_of_calibration
from skyground.tools.running.labelling import label_feeds
from skyground.tools.running.outputs import Outputs
from skyground.tools.running.report import StateLog
from skyground.tools.running.republishing import republish

_STOP_POLL_SECONDS = 0.1


class Parameters(Section):
    """Those that are not a camera's settings."""

    source: Text = Field(default="", repr=False)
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
class _Topics(Outputs):
    node: Node
    frame_id: str

    @contextmanager
    def start(self, cameras: Sequence[str], *, stop: threading.Event, **_: Any) -> Iterator[Run]:
        if self.frame_id and len(cameras) > 1:
            raise SettingsError("frame_id is for one camera; run a node for each")
        with (
            Publishers(self.node, message_class, cameras, self.frame_id) as publishers,
            Run(cameras, sinks=[publishers], on_status=StateLog(), stop=stop) as run,
        ):
            yield run


def run_node(options: Mapping[str, Any], ros_arguments: Sequence[str]) -> list[str]:
    """Each of `options` is a parameter's default. Returns the closing summary."""
    stop = threading.Event()
    with _node(ros_arguments) as node, ExitStack() as resources:
        values = _declare(node, options)
        given = {name: values.pop(name) for name in values.keys() - Parameters.model_fields.keys()}
        asked = validate(Parameters, values, "the node's parameters")
        source_options = SourceOptions(topic=asked.topic, track=asked.track, fps=asked.fps)
        outputs = _Topics(node=node, frame_id=asked.frame_id)
        if not asked.source:
            source_options.refuse("a topic", "topic")
            ((name, camera),) = name_cameras("topic", asked.camera, given)[0].items()
            feeds = [_topic_feed(node, name, camera, asked, stop)]
        elif "://" not in asked.source and is_recording(asked.source):
            if given or asked.camera or asked.model or asked.config or asked.preset != "default":
                raise SettingsError("a recording is not labelled again; leave out the camera and model options")
            resources.enter_context(_spinning(node))
            return republish(Path(asked.source), source_options, outputs, True, stop)
        else:
            cameras, folder = name_cameras(asked.source, asked.camera, given)
            feeds = []
            for name, camera in cameras.items():
                topic = camera.odometry if is_live(camera.source) else None  # a recorded source has its own
                settings = camera.model_copy(update={"odometry": None}) if topic else camera
                feeds.append(open_feed(name, settings, source_options, folder=folder, stop=stop, resources=resources))
                if topic:
                    feeds[-1].source.odometry = RosOdometry(node, topic, asked.frame_id or optical_frame(name))
                tell_of_calibration(feeds[-1])
        resources.enter_context(_spinning(node))
        new_labeler = partial(skyground.Labeler, asked.preset, asked.threads, asked.model, asked.config)
        return label_feeds(feeds, new_labeler, outputs, True, stop)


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


def _topic_feed(node: Node, name: str, camera: CameraSettings, asked: Parameters, stop: threading.Event) -> Feed:
    given = load_calibration(camera.calibration.expanduser()) if isinstance(camera.calibration, Path) else None
    try:
        source = RosCamera(
            node, asked.topic or "image", stop, rotate=camera.rotate, frame_id=asked.frame_id, given=given
        )
    except RuntimeError as error:
        raise SettingsError(f"{asked.topic!r} is no topic's name in ROS 2") from error
    if camera.odometry:
        source.odometry = RosOdometry(node, camera.odometry, optical_frame(name))
    body_mask = camera.body_mask and camera.body_mask.expanduser()
    return Feed(name, source, None, {"body_mask": body_mask, "calibration": given})


@contextmanager
def _node(arguments: Sequence[str]) -> Iterator[Node]:
    make_room_for_clouds()
    try:
        # The run takes the signals itself, so that it can still publish its end.
        rclpy.init(args=["skyground", *arguments], signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise SettingsError(f"ROS 2 did not start: {' '.join(str(error).split())}") from error
    node = Node("skyground")
    try:
        yield node
    finally:
        node.destroy_node()
        rclpy.shutdown()


@contextmanager
def _spinning(node: Node) -> Iterator[None]:
    """Runs the node's callbacks in a thread of their own."""
    executor, over = SingleThreadedExecutor(), threading.Event()
    executor.add_node(node)

    def spin() -> None:
        while not over.is_set():
            executor.spin_once(_STOP_POLL_SECONDS)

    thread = threading.Thread(target=spin, name="executor", daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
        executor.shutdown()
