"""`skyground info`."""

from itertools import chain
from typing import Annotated, Any

import typer

from skyground.errors import SettingsError
from skyground.stream.recording import is_recording
from skyground.tools import options
from skyground.tools.running.facts import installation_facts, model_facts, source_facts
from skyground.tools.running.feeds import split_options

_ONLY_FOR_A_RUN = ["start", "end", "stride", "fps", "body_mask", "odometry", "transport", "threads"]


@options.taken_from(options.source_options, options.camera_options, options.model_options, without=_ONLY_FOR_A_RUN)
def command(
    source: Annotated[str | None, typer.Argument(help="Anything that `run` takes.")] = None,
    preset: Annotated[str | None, typer.Option(help="The preset to show: default, fast, accurate or paper.")] = None,
    **given: Any,
) -> None:
    """Show the versions, CPU features and model in use, or what a source holds."""
    asked = {"preset": preset, "model": given["model"], "config": given["config"]}
    model = {name: value for name, value in asked.items() if value is not None}
    if model and source and is_recording(source):
        raise SettingsError("a recording names its own model; leave out the model options")
    facts = source_facts(source, *split_options(given)) if source else installation_facts()
    for name, value in chain(facts, model_facts(**model) if model or not source else ()):
        typer.echo(f"{name:<14}{value}")
