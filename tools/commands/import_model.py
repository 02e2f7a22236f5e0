"""`skyground import-model`."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

import skyground
from skyground.errors import SettingsError
from skyground.tools import options


def command(
    context: typer.Context,
    net: Annotated[Path, typer.Argument(help="An ONNX segmentation net that takes one RGB picture.")],
    kinds: Annotated[
        str, typer.Option(metavar="FILE", help="cityscapes, ade20k, or a kinds.txt whose ids are the net's channels.")
    ],
    out: Annotated[Path, typer.Option(help="The bundle to write.")],
    mean: Annotated[str, typer.Option(metavar="M|R,G,B", help="The net's input is (rgb / 255 - mean) / std.")] = "0",
    std: Annotated[str, typer.Option(metavar="S|R,G,B", help="The std of that formula.")] = "1",
    size: Annotated[
        str | None, typer.Option(metavar="WxH", help="The size to run it at, if it leaves that free.")
    ] = None,
    preset: options.Preset = "default",
    config: options.Config = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Make a bundle for --model of your own segmentation net, with no data and no training."""
    parsed: dict[str, Any] = {"mean": _numbers("mean", mean), "std": _numbers("std", std), "size": parse_size(size)}
    bundle = skyground.import_model(**(context.params | parsed))
    typer.echo(f"Wrote {out}, with the kinds {', '.join(bundle.kinds)}.")
    typer.echo(f"A wrong --mean or --std shows only in the labels: try `skyground run CLIP --model {out} --view`.")


def parse_size(text: str | None) -> tuple[int, int] | None:
    if not (sides := re.fullmatch(r"(\d{1,6})\s*[xX*,]\s*(\d{1,6})", text or "")) and text:
        raise SettingsError(f"a size is a width and height such as 640x360, not {text!r}")
    return (int(sides[1]), int(sides[2])) if sides else None


def _numbers(name: str, text: str) -> list[float]:
    try:
        return [float(word) for word in text.strip("[]()").replace(",", " ").split()]
    except ValueError:
        raise SettingsError(f"--{name} takes one number or three, such as 0.485,0.456,0.406, not {text!r}") from None
