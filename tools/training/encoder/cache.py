"""The folder of labels, encoded views and checkpoints, from which a run that was stopped goes on."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from skyground.errors import OutputError
from skyground.stream.sinks.reservation import reserve_folder
from skyground.tools.training.encoder.hints import HINTS
from skyground.tools.training.encoder.recipe import Recipe, Sources

_NOTE = "made-from.txt"


def fingerprint(recipe: Recipe, sources: Sources) -> str:
    """Of all that a cache depends on. The recipe's code is among it, since that holds most of its settings."""
    digest = hashlib.sha256(repr((recipe, HINTS)).encode())
    here = Path(__file__).parent
    for path in (*sorted(here.glob("*.py")), *sorted((here.parents[2] / "models/training").glob("*.py"))):
        digest.update(path.read_bytes())
    for plan in recipe:
        if (weights := Path(plan.backbone, "model.safetensors")).is_file():
            digest.update(weights.read_bytes())
    for name, examples in sources.items():
        arrays = [array for example in examples.values() for array in example]
        digest.update(repr((name, [array.shape for array in arrays])).encode())
        for array in arrays:
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


@contextmanager
def open_cache(folder: Path | None, made_from: str) -> Iterator[Path]:
    """A temporary one if there is no `folder`. `made_from` is the run's `fingerprint`."""
    with TemporaryDirectory(prefix="skyground-") as scratch, reserve_folder(folder or Path(scratch)) as cache:
        note = cache / _NOTE
        if not any(cache.glob("[!.]*")):
            note.write_text(made_from, encoding="ascii")
        if not note.is_file():
            raise OutputError(f"{folder} holds other files; give --cache an empty folder")
        if note.read_bytes() != made_from.encode():
            raise OutputError(f"{folder} was made from other data, settings or code; empty it, or give another --cache")
        yield cache
