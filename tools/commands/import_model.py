"""`skyground import-model`."""

from typing import Any

import typer

from skyground.tools import options
from skyground.tools.training.importing import import_model


@options.taken_from(import_model)
def command(**given: Any) -> None:
    """Make a bundle for --model of your own segmentation net, with no data and no training."""
    bundle, out = import_model(**given), given["out"]
    typer.echo(f"Wrote {out}, with the kinds {', '.join(bundle.kinds)}.")
    typer.echo(f"A wrong --mean or --std shows only in the labels: try `skyground run CLIP --model {out} --view`.")
