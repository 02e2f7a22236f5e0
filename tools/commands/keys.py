"""`skyground keys`."""

from pathlib import Path
from typing import Annotated

import typer

from skyground.stream.transport.encryption import PUBLISHER, SUBSCRIBER, make_keys


def command(folder: Annotated[Path, typer.Argument(help="A new folder for the keys.")]) -> None:
    """Make the encryption keys that publishing beyond this machine needs."""
    make_keys(folder)
    typer.echo(f"Made keys in {folder}. Give the folder to `run --keys` and `subscribe --keys`.")
    typer.echo(f"Another machine needs only {PUBLISHER}.key and {SUBSCRIBER}.key_secret.")
