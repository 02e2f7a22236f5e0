"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Preset = Annotated[str, typer.Option(help="The settings and model to start from: default, fast or paper.")]
Model = Annotated[Path | None, typer.Option(help="A model bundle to use instead of the preset's.")]
Config = Annotated[Path | None, typer.Option(help="A TOML file of settings that override the preset's.")]
Threads = Annotated[int, typer.Option(min=1, help="The most threads that labelling and decoding may use.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace output that exists already.")]
Clips = Annotated[list[Path] | None, typer.Option(help="Unlabelled footage, or a folder of videos. May be repeated.")]
