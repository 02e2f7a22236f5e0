"""The cameras of one run, from a TOML file or the command line."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator, model_validator

from skyground.configs.loading import Section, read_toml, validate
from skyground.configs.text_files import read_text
from skyground.errors import InputError, SettingsError

MAX_CAMERAS = 64
PASSWORD_VARIABLE = "SKYGROUND_PASSWORD"

# TOML users write `source = 0`, `framerate = 30` and `reconnect = true` without quotes.
Text = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) in (int, float) else value)]
Option = Annotated[Text, BeforeValidator(lambda value: int(value) if isinstance(value, bool) else value)]


class CameraSettings(Section):
    source: Text = Field(min_length=1, repr=False)
    password_env: str | None = None
    password_file: Path | None = None
    trust: str | None = Field(default=None, min_length=1)  # a certificate's fingerprint, or a file of certificates
    transport: Literal["tcp", "udp"] = "tcp"
    rotate: Literal[0, 90, 180, 270] = 0  # clockwise degrees that make the picture upright
    body_mask: Path | None = None
    calibration: Path | dict[str, Any] | None = None  # a file, or what one would hold
    odometry: str | None = Field(default=None, min_length=1)  # a TUM file, or a ROS topic
    options: dict[str, Option] = Field(default={}, repr=False)  # for FFmpeg's demuxer

    @field_validator("calibration", mode="before")
    @classmethod
    def _file_or_table(cls, value: object) -> object:
        if value is not None and not (value and isinstance(value, (str, Path, dict))):
            raise ValueError("give a file's name, or a table of its settings")
        return value

    @model_validator(mode="after")
    def _one_password(self) -> "CameraSettings":
        if self.password_env and self.password_file:
            raise ValueError("give either password_env or password_file, not both")
        return self

    def password(self, folder: Path) -> str:
        """From its file in `folder`, or from the environment; empty if there is none."""
        if self.password_file:
            return read_password(folder / self.password_file.expanduser())
        if self.password_env:
            if not os.environ.get(self.password_env):
                raise SettingsError("the environment variable that password_env names is not set")
            return os.environ[self.password_env]
        # The usual variable may be meant for another camera, so one without a user does not take it.
        return os.environ.get(PASSWORD_VARIABLE, "") if "@" in self.source else ""


class Rig(Section):
    cameras: dict[str, CameraSettings] = Field(min_length=1, max_length=MAX_CAMERAS)

    @field_validator("cameras")
    @classmethod
    def _plain_names(cls, cameras: dict[str, CameraSettings]) -> dict[str, CameraSettings]:
        check_names(list(cameras))
        return cameras


def check_names(names: list[str]) -> None:
    """Names become topics, folders and parts of file names."""
    if not all(re.fullmatch(r"\w[\w -]{0,39}", name) for name in names):
        raise SettingsError("a camera's name is up to 40 letters, digits, spaces, hyphens and underscores")
    if len({name.casefold() for name in names}) < len(names):
        raise SettingsError("two cameras' names differ only in case")


def read_password(path: Path) -> str:
    password = read_text(path).rstrip("\r\n")
    if not password or "\n" in password:
        raise InputError(f"the password file {path} must hold one line")
    return password


def load_cameras(path: Path) -> dict[str, CameraSettings]:
    return validate(Rig, read_toml(path), path).cameras
