"""The one way kernels are compiled."""

# mypy: allow-untyped-calls

import logging
import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, event, serialize

_log = logging.getLogger(__name__)
# numba's cache watches only a kernel's own file. With this in its name, it also notices a change to what it imports.
_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))))

Function = TypeVar("Function", bound=Callable[..., Any])


class _CompileNotice(event.Listener):
    """Says once why a first start is slow. Loading from the cache raises no event."""

    _told = False

    def on_start(self, happening: event.Event) -> None:
        if not self._told and str(happening.data["dispatcher"].py_func.__module__).startswith("skyground."):
            self._told = True
            _log.info("Compiling for this machine, which takes about half a minute. Later starts skip this.")

    def on_end(self, happening: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())


class _CheckedCode(caching.CompileResultCacheImpl):
    """Stores machine code under zlib's checksum, since damaged code would crash or give wrong numbers."""

    def reduce(self, compiled: Any) -> bytes:
        return zlib.compress(serialize.dumps(super().reduce(compiled)), level=1)

    def rebuild(self, context: Any, stored: bytes) -> Any:
        return super().rebuild(context, pickle.loads(zlib.decompress(stored)))


class _Cache(caching.FunctionCache):
    """A file that a power cut damaged, or a full disk, costs a compilation and nothing else."""

    _impl_class: Any = _CheckedCode

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling damaged bytes can raise anything
            try:
                self.flush()
            except OSError:
                self.disable()  # or saving would read the damaged index again
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


def kernel(function: Function) -> Function:
    """Compiles on first call, releases the GIL, and caches on disk where there is somewhere to write.

    There is no `fastmath`: it breaks NaN tests, and lets sums differ from one CPU to the next.
    """
    function.__qualname__ += f"_{_SOURCES:08x}"
    compiled: Any = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # a read-only install with no home folder compiles at every start
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """A helper that is pasted into its callers, which spares reference counting on its array arguments."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))
