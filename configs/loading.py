"""Reading TOML into typed settings, with errors that name the setting."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import tomli
from pydantic import BaseModel, ConfigDict, ValidationError

from skyground.configs.text_files import read_text
from skyground.errors import SettingsError


class Section(BaseModel):
    """A table of settings: read-only, and refusing names it does not know."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True)


SomeSection = TypeVar("SomeSection", bound=Section)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomli.loads(read_text(path, error=SettingsError))
    except tomli.TOMLDecodeError as error:
        raise SettingsError(f"{path} is not valid TOML: {error}") from error


def overlay(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it, table by table."""
    merged = dict(base)
    for name, value in changes.items():
        both_tables = isinstance(value, Mapping) and isinstance(merged.get(name), Mapping)
        merged[name] = overlay(merged[name], value) if both_tables else value
    return merged


def validate(kind: type[SomeSection], values: Mapping[str, Any], origin: object) -> SomeSection:
    """Values are never echoed, since a camera's address may hold a password."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        name = ".".join(map(str, first["loc"]))
        reason = "no such setting" if first["type"] == "extra_forbidden" else first["msg"].removeprefix("Value error, ")
        raise SettingsError(": ".join(filter(None, (str(origin), name, reason)))) from None
