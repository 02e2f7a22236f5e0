"""Text as users save it: UTF-8, or UTF-16 with its byte order mark, as Windows writes it."""

from pathlib import Path

import webencodings

from skyground.errors import InputError, SkygroundError


def decode_text(data: bytes, errors: str = "strict") -> str:
    return str(webencodings.decode(data, "utf-8", errors)[0])


def read_text(path: Path, *, most_mb: int = 1, errors: str = "strict", error: type[SkygroundError] = InputError) -> str:
    """Raises `error`, which never holds the file's bytes: they may be a password."""
    try:
        with path.open("rb") as file:
            data = file.read((most_mb << 20) + 1)
        if len(data) <= most_mb << 20:
            return decode_text(data, errors)
        problem = f"it is over the limit of {most_mb} MB"
    except OSError as failure:
        problem = str(failure.strerror)
    except UnicodeDecodeError:
        problem = "it is not UTF-8 text; save it as UTF-8"
    raise error(f"cannot read {path}: {problem}")
