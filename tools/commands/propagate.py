"""`skyground propagate`."""

import os
from typing import Any

import typer

from skyground.errors import PartialError
from skyground.tools import options
from skyground.tools.cells import counted
from skyground.tools.propagation.propagating import propagate
from skyground.tools.signals import exit_on_sigterm

_THREADS = min(os.cpu_count() or 1, 4)


@exit_on_sigterm()
@options.taken_from(propagate, options.source_options)
def command(threads: options.Threads = _THREADS, **given: Any) -> None:
    """Label every frame of a clip from the masks of a few."""
    done = propagate(threads=threads, **given)
    places = " and ".join(str(given[name]) for name in ("masks", "kind_masks") if given[name])
    typer.echo(f"Wrote {counted(len(done.confidence), 'mask')} to {places}, with {done.density:.1%} of pixels labelled")
    if done.label_next:
        typer.echo(f"Label next: {done.label_next} (mean confidence {done.confidence[done.label_next]:.3f})")
    if done.partial:
        raise PartialError(f"{given['source']} is partial: {done.partial}; its other frames were labelled")
