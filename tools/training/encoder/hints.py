"""What the recipe is told about its data. configs/training-hints.toml explains each hint."""

from skyground.configs.loading import Section, read_toml
from skyground.configs.settings import PRESETS


class Region(Section):
    kinds: tuple[str, ...]
    rows: tuple[float, float] = (0, 1)
    columns: tuple[float, float] = (0, 1)


class Hint(Section):
    weight: float | None = None
    outlined: tuple[str, ...] = ()
    absent: tuple[str, ...] = ()
    overlooked: tuple[str, ...] = ()
    regions: tuple[Region, ...] = ()
    prompts: dict[str, tuple[tuple[str, int, int, int, int], ...]] = {}  # noqa: RUF012


HINTS = {name: Hint(**table) for name, table in read_toml(PRESETS.with_name("training-hints.toml")).items()}
