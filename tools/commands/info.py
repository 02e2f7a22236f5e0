"""`skyground info`."""

from typing import Annotated

import typer

from skyground.errors import SettingsError
from skyground.tools import options
from skyground.tools.running.facts import installation_facts, source_facts
from skyground.tools.running.feeds import split_options


def command(
    context: typer.Context,
    source: Annotated[str | None, typer.Argument(help="Anything that `run` takes.")] = None,
    topic: options.Topic = None,
    track: options.Track = None,
    rotate: options.CameraRotate = None,
    calibration: options.Calibration = None,
    password_file: options.PasswordFile = None,
    trust: options.Trust = None,
    preset: options.Preset = "default",
    model: options.Model = None,
    config: options.Config = None,
) -> None:
    """Show the versions, CPU features and model in use, or what a source holds."""
    selected, given = split_options(locals())
    if context.args:  # never echoed: they may be the rest of a password
        raise SettingsError("info takes one source; quote one that has spaces")
    facts = source_facts(source, selected, given) if source else installation_facts(preset, model, config)
    for name, value in facts:
        typer.echo(f"{name:<14}{value}")
