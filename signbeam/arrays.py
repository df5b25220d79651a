"""Names for array types, and the one way to compile a kernel."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]
Arrays = dict[str, Array]


def on_cache_lines(array: Array) -> Array:
    """A copy that starts on a cache line. NumPy's do not, so each of the widest loads would straddle two."""
    room = np.empty(array.nbytes + 64, np.uint8)
    copy: Array = room[-room.ctypes.data % 64 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use and keep the code on disk. It runs without the GIL, so Beam's threads share the cores."""
    return cast(Function, numba.njit(function, nogil=True, cache=True, error_model="numpy"))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A step of a kernel's inner loop, compiled into its caller."""
    return cast(Function, numba.njit(function, forceinline=True, error_model="numpy"))
