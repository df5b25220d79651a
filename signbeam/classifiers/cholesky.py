"""LAPACK's Cholesky solver, called directly. SciPy's wrapper holds the GIL, and Numba's copies the matrix."""

from ctypes import CFUNCTYPE, byref, c_int, c_void_p

import numpy as np
from numba.extending import get_cython_function_address

from signbeam.arrays import Array, Floats


def solve_positive(lower: Floats, right: Array) -> Floats:
    """Solves `matrix @ x = right` from the lower half of a positive definite matrix, which it overwrites."""
    sposv = CFUNCTYPE(None, *[c_void_p] * 8)(get_cython_function_address("scipy.linalg.cython_lapack", "sposv"))
    lower, solution = np.ascontiguousarray(lower, np.float32), np.array(right, np.float32, order="F")
    size, count, stride = (byref(c_int(number)) for number in (*solution.shape, max(len(solution), 1)))
    # LAPACK goes by columns, so its upper half is this lower one.
    sposv(b"U", size, count, lower.ctypes, stride, solution.ctypes, stride, byref(fault := c_int()))
    if fault.value:
        raise np.linalg.LinAlgError("the matrix is not positive definite")
    return solution
