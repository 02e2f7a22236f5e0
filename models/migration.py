"""Bringing the manifest of a released bundle up to today's format."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import treelite
from pydantic import PositiveInt

from skyground.configs.loading import Section, overlay, read_toml, validate
from skyground.configs.settings import MOST_PIXELS

_DEFAULTS = Path(__file__).with_name("weights") / "format-1.toml"
_GROWTH = 1.8  # which takes the released `default` to about today's


class _Sizes(Section, extra="ignore"):
    pixels: PositiveInt
    first_scale: float
    obstacle_odds: float = 1


class _Format1(Section, extra="allow"):
    preset: str
    trained_with: dict[str, Any]


class _Format2(Section, extra="allow"):
    settings: dict[str, dict[str, Any]]
    sha256: dict[str, str]


def from_format_2(values: dict[str, Any], motion: Path, motion_sha256: str) -> dict[str, Any]:
    """It had second looks, counted its key frames in frames, and left the `motion` trees to the release.

    It gets the default schedule, and passes as much larger as makes up for the looks. Single pictures keep their size.
    """
    old = validate(_Format2, values, "manifest.json")
    settings = {name: table for name, table in old.settings.items() if name not in ("looks", "key_frames", "encoder")}
    sizes = validate(_Sizes, old.settings.get("encoder", {}), "manifest.json")
    growth = max(min(sizes.first_scale, _GROWTH, MOST_PIXELS / sizes.pixels), 1)
    settings["encoder"] = {
        "pixels": int(sizes.pixels * growth),
        "first_scale": sizes.first_scale / growth,
        "obstacle_odds": sizes.obstacle_odds ** (1 / growth),  # they make up for how little of a token a thing fills
    }
    checksums = old.sha256 | {motion.as_posix(): motion_sha256}
    return (old.model_extra or {}) | {"settings": settings, "motion": motion, "sha256": checksums}


def from_format_1(values: dict[str, Any]) -> dict[str, Any]:
    """It recorded only the settings that shape features. Its preset gave the rest, as they were in its day."""
    old, presets = validate(_Format1, values, "manifest.json"), read_toml(_DEFAULTS)
    if old.preset not in presets:
        raise ValueError(f"there is no preset {old.preset!r}")
    settings = overlay(overlay(presets["default"], presets[old.preset]), old.trained_with)
    return (old.model_extra or {}) | {"settings": settings}


def with_todays_columns(trees: treelite.Model, old: Sequence[str], new: Sequence[str]) -> None:
    """In place. Formats 1 and 2 also had the encoder's posteriors inpainted; the plain ones stand in for those."""
    places = np.array([new.index(re.sub("mended|inpainted", "pooled", name)) for name in old] + [-1], np.int32)
    trees.get_header_accessor().set_field("num_feature", np.array([len(new)], np.int32))
    for tree in map(trees.get_tree_accessor, range(trees.num_tree)):
        tree.set_field("split_index", places[tree.get_field("split_index")])
