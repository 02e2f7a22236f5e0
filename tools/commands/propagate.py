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
from skyground.tools.signals import exit_on_sigterm

log = logging.getLogger(__name__)

_THREADS = min(os.cpu_count() or 1, 4)


@exit_on_sigterm()
def command(
    source: Annotated[Path, typer.Argument(help="A video file, a picture folder or a ROS bag.")],
    keys: Annotated[Path, typer.Option(help="The folder of key masks, each named after its frame.")],
    masks: Annotated[Path, typer.Option(help="Write a grey PNG of class ids for every frame here.")],
    confidence: Annotated[Path | None, typer.Option(help="Write confidence maps here: grey, 255 is certain.")] = None,
    overlay: Annotated[Path | None, typer.Option(help="Write a video tinted by class.")] = None,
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
    preset: Annotated[str, typer.Option(help="default, or paper for the method as published.")] = "default",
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
    from skyground.models.propagation.key_masks import read_keys
    from skyground.stream.sinks.masks import MaskWriter
    from skyground.stream.sinks.overlay import OverlayWriter, blend
    from skyground.stream.sinks.sink import protect_source
    from skyground.stream.sources.recorded import open_recorded
    from skyground.tools.propagation.key_source import check_source
    from skyground.tools.propagation.outputs import Thresholds, cut_out, next_to_label
    from skyground.tools.propagation.plan import follow_plan, make_plan

    settings, thresholds = load_settings(preset, config), Thresholds(threshold or [])
    key_masks = read_keys(keys, binary)
    for given in filter(None, (source, config, keys, *{mask.path.parent for mask in key_masks.values()})):
        protect_source(given, masks, confidence, cutouts, overlay)
    if key_masks:
        check_source(keys, source, topic=topic, track=track, rotate=rotate)
    if absent := set(cutout_class or []) - set(key_masks.classes):
        raise SettingsError(f"--cutout-class {min(absent)} is in no key mask; they hold {key_masks.classes}")
    kept = cutout_class or [label for label in key_masks.classes if label]

    open_source = partial(
        open_recorded, source, topic=topic, track=track, fps=fps, start=start, end=end, stride=stride, rotate=rotate
    )
    plan = make_plan(open_source, key_masks, settings)
    thresholds.check(plan.indices)

    names: list[str] = []
    doubts: list[float] = []
    density = 0.0
    with ExitStack() as stack:
        with open_source() as frames:
            video = overlay and stack.enter_context(OverlayWriter(overlay, frames.rate, overwrite))
        mask_writer = stack.enter_context(MaskWriter(masks, overwrite))
        confidence_writer, cutout_writer = (
            folder and stack.enter_context(MaskWriter(folder, overwrite)) for folder in (confidence, cutouts)
        )
        listed = (f"{label} {key_masks.names.get(label, '')}".strip() for label in plan.classes)
        log.info("%d frames, %d of them keys; classes: %s", len(plan.indices), len(plan.keys), ", ".join(listed))
        bar = stack.enter_context(tqdm(total=len(plan.indices), unit="frame", disable=None, smoothing=0))
        for result in stack.enter_context(
            closing(follow_plan(plan, threads, lambda stage, *_: bar.set_postfix_str(f"{stage} done")))
        ):
            frame, labels = result.frame, result.labels.copy()
            labels[result.confidence < thresholds.at(frame.index)] = UNKNOWN
            mask_writer.write_labels(frame.name, labels)
            if confidence_writer:
                confidence_writer.write_labels(frame.name, np.rint(255 * result.confidence).astype(np.uint8))
            if cutout_writer:
                cutout_writer.write_labels(frame.name, cut_out(frame.bgr, labels, kept))
            if video:
                video.write_picture(blend(frame.bgr, labels), frame.stamp_ns, frame.pixel_aspect)
            names.append(frame.name)
            doubts.append(1 - float(result.confidence.mean()))
            density += float((labels != UNKNOWN).mean())
            bar.update()

    typer.echo(f"Wrote {len(names)} masks to {masks}, with {density / len(names):.1%} of their pixels labelled")
    if (position := next_to_label(doubts, plan.keys)) is not None:
        typer.echo(f"Label next: {names[position]} (mean confidence {1 - doubts[position]:.3f})")
    if plan.damage:
        raise PartialError(f"{source} is partial: {plan.damage}; the frames that could be read were labelled")
