"""`skyground info`."""

from typing import Annotated

import typer

from skyground.errors import SettingsError
from skyground.tools import options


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
    from skyground.tools.running.facts import installation_facts, source_facts
    from skyground.tools.running.feeds import SourceOptions

    if context.args:  # never echoed: they may be the rest of a password
        raise SettingsError("info takes one source; quote one that has spaces")
    camera = {"rotate": rotate, "calibration": calibration, "password_file": password_file, "trust": trust}
    given = {name: value for name, value in camera.items() if value is not None}
    source_options = SourceOptions(topic=topic, track=track)
    facts = source_facts(source, source_options, given) if source else installation_facts(preset, model, config)
    for name, value in facts:
        typer.echo(f"{name:<14}{value}")
