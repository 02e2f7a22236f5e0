"""What the recipe is told about its data. configs/training-hints.toml explains each hint."""

from importlib.resources import files

import tomli

from skyground.configs.loading import Section


class Region(Section):
    kinds: tuple[str, ...]
    rows: tuple[float, float] = (0, 1)
    columns: tuple[float, float] = (0, 1)


class Hint(Section):
    weight: float | None = None
    outlined: tuple[str, ...] = ()
    overlooked: tuple[str, ...] = ()
    regions: tuple[Region, ...] = ()
    prompts: dict[str, tuple[tuple[str, int, int, int, int], ...]] = {}  # noqa: RUF012


_TEXT = files("skyground.configs").joinpath("training-hints.toml").read_text(encoding="utf-8")
HINTS = {name: Hint(**table) for name, table in tomli.loads(_TEXT).items()}
