"""The one way kernels are compiled.

numba's cache does not notice a change to a callee in another file, so a kernel's helpers live beside it.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compiles on first call, releases the GIL, and caches on disk where there is somewhere to write.

    There is no `fastmath`: it breaks NaN tests, and lets sums differ from one CPU to the next.
    """
    compiled: Any = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # a read-only install with no home folder compiles at every start
        compiled.enable_caching()
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """A helper that is pasted into its callers, which spares reference counting on its array arguments."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))
