"""A bundle from a user's own segmentation net, with no data and no training."""

import re
from pathlib import Path
from typing import Annotated

import typer

from skyground.configs.settings import load_preset
from skyground.errors import SettingsError
from skyground.models.bundle import Bundle, check_destination, load_bundle, save_bundle
from skyground.models.imported_net import Triple, describe_net
from skyground.stream.sinks.reservation import reserve_folder
from skyground.tools import options
from skyground.tools.training.trees.boosting import untrained_trees

# Most nets are trained on crops of about this size, and see less well in the smaller pictures of the presets.
_FOR_ANY_NET = {"encoder": {"pixels": 512 * 512, "first_scale": 1}}


def import_model(
    net: Annotated[Path, typer.Argument(help="An ONNX segmentation net that takes one RGB picture.")] | str,
    out: options.BundleOut | str,
    *,
    kinds: Annotated[str, typer.Option(help="cityscapes, ade20k, or a kinds.txt whose ids are the channels.")] | Path,
    mean: Annotated[str, typer.Option(metavar="M|R,G,B", help="The input is (rgb / 255 - mean) / std.")] | Triple = 0,
    std: Annotated[str, typer.Option(metavar="S|R,G,B", help="The std of that formula.")] | Triple = 1,
    size: Annotated[str | None, typer.Option(metavar="WxH", help="Its size, if not fixed.")] | tuple[int, int] = None,
    preset: options.Preset = "default",
    config: options.Config | str = None,
    overwrite: options.Overwrite = False,
) -> Bundle:
    """Writes a bundle to the folder `out`, whose encoder is the ONNX file `net`, and returns it for `Labeler(model=)`.

    `kinds` is "cityscapes", "ade20k", or a `kinds.txt` whose ids are the net's channels. The net's input is
    (rgb / 255 - `mean`) / `std`, at the width and height of `size` if it is given. The bundle keeps the settings of
    `preset` under the TOML file `config`. Its class trees are empty, so the classes are the net's own.
    """
    settings, out = load_preset(preset).changed(_FOR_ANY_NET).configured(config), Path(out)
    mean, std, size = _parse_numbers("mean", mean), _parse_numbers("std", std), parse_size(size)
    with reserve_folder(out):
        check_destination(out, overwrite)
        spec = describe_net(Path(net), kinds, mean, std, size, settings)
        save_bundle(Bundle(settings, untrained_trees(("encoder",)), spec), out, overwrite)
        return load_bundle(out)


def parse_size(size: str | tuple[int, int] | None) -> tuple[int, int] | None:
    if not isinstance(size, str):
        return size
    if not (sides := re.fullmatch(r"(\d{1,6})\s*[xX*,]\s*(\d{1,6})", size)):
        raise SettingsError(f"a size is a width and height such as 640x360, not {size!r}")
    return int(sides[1]), int(sides[2])


def _parse_numbers(name: str, given: str | Triple) -> Triple:
    try:
        return [float(word) for word in re.findall(r"[^][(), ]+", given)] if isinstance(given, str) else given
    except ValueError:
        raise SettingsError(f"`{name}` takes one number or three, such as 0.485,0.456,0.406, not {given!r}") from None
