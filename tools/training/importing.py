"""A bundle from a user's own segmentation net, with no data and no training."""

from pathlib import Path

from skyground.configs.settings import load_preset
from skyground.models.bundle import Bundle, check_destination, load_bundle, save_bundle
from skyground.models.imported_net import Triple, describe_net
from skyground.stream.sinks.reservation import reserve_folder
from skyground.tools.training.trees.boosting import untrained_trees

# Most nets are trained on crops of about this size, and see less well in the smaller pictures of the presets.
_FOR_ANY_NET = {"encoder": {"pixels": 512 * 512, "first_scale": 1}}


def import_model(
    net: Path | str,
    out: Path | str,
    *,
    kinds: Path | str,
    mean: Triple = 0,
    std: Triple = 1,
    size: tuple[int, int] | None = None,
    preset: str = "default",
    config: Path | str | None = None,
    overwrite: bool = False,
) -> Bundle:
    """Writes a bundle to the folder `out`, whose encoder is the ONNX file `net`, and returns it for `Labeler(model=)`.

    `kinds` is "cityscapes", "ade20k", or a `kinds.txt` whose ids are the net's channels. The net's input is
    (rgb / 255 - `mean`) / `std`, at the width and height of `size` if it is given. The bundle keeps the settings of
    `preset` under the TOML file `config`. Its class trees are empty, so the classes are the net's own.
    """
    settings, out = load_preset(preset).changed(_FOR_ANY_NET).configured(config), Path(out)
    with reserve_folder(out):
        check_destination(out, overwrite)
        spec = describe_net(Path(net), kinds, mean, std, size, settings)
        save_bundle(Bundle(settings, untrained_trees(("encoder",)), spec), out, overwrite)
        return load_bundle(out)
