"""`skyground propagate`."""

import logging
import os
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from skyground.errors import PartialError, SettingsError
from skyground.tools import options
from skyground.tools.cells import counted
from skyground.tools.signals import exit_on_sigterm

log = logging.getLogger(__name__)

_THREADS = min(os.cpu_count() or 1, 4)


@exit_on_sigterm()
def command(
    source: Annotated[Path, typer.Argument(help="A video file, a picture folder or a ROS bag.")],
    keys: Annotated[Path, typer.Option(help="The folder of key masks, each named after its frame.")],
    masks: Annotated[Path | None, typer.Option(help="Write a grey PNG of class ids for every frame here.")] = None,
    kind_masks: Annotated[Path | None, typer.Option(help="Write a grey PNG of kind ids for every frame here.")] = None,
    confidence: Annotated[Path | None, typer.Option(help="Write confidence maps here: grey, 255 is certain.")] = None,
    overlay: Annotated[Path | None, typer.Option(help="Write a video tinted by the labels.")] = None,
    cutouts: Annotated[Path | None, typer.Option(help="Write the frames here as PNGs with alpha.")] = None,
    cutout_class: Annotated[
        list[int] | None, typer.Option(help="A class id that cut-outs keep; repeat for more. By default, all but 0.")
    ] = None,
    threshold: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[FIRST-LAST:]P",
            help="Leave pixels less confident than P void, everywhere or in a range of frame indices; may be repeated.",
        ),
    ] = None,
    binary: Annotated[
        bool, typer.Option("--binary", help="Read the keys as one object (1) on black or transparent (0).")
    ] = False,
    new_kind: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=CLASS", help="The class of a new name in the masks, as kerb=ground; may be repeated."
        ),
    ] = None,
    preset: Annotated[
        str, typer.Option(help="default (or accurate, which is the same), or paper for the method as published.")
    ] = "default",
    config: options.Config = None,
    topic: options.Topic = None,
    track: options.Track = None,
    start: options.Start = None,
    end: options.End = None,
    stride: options.Stride = 1,
    fps: options.Fps = None,
    rotate: options.Rotate = 0,
    threads: options.Threads = _THREADS,
    overwrite: options.Overwrite = False,
) -> None:
    """Label every frame of a clip from the masks of a few."""
    import numpy as np
    from tqdm import tqdm

    from skyground.configs.propagation.settings import load_settings
    from skyground.models.classes import UNKNOWN
    from skyground.models.kind_files import with_new_kinds
    from skyground.models.kinds import SHIPPED_KINDS
    from skyground.models.propagation.key_masks import read_keys
    from skyground.stream.sinks.masks import MaskWriter
    from skyground.stream.sinks.overlay import OverlayWriter, blend
    from skyground.stream.sinks.sink import protect_source
    from skyground.stream.sources.recorded import open_recorded
    from skyground.tools.propagation.key_kinds import NamedKeys, read_named_keys
    from skyground.tools.propagation.key_source import check_source
    from skyground.tools.propagation.outputs import Thresholds, cut_out, next_to_label, tint_kinds
    from skyground.tools.propagation.plan import follow_plan, make_plan

    settings, thresholds = load_settings(preset, config), Thresholds(threshold or [])
    if not (masks or kind_masks):
        raise SettingsError("say where the masks should go, with --masks DIR or --kind-masks DIR")
    known = with_new_kinds(SHIPPED_KINDS, new_kind or [])
    named = NamedKeys(read_keys(keys, binary)) if binary else read_named_keys(keys, known, classless=True)
    key_masks, (as_class, class_legend) = named.keys, named.for_class_masks()
    if kind_masks and key_masks and not named.listed:
        raise SettingsError(f"--kind-masks needs keys that have names, and {keys} has no kinds/; use --masks")
    kind_legend = named.listed.text() if named.listed else ""
    for given in filter(
        None, (source, config, keys, keys / "kinds", *{mask.path.parent for mask in key_masks.values()})
    ):
        protect_source(given, masks, kind_masks, confidence, cutouts, overlay)
    if key_masks:
        check_source(keys, source, topic=topic, track=track, rotate=rotate)
    classes = sorted(set(as_class[key_masks.classes].tolist()) - {UNKNOWN})
    if absent := set(cutout_class or []) - set(classes):
        raise SettingsError(f"--cutout-class {min(absent)} is in no key mask; they hold {classes}")
    kept = cutout_class or [label for label in classes if label]

    open_source = partial(
        open_recorded, source, topic=topic, track=track, fps=fps, start=start, end=end, stride=stride, rotate=rotate
    )
    plan = make_plan(open_source, key_masks, settings)
    thresholds.check(plan.indices)

    names = plan.names
    doubts: list[float] = []
    density = 0.0
    with ExitStack() as stack:
        with open_source() as frames:
            video = overlay and stack.enter_context(OverlayWriter(overlay, frames.rate, overwrite))
        mask_writer, kind_writer, confidence_writer, cutout_writer = (
            folder and stack.enter_context(MaskWriter(folder, overwrite, names=plan.names, kinds=bool(legend)))
            for folder, legend in ((masks, class_legend), (kind_masks, kind_legend), (confidence, ""), (cutouts, ""))
        )
        listed = (f"{label} {key_masks.names.get(label, '')}".strip() for label in plan.classes)
        counts = counted(len(plan.indices), "frame"), counted(len(plan.keys), "key")
        log.info("%s and %s; ids: %s", *counts, ", ".join(listed))
        bar = stack.enter_context(tqdm(total=len(plan.indices), unit="frame", disable=None, smoothing=0))
        for result in stack.enter_context(
            closing(follow_plan(plan, threads, lambda stage, *_: bar.set_postfix_str(f"{stage} done")))
        ):
            frame, ids = result.frame, result.labels.copy()
            ids[result.confidence < thresholds.at(frame.index)] = UNKNOWN
            labels = as_class[ids]
            if mask_writer:
                mask_writer.write_labels(frame.name, labels, class_legend)
            if kind_writer:
                kind_writer.write_labels(frame.name, ids, kind_legend)
            if confidence_writer:
                confidence_writer.write_labels(frame.name, np.rint(255 * result.confidence).astype(np.uint8))
            if cutout_writer:
                cutout_writer.write_labels(frame.name, cut_out(frame.bgr, labels, kept))
            if video:
                tinted = tint_kinds(frame.bgr, ids, key_masks.names) if named.has_both else blend(frame.bgr, ids)
                video.write_picture(tinted, frame.stamp_ns, frame.pixel_aspect)
            doubts.append(1 - float(result.confidence.mean()))
            density += float((ids != UNKNOWN).mean())
            bar.update()

    places = " and ".join(map(str, filter(None, (masks, kind_masks))))
    typer.echo(f"Wrote {counted(len(doubts), 'mask')} to {places}, with {density / len(doubts):.1%} of pixels labelled")
    if (position := next_to_label(doubts, plan.keys)) is not None:
        typer.echo(f"Label next: {names[position]} (mean confidence {1 - doubts[position]:.3f})")
    if plan.damage:
        raise PartialError(f"{source} is partial: {plan.damage}; the frames that could be read were labelled")
