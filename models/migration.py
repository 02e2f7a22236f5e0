"""Bringing the manifest of a released bundle up to today's format."""

from pathlib import Path
from typing import Any

from skyground.configs.loading import Section, overlay, read_toml, validate

_DEFAULTS = Path(__file__).with_name("weights") / "format-1.toml"


class _Format1(Section, extra="allow"):
    preset: str
    trained_with: dict[str, Any]
    columns: list[str]


def from_format_1(values: dict[str, Any]) -> dict[str, Any]:
    """It recorded only the settings that shape features. Its preset gave the rest, as they were in its day."""
    old, presets = validate(_Format1, values, "manifest.json"), read_toml(_DEFAULTS)
    if old.preset not in presets:
        raise ValueError(f"there is no preset {old.preset!r}")
    settings = overlay(overlay(presets["default"], presets[old.preset]), old.trained_with)
    if isinstance(encoder := settings.get("encoder"), dict):  # an abrupt change got a first frame's pass
        settings["encoder"] = encoder | {"abrupt_scale": encoder.get("first_scale")}
    return (old.model_extra or {}) | {
        "settings": settings,
        "columns": [name.replace("encoder_mended", "encoder_inpainted") for name in old.columns],
    }
