"""`skyground train`: a model bundle from labelled folders and unlabelled clips."""

import logging
from pathlib import Path
from typing import Annotated

import cv2
import typer

from skyground.configs.settings import load_preset
from skyground.errors import SettingsError
from skyground.models.bundle import Bundle, check_destination, save_bundle
from skyground.models.encoder import SHIPPED_ENCODER
from skyground.models.imported_net import describe_net
from skyground.models.labelsets.folders import split_folders
from skyground.stream.sinks.reservation import reserve_folder
from skyground.stream.sinks.sink import protect_source
from skyground.tools import options
from skyground.tools.training.importing import parse_size
from skyground.tools.training.readout import read_out_net
from skyground.tools.training.trees.boosting import load_lightgbm
from skyground.tools.training.trees.clips import find_clips
from skyground.tools.training.trees.recipe import train_trees
from skyground.tools.training.trees.samples import FeatureExtractor

_log = logging.getLogger(__name__)

Triple = tuple[float, float, float]
Mean = Annotated[Triple, typer.Option(metavar="R G B", help="Your net's input is (rgb / 255 - mean) / std.")]
Std = Annotated[Triple, typer.Option(metavar="R G B", min=1e-6, help="The std of that formula.")]


def command(
    folders: Annotated[list[Path], typer.Argument(help="Labelled folders, each with images/, and labels/ or kinds/.")],
    out: options.BundleOut,
    clips: options.Clips = None,
    held_out_only: Annotated[
        bool,
        typer.Option("--held-out-only", help="The encoder was trained on these folders: use only what it held out."),
    ] = False,
    encoder: Annotated[
        Path | None, typer.Option(help="Your own ONNX segmentation net, in place of the shipped encoder.")
    ] = None,
    encoder_kinds: Annotated[
        str | None, typer.Option(metavar="FILE", help="Its kinds, as for import-model; by default, the folders'.")
    ] = None,
    encoder_mean: Mean = (0, 0, 0),
    encoder_std: Std = (1, 1, 1),
    encoder_size: Annotated[str | None, typer.Option(metavar="WxH", help="Its size, as for import-model.")] = None,
    preset: options.Preset = "default",
    config: options.Config = None,
    threads: options.Threads = 1,
    overwrite: options.Overwrite = False,
) -> None:
    """Train the class trees afresh (most users want `adapt`), and write a bundle for --model."""
    settings = load_preset(preset).configured(config)
    fitting, calibrating = split_folders(folders)
    if held_out_only:
        fitting, calibrating = [picture for index, picture in enumerate(calibrating) if index % 4], calibrating[::4]
        if not fitting:
            raise SettingsError("--held-out-only leaves nothing: a folder holds pictures out only beyond its first 30")
    unlabelled = find_clips(clips)
    load_lightgbm()
    cv2.setNumThreads(threads)

    spec = SHIPPED_ENCODER if "encoder" in settings.training.features else None
    if encoder and not spec:
        raise SettingsError(f"--encoder needs 'encoder' among training.features, and the preset {preset} has none")
    if (encoder_kinds or encoder_size) and not encoder:
        raise SettingsError("--encoder-kinds and --encoder-size describe the net that --encoder names")
    for read in (*folders, *(clips or [])):
        protect_source(read, out)
    with reserve_folder(out):
        check_destination(out, overwrite)
        if encoder:
            net = describe_net(encoder, encoder_kinds, encoder_mean, encoder_std, parse_size(encoder_size), settings)
            spec = read_out_net(net, fitting, settings, threads)
        extractor = FeatureExtractor(settings, spec, threads)
        trees = train_trees(fitting, calibrating, unlabelled, extractor, threads)
        save_bundle(Bundle(settings, trees, spec), out, overwrite)
    _log.info("Wrote %s", out)
