"""`skyground info`."""

from pathlib import Path
from typing import Annotated

import typer

from skyground.errors import SettingsError
from skyground.tools import options


def command(
    context: typer.Context,
    source: Annotated[str | None, typer.Argument(help="Anything that `run` takes.")] = None,
    topic: Annotated[str | None, typer.Option(help="The camera topic of a bag that has several.")] = None,
    password_file: Annotated[Path | None, typer.Option(help="A file with the camera's password.")] = None,
    preset: options.Preset = "default",
    model: options.Model = None,
    config: options.Config = None,
) -> None:
    """Show the versions, CPU features and model in use, or what a source holds."""
    from skyground.tools.running.facts import installation_facts, source_facts

    if context.args:  # never echoed: they may be the rest of a password
        raise SettingsError("info takes one source; quote one that has spaces")
    facts = source_facts(source, topic, password_file) if source else installation_facts(preset, model, config)
    for name, value in facts:
        typer.echo(f"{name:<14}{value}")
