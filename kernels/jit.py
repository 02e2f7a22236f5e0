"""The one way kernels are compiled."""

import logging
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

_log = logging.getLogger(__name__)
# numba's cache watches only a kernel's own file. With this in its name, it also notices a change to what it imports.
_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))

Function = TypeVar("Function", bound=Callable[..., Any])


class _CompileNotice(event.Listener):
    """Says once why a first start is slow. Loading from the cache raises no event."""

    _told = False

    def on_start(self, happening: event.Event) -> None:
        if not self._told and happening.data["dispatcher"].py_func.__module__.startswith("skyground."):
            self._told = True
            _log.info("Compiling for this machine, which takes about half a minute. Later starts skip this.")

    def on_end(self, happening: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())


def kernel(function: Function) -> Function:
    """Compiles on first call, releases the GIL, and caches on disk where there is somewhere to write.

    There is no `fastmath`: it breaks NaN tests, and lets sums differ from one CPU to the next.
    """
    function.__qualname__ += f"_{_SOURCES:08x}"
    compiled: Any = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # a read-only install with no home folder compiles at every start
        compiled.enable_caching()
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """A helper that is pasted into its callers, which spares reference counting on its array arguments."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))
