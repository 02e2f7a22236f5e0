"""What can be set for propagation. The values live in the presets beside this file."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, model_validator

from skyground.configs.loading import Section, overlay, read_toml, validate
from skyground.errors import SettingsError

PRESETS = ("accurate", "default", "paper")

Diagonal = Annotated[float, Field(gt=0.5, le=0.9999)]
Side = Annotated[int, Field(ge=1, le=128)]


class LinkSettings(Section):
    search: Literal["flow", "window"]
    patch: int = Field(ge=1, le=15)
    step: int = Field(ge=1)
    window: tuple[Side, Side]
    colour_tolerance: float = Field(gt=0)
    return_tolerance: float = Field(gt=0)

    @model_validator(mode="after")
    def _covers_patch(self) -> "LinkSettings":
        if self.patch % 2 == 0 or (self.patch - 1) % self.step:
            raise ValueError(f"patch must be odd and step must divide patch - 1, not {self.patch} and {self.step}")
        return self


class TableSettings(Section):
    time: Diagonal
    fusion: Diagonal
    classifier: Diagonal


class ForestSettings(Section):
    trees: int = Field(ge=1, le=256)
    depth: int = Field(ge=1, le=16)
    patch: int = Field(ge=1, le=63)
    stride: int = Field(ge=1, le=32)
    share: float = Field(gt=0, le=1)
    tests: int = Field(ge=1, le=10_000)
    thresholds: int = Field(ge=1, le=100)
    least_gain: float = Field(ge=0)
    balance: float = Field(ge=0, le=1)
    shared: bool


class EncoderSettings(Section):
    enabled: bool
    tokens: int = Field(ge=16, le=2500)
    keys: int = Field(ge=2, le=8)
    planes: int = Field(ge=1, le=32)
    forest_weight: float = Field(ge=0, le=4)


class PropagationSettings(Section):
    pixels: int = Field(ge=64 * 64, le=1920 * 1080)
    thin: float = Field(ge=0, le=16)
    second_round: bool
    open_span: int = Field(ge=1)
    memory_gb: float = Field(gt=0)
    links: LinkSettings
    tables: TableSettings
    forest: ForestSettings
    encoder: EncoderSettings


def load_settings(preset: str = "default", config: Path | None = None) -> PropagationSettings:
    """A preset, which is laid over the default one, with the file `config` laid over both."""
    if preset not in PRESETS:
        raise SettingsError(f"propagation has no preset {preset!r}; choose one of: {', '.join(PRESETS)}")
    folder = Path(__file__).parent
    values = overlay(read_toml(folder / "default.toml"), read_toml(folder / f"{preset}.toml"))
    return validate(PropagationSettings, overlay(values, read_toml(config) if config else {}), config or preset)
