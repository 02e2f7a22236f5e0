"""What the recipe is told about its data, in configs/training-hints.toml."""

from importlib.resources import files

import tomli

from skyground.configs.loading import Section


class FolderHint(Section):
    weight: float = 1
    overlooked: tuple[str, ...] = ()
    cutouts: bool = True


class ClipHint(Section):
    kinds: tuple[str, ...]  # the first takes the belief in every kind that is not listed
    rows: tuple[float, float] = (0, 1)  # shares of the height, from the top
    columns: tuple[float, float] = (0, 1)


class Hints(Section):
    folders: dict[str, FolderHint]
    clips: dict[str, tuple[ClipHint, ...]]


HINTS = Hints(**tomli.loads(files("skyground.configs").joinpath("training-hints.toml").read_text(encoding="utf-8")))
