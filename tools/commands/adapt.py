"""`skyground adapt`: a bundle that knows your camera."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from skyground.errors import InputError, SettingsError
from skyground.models.bundle import check_destination, open_model, save_bundle
from skyground.models.classes import CLASS_NAMES, GROUND
from skyground.models.encoder import WEIGHTS
from skyground.models.kinds import Kinds
from skyground.models.labelsets.exports import is_zip, open_labelled, unzipped
from skyground.models.labelsets.legend import with_new_kinds
from skyground.stream.sinks.reservation import reserve_folder
from skyground.stream.sinks.sink import protect_source
from skyground.stream.sources.recorded import open_recorded
from skyground.tools import options
from skyground.tools.evaluation.tables import table
from skyground.tools.options import SOURCE_DEFAULTS
from skyground.tools.propagation.key_source import check_source
from skyground.tools.signals import exit_on_sigterm
from skyground.tools.training.adaptation import Adaptation
from skyground.tools.training.examples import clip_training_set, folder_training_set
from skyground.tools.training.trees.boosting import load_lightgbm
from skyground.tools.training.trees.clips import find_clips

_NOTABLE_LOSS = 2  # points of mIoU


@exit_on_sigterm()
@options.with_source_options()
def command(
    source: Annotated[
        Path, typer.Argument(help="A labelled folder, or a CVAT or COCO export; with --keys, a recorded source.")
    ],
    out: Annotated[Path, typer.Option(help="The bundle to write.")],
    keys: Annotated[Path | None, typer.Option(help="Key masks for some of the source's frames.")] = None,
    new_kind: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=CLASS", help="The class of a new name in the masks, as kerb=ground; may be repeated."
        ),
    ] = None,
    clips: options.Clips = None,
    preset: options.Preset = "accurate",
    model: options.Model = None,
    config: options.Config = None,
    threads: options.Threads = 1,
    overwrite: options.Overwrite = False,
    **source_options: Any,
) -> None:
    """Teach a model your camera and your own kinds from a few labelled frames, and write a bundle for --model."""
    bundle = open_model(preset, model)
    bundle = replace(bundle, settings=bundle.settings.configured(config))
    known = with_new_kinds(bundle.kinds, new_kind or [])
    unlabelled = find_clips(clips or [])
    if keys is None and source.is_file() and not is_zip(source):
        raise InputError(f"{source} has no labels of its own; give its key masks with --keys")
    if keys is None and (given := [name for name, value in source_options.items() if value != SOURCE_DEFAULTS[name]]):
        raise SettingsError(f"--{given[0]} applies only to a source with --keys")
    load_lightgbm()
    open_source = partial(open_recorded, source, **source_options)
    if keys:
        check_source(keys, source, **source_options)
    for read in filter(None, (source, keys, model or WEIGHTS / preset, *(clips or []))):
        protect_source(read, out)
    with reserve_folder(out), ExitStack() as stack:
        check_destination(out, overwrite)
        if keys:
            training_set = clip_training_set(open_source, stack.enter_context(unzipped(keys)), bundle, known, threads)
        else:
            training_set = folder_training_set(stack.enter_context(open_labelled(source, known)), bundle)
        learning, held_out = training_set.split()
        adaptation = Adaptation(bundle, training_set, unlabelled, threads)
        before, after = (adaptation.judge(each, held_out) for each in (bundle, adaptation.fit(learning)))
        save_bundle(adaptation.fit(training_set.examples), out, overwrite)

    truth, count = "propagated, model-labelled masks" if keys else "their labels", len(training_set.examples)
    print(f"A trial that held out {len(held_out)} of {count} frames, scored on those against {truth}:\n")
    print(table(("Percent", "Before", "After"), [(title, before[title], after[title]) for title in after], 2))
    if keys:
        print("\nWhat the keys leave unpainted is not scored.")
    print(f"\nWrote {out}, which learnt from all {count}.")
    if not model and preset == "accurate":
        print("It has the settings of the preset accurate, for replay. For a live camera, adapt with --preset default.")
    if new := {name: label for name, label in training_set.sets.kinds.items() if name not in bundle.kinds}:
        print(about_new_kinds(new))
        if before["mIoU"] - after["mIoU"] > _NOTABLE_LOSS:
            print("The trial's classes were worse than before. Label more frames, and check the new kinds' classes.")
    elif not any(after[title] > before[title] for title in {"mIoU", "Kind accuracy"} & after.keys()):
        print(
            "The trial was no better than the model you began with. Keep that one, or label frames where it is wrong."
        )


def about_new_kinds(new: Kinds) -> str:
    text = f"New kinds: {', '.join(f'{name} ({CLASS_NAMES[label]})' for name, label in new.items())}."
    if passable := ", ".join(name for name, label in new.items() if label == GROUND):
        text += f"\nThe scan calls new ground passable ({passable}) unless a run's --config lists it in scan.blocking."
    return text
