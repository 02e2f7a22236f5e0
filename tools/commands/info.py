"""`skyground info`."""

from typing import Annotated, Any

import typer

from skyground.tools import options
from skyground.tools.running.facts import installation_facts, source_facts
from skyground.tools.running.feeds import split_options

_ONLY_FOR_A_RUN = ["start", "end", "stride", "fps", "body_mask", "odometry", "transport", "threads"]


@options.taken_from(options.source_options, options.camera_options, options.model_options, without=_ONLY_FOR_A_RUN)
def command(
    source: Annotated[str | None, typer.Argument(help="Anything that `run` takes.")] = None, **given: Any
) -> None:
    """Show the versions, CPU features and model in use, or what a source holds."""
    model = {name: given.pop(name) for name in ("preset", "model", "config")}
    facts = source_facts(source, *split_options(given)) if source else installation_facts(**model)
    for name, value in facts:
        typer.echo(f"{name:<14}{value}")
