"""`skyground ros`."""

from typing import Annotated, Any

import typer

from skyground.errors import SettingsError, needs_extra
from skyground.tools import options
from skyground.tools.ros.installation import check_ros

_ONLY_FOR_REPLAY = ["start", "end", "stride"]


@options.taken_from(options.source_options, options.camera_options, options.model_options, without=_ONLY_FOR_REPLAY)
def command(
    context: typer.Context,
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SOURCE] [--ros-args ...]", help="Any source that `run` takes, in place of a topic."),
    ] = None,
    topic: Annotated[str | None, typer.Option(help="The images' topic, live or in a bag; `image` by default.")] = None,
    camera: Annotated[str | None, typer.Option(help="The camera's name in the topics that are published.")] = None,
    frame_id: Annotated[str | None, typer.Option(help="The camera's optical frame in TF.")] = None,
    threads: options.Threads = 2,
    **shared: Any,
) -> None:
    """Run as a ROS 2 node: label a camera's topic, and publish scans, clouds, things and images.

    SOURCE and each option are also parameters, such as `source` and `body_mask`.
    """
    words = [*(words or ()), "--ros-args"]
    sources, ros_arguments = words[: words.index("--ros-args")], words[words.index("--ros-args") :]
    if len(sources) > 1 or any(word.startswith("-") for word in sources):  # never echoed: one may hold a password
        raise SettingsError("ros takes one source, the options that --help lists, and then --ros-args with ROS's own")
    check_ros()
    with needs_extra("ros"):
        from skyground.tools.ros.node import run_node

    defaults = {name: value for name, value in context.params.items() if name != "words"}
    run_node({"source": "".join(sources), **defaults}, ros_arguments)
