"""An output belongs to one run at a time.

The lock is the kernel's, on the file or folder itself: it holds under any spelling and ends with its process.
"""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from skyground.errors import OutputError
from skyground.stream.sinks.sink import claim_file, real_path, writing

# Some cluster and network file systems keep no locks.
_NO_LOCKS = {errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP}


@contextmanager
def reserve_folder(path: Path) -> Iterator[Path]:
    """Makes the folder and gives its real path. What it made goes again if nothing is put there."""
    folder = real_path(path)
    with ExitStack() as stack:
        with writing(path):
            if folder.exists() and not folder.is_dir():
                raise OutputError(f"{path} is a file; name a folder")
            made = _make_folders(folder)
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            _lock(descriptor, path)
        stack.callback(_remove_empty, made)
        yield folder


@contextmanager
def reserve_file(path: Path, overwrite: bool) -> Iterator[BinaryIO]:
    """The file, open for writing and as it was: the caller empties it. A new one goes again if it stays empty."""
    target = real_path(path)
    with ExitStack() as stack:
        with writing(path):
            if target.is_dir():
                raise OutputError(f"{path} is a folder; name a file")
            stack.callback(_remove_empty, _make_folders(target.parent))
            new = not target.exists()
            file = os.fdopen(os.open(target, os.O_WRONLY | os.O_CREAT, 0o666), "wb")
            stack.callback(_close, file)
            _lock(file.fileno(), path)
        claim_file(path, overwrite)
        try:
            yield file
        finally:
            with suppress(OSError):
                file.flush()
            with suppress(OSError):
                if new and not target.stat().st_size:
                    target.unlink()


def empty(file: BinaryIO) -> None:
    """For a reserved file, when its first result has come."""
    if os.fstat(file.fileno()).st_size:  # a device or a pipe cannot be truncated
        file.truncate(0)


def _lock(descriptor: int, path: Path) -> None:
    taken = OutputError(f"{path} is in use by another run or another output; choose another name")
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise taken from None
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
    if not os.path.samestat(os.fstat(descriptor), real_path(path).stat()):  # its last holder removed it meanwhile
        raise taken


def _make_folders(folder: Path) -> list[Path]:
    """Those that were missing, the innermost first."""
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    return missing


def _remove_empty(folders: list[Path]) -> None:
    with suppress(OSError):
        for folder in folders:
            folder.rmdir()


def _close(file: BinaryIO) -> None:
    with suppress(OSError):  # only what has failed already can be left in the buffer
        file.close()
