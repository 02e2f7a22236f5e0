"""Every failure that a user can cause and cure. A message is one line: the cause, then what to do.

A message names an argument in backticks, and the command line shows that as its option.
"""

from collections.abc import Iterator
from contextlib import contextmanager


class SkygroundError(Exception):
    """The base of all of Skyground's own exceptions."""


class InputError(SkygroundError, ValueError):
    """A frame, file or source cannot be used."""


class PartialError(SkygroundError):
    """The work ran to its end and its outputs stand, but frames of the source were lost."""


class SettingsError(SkygroundError, ValueError):
    """A setting or option is unknown or out of range."""


class ModelError(SkygroundError):
    """A model bundle is missing, damaged or does not fit the settings."""


class OutputError(SkygroundError):
    """An output exists already or cannot be written."""


class StreamError(SkygroundError):
    """An endpoint cannot be used, or a message cannot be read."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wraps the import of an optional dependency, to name the extra that provides it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SkygroundError(f"{error.name} is not installed; install Skyground with its '{extra}' extra") from error
