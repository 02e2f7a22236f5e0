"""`skyground annotate`."""

import logging
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from skyground.stream.pipeline.labeler import Labeler
from skyground.stream.sinks.sink import protect_source
from skyground.stream.sources.recorded import open_recorded
from skyground.tools import options
from skyground.tools.pages.annotate import AnnotationPage
from skyground.tools.pages.clip import Clip
from skyground.tools.pages.key_folder import open_key_folder
from skyground.tools.signals import stop_on_signals

log = logging.getLogger(__name__)


@options.taken_from(options.source_options)
def command(
    source: Annotated[Path, typer.Argument(help="A video file, a picture folder or a ROS bag.")],
    keys: Annotated[Path | None, typer.Option(help="The folder to keep key masks in; NAME-keys by default.")] = None,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="The page's port.")] = None,
    preset: options.Preset = "accurate",
    model: options.Model = None,
    config: options.Config = None,
    threads: options.Threads = 1,
    **source_options: Any,
) -> None:
    """Correct the model's labels in a browser, add kinds of your own, and save key masks."""
    open_frames = partial(open_recorded, source, **source_options)
    with ExitStack() as stack:
        frames = stack.enter_context(open_frames())
        labeler = Labeler(preset=preset, threads=threads, model=model, config=config)
        protect_source(source, keys)
        folder = stack.enter_context(open_key_folder(keys, source, labeler.kinds, **source_options))
        if folder.names():
            with open_frames() as unlabelled:
                folder.check_sizes(unlabelled)
        log.info("Warming up")
        labeler.warm_up(regions=True)

        stop = stack.enter_context(stop_on_signals())
        labelled = ((frame, frame.annotate(labeler.update(frame.bgr, frame.stamp_ns))) for frame in frames)
        clip = Clip(labelled, frames.count, folder.path, folder.names(), lambda: frames.damage)
        stack.callback(clip.close)
        page = stack.enter_context(closing(AnnotationPage(source.resolve().name, clip, folder, port)))
        log.info("Annotate at %s\nEvery change is saved in %s as you make it. Ctrl-C ends.", page.url, folder.path)
        while not stop.wait(0.2):  # a signal that another thread takes would not wake an endless wait
            pass
    typer.echo(f"Key masks in {folder.path}: {len(folder.names())}")
