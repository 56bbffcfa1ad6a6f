"""How loops are compiled: once, kept on disk, and free to run on several threads."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile a function with Numba."""
    # Reordering sums lets the processor add several numbers at once; infinities stay exact.
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}
    return cast(Function, numba.njit(cache=True, **options)(function))
