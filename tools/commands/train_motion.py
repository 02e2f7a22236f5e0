"""`skyground train-motion`: the trees that tell what moves."""

import logging
from pathlib import Path
from typing import Annotated

import typer
from tqdm import tqdm

from skyground.errors import SettingsError
from skyground.models.trees.schema import LAGS
from skyground.tools import options
from skyground.tools.evaluation.tables import table
from skyground.tools.training.moving import recipe
from skyground.tools.training.moving.dataset import traced_shots
from skyground.tools.training.moving.footage import HINTS
from skyground.tools.training.trees.boosting import load_lightgbm
from skyground.tools.training.trees.clips import find_clips

_log = logging.getLogger(__name__)


def command(
    folders: Annotated[list[Path], typer.Argument(help="Labelled folders to cut objects out of.")],
    out: Annotated[Path, typer.Option(help="The treelite checkpoint to write.")],
    clips: options.Clips = None,
    hints: Annotated[Path, typer.Option(show_default=False, help="A TOML file of what moves in the clips.")] = HINTS,
    takes: Annotated[int, typer.Option(min=1, help="Shots from each excerpt; a street gives four times as many.")] = 20,
    streets: Annotated[int, typer.Option(min=0, help="Rendered streets. Every fifth is held out.")] = 10,
    ablation: Annotated[bool, typer.Option("--ablation", help="Also compare one lag with three.")] = False,
    threads: options.Threads = 1,
    overwrite: options.Overwrite = False,
) -> None:
    """Train the trees that tell what moves."""
    if out.is_dir() or not out.parent.is_dir():
        raise SettingsError(f"--out must name a file in a folder that exists, not {out}")
    if out.exists() and not overwrite:
        raise SettingsError(f"{out} exists already; --overwrite replaces it")
    load_lightgbm()
    variants: dict[tuple[int, ...], list[recipe.Example]] = {LAGS[:1]: [], LAGS: []} if ablation else {LAGS: []}
    shots = traced_shots(folders, find_clips(clips), hints, takes, streets)
    for source, shot, traces in tqdm(shots, unit="shot", disable=None):
        for lags, examples in variants.items():
            examples.append(recipe.described(source, shot, traces, lags))
    out.write_bytes(recipe.fit(variants[LAGS], threads).serialize_bytes())
    _log.info("Wrote %s", out)
    if ablation:
        typer.echo(table(recipe.HEADINGS, recipe.ablation(variants, threads)))
