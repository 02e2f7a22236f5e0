"""`propagate`: from a source and its key masks to masks of every frame, on disk."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from tqdm import tqdm

from skyground.configs.propagation.settings import load_settings
from skyground.errors import SettingsError
from skyground.models.classes import UNKNOWN
from skyground.models.kinds import SHIPPED_KINDS
from skyground.models.labelsets.keys import read_keys
from skyground.models.labelsets.kinds_txt import legend_text
from skyground.models.labelsets.legend import CLASS_LEGEND, KINDS_FOLDER, with_new_kinds
from skyground.stream.sinks.masks import MaskWriter
from skyground.stream.sinks.overlay import OverlayWriter
from skyground.stream.sinks.sink import protect_source
from skyground.stream.sources.recorded import open_recorded
from skyground.tools import options
from skyground.tools.cells import counted
from skyground.tools.doubt import next_to_label
from skyground.tools.propagation.key_source import check_source
from skyground.tools.propagation.outputs import cut_out, frame_thresholds, tint
from skyground.tools.propagation.plan import PropagationPlan

log = logging.getLogger(__name__)

_CutoutClass = Annotated[list[int], typer.Option(help="An id that cut-outs keep; all but 0 by default. Repeatable.")]
_Threshold = Annotated[
    list[str], typer.Option(metavar="[FIRST-LAST:]P", help="Void pixels less sure than P, in those frames. Repeatable.")
]


@dataclass(frozen=True)
class Propagation:
    confidence: dict[str, float]  # each frame's mean, by its name, in order
    density: float  # the share of pixels that passed the threshold
    label_next: str | None  # the frame where one more key would help most
    partial: str  # why frames of the source were lost, if any were


def propagate(
    source: Annotated[Path, typer.Argument(help="A video file, a picture folder or a ROS bag.")] | str,
    keys: Annotated[Path, typer.Option(help="The folder of key masks, each named after its frame.")] | str,
    *,
    masks: Annotated[Path | None, typer.Option(help="A folder for one PNG of class ids a frame.")] | str = None,
    kind_masks: Annotated[Path | None, typer.Option(help="A folder for one PNG of kind ids a frame.")] | str = None,
    confidence: Annotated[Path | None, typer.Option(help="A folder for confidence maps; 255 is certain.")] | str = None,
    overlay: Annotated[Path | None, typer.Option(help="Write a video tinted by the labels.")] | str = None,
    cutouts: Annotated[Path | None, typer.Option(help="Write the frames here as PNGs with alpha.")] | str = None,
    cutout_class: _CutoutClass | Sequence[int] = (),
    threshold: _Threshold | Sequence[str] | float = (),
    binary: Annotated[bool, typer.Option("--binary", help="The keys show one object on black or transparent.")] = False,
    new_kind: options.NewKind | Sequence[str] = (),
    preset: Annotated[str, typer.Option(help="default (or accurate), or paper for the published method.")] = "default",
    config: options.Config | str = None,
    threads: options.Threads = 1,
    overwrite: options.Overwrite = False,
    **source_options: Any,
) -> Propagation:
    """Labels every frame of `source` from the masks in the folder `keys`, and writes the outputs that are named.

    The arguments are the options of `skyground propagate`. `source_options` are `topic`, `track`, `start`, `end`,
    `stride`, `fps` and `rotate`. Bad input raises a `SkygroundError` before anything is written.
    """
    source, keys, paths = Path(source), Path(keys), (config, overlay, masks, kind_masks, confidence, cutouts)
    config, overlay, *folders = (Path(path) if path else None for path in paths)
    settings = load_settings(preset, config)
    if not (masks or kind_masks):
        raise SettingsError("say where the masks should go, with `masks` or `kind_masks`")
    given = read_keys(keys, with_new_kinds(SHIPPED_KINDS, new_kind), binary=binary)
    if kind_masks and given and not given.legend:
        raise SettingsError(f"`kind_masks` needs keys that have names, and {keys} has no kinds/; use `masks`")
    for read in filter(None, (source, config, keys, keys / KINDS_FOLDER, *{key.path.parent for key in given.values()})):
        protect_source(read, *folders, overlay)
    if given:
        check_source(keys, source, **source_options)
    # The plain masks are like those at the top of the key folder.
    kind_legend = legend_text(given.legend) if given.legend else ""
    legends = [legend_text(CLASS_LEGEND) if given.has_both else kind_legend, kind_legend, "", ""]
    as_class = given.legend.classes() if given.legend and given.has_both else np.arange(256, dtype=np.uint8)
    classes = sorted(set(as_class[given.classes].tolist()) - {UNKNOWN})
    if absent := set(cutout_class) - set(classes):
        raise SettingsError(f"`cutout_class` {min(absent)} is in no key mask; they hold {classes}")
    plan = PropagationPlan(partial(open_recorded, source, **source_options), given, settings)
    thresholds = frame_thresholds([f"{threshold:f}"] if isinstance(threshold, int | float) else threshold, plan.indices)

    means, density = dict[str, float](), 0.0
    with ExitStack() as stack:
        video = overlay and stack.enter_context(OverlayWriter(overlay, plan.rate, overwrite))
        mask_writer, kind_writer, confidence_writer, cutout_writer = (
            folder and stack.enter_context(MaskWriter(folder, overwrite, names=plan.names, kinds=bool(legend)))
            for folder, legend in zip(folders, legends, strict=True)
        )
        listed = ", ".join(f"{label} {given.titles.get(label, '')}".strip() for label in plan.classes)
        log.info("%s and %s; ids: %s", counted(len(plan.names), "frame"), counted(len(plan.keys), "key"), listed)
        bar = stack.enter_context(tqdm(total=len(plan.names), unit="frame", disable=None, smoothing=0))
        results = plan.run(threads, lambda stage, *_: bar.set_postfix_str(f"{stage} done"))
        for result, least in zip(stack.enter_context(closing(results)), thresholds, strict=False):
            frame, ids = result.frame, result.labels.copy()
            ids[result.confidence < least] = UNKNOWN
            if mask_writer:
                mask_writer.write_labels(frame.name, as_class[ids], legends[0])
            if kind_writer:
                kind_writer.write_labels(frame.name, ids, kind_legend)
            if confidence_writer:
                confidence_writer.write_labels(frame.name, np.rint(255 * result.confidence).astype(np.uint8))
            if cutout_writer:
                kept = cutout_class or set(classes) - {0}
                cutout_writer.write_labels(frame.name, cut_out(frame.bgr, as_class[ids], kept))
            if video:
                video.write_picture(tint(frame.bgr, ids, given.titles), frame.stamp_ns, frame.pixel_aspect)
            means[frame.name] = float(result.confidence.mean())
            density += float((ids != UNKNOWN).mean()) / len(plan.names)
            bar.update()
    position = next_to_label([1 - mean for mean in means.values()], plan.keys)
    return Propagation(means, density, None if position is None else plan.names[position], plan.damage)
