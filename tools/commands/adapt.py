"""`skyground adapt`: a bundle that knows your camera."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from skyground.errors import InputError, SettingsError
from skyground.models.bundle import check_destination, open_model, save_bundle
from skyground.models.encoder import WEIGHTS
from skyground.stream.sinks.reservation import reserve_folder
from skyground.stream.sinks.sink import protect_source
from skyground.stream.sources.recorded import open_recorded
from skyground.tools import options
from skyground.tools.evaluation.tables import table
from skyground.tools.propagation.key_source import check_source
from skyground.tools.signals import exit_on_sigterm
from skyground.tools.training.adaptation import adapt, clip_examples, folder_examples, judge, split_examples
from skyground.tools.training.trees.boosting import load_lightgbm
from skyground.tools.training.trees.clips import find_clips

_SHOWN = {"miou": "mIoU", "main_accuracy": "Main accuracy", "object_iou": "Object IoU"}


@exit_on_sigterm()
def command(
    source: Annotated[Path, typer.Argument(help="A labelled folder, or with --keys a recorded source.")],
    out: Annotated[Path, typer.Option(help="The bundle to write.")],
    keys: Annotated[Path | None, typer.Option(help="Key masks for some of the source's frames.")] = None,
    clips: options.Clips = None,
    topic: options.Topic = None,
    track: options.Track = None,
    start: options.Start = None,
    end: options.End = None,
    stride: options.Stride = 1,
    fps: options.Fps = None,
    rotate: options.Rotate = 0,
    preset: options.Preset = "default",
    model: options.Model = None,
    config: options.Config = None,
    threads: options.Threads = 1,
    overwrite: options.Overwrite = False,
) -> None:
    """Teach a model your camera from a few labelled frames, and write a bundle for --model."""
    bundle = open_model(preset, model)
    bundle = replace(bundle, settings=bundle.settings.configured(config))
    unlabelled = find_clips(clips or [])
    if keys is None and source.is_file():
        raise InputError(f"{source} has no labels of its own; give its key masks with --keys")
    if keys is None and (topic or start or end or fps or rotate or stride > 1):
        raise SettingsError("--topic, --start, --end, --stride, --fps and --rotate apply only to a source with --keys")
    load_lightgbm()
    open_source = partial(
        open_recorded, source, topic=topic, track=track, fps=fps, start=start, end=end, stride=stride, rotate=rotate
    )
    if keys:
        check_source(keys, source, topic=topic, track=track, rotate=rotate)
    for read in filter(None, (source, keys, model or WEIGHTS / preset, *(clips or []))):
        protect_source(read, out)
    with reserve_folder(out):
        check_destination(out, overwrite)
        examples = clip_examples(open_source, keys, bundle, threads) if keys else folder_examples(source)
        learning, held_out = split_examples(examples)
        before = judge(bundle, held_out, threads)
        after = judge(adapt(bundle, learning, unlabelled, threads), held_out, threads)
        save_bundle(adapt(bundle, examples, unlabelled, threads), out, overwrite)

    truth = "propagated, model-labelled masks" if keys else "their labels"
    print(f"A trial that held out {len(held_out)} of {len(examples)} frames, scored on those against {truth}:\n")
    print(table(("Percent", "Before", "After"), [(name, before[key], after[key]) for key, name in _SHOWN.items()], 2))
    if keys:
        print("\nThose masks are void where the keys say nothing, so the trial is blind there.")
    print(f"\nWrote {out}, which learnt from all {len(examples)}.")
    if not after["miou"] > before["miou"]:
        print(
            "The trial was no better than the model you began with. Keep that one, or label frames where it is wrong."
        )
