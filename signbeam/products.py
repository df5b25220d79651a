"""Matrix products that give each row the same bits whatever its batch.

BLAS picks its order of summing by the matrices' shapes, so a crop's score would depend on its neighbours, and a
result on a threshold could change with the batch size.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from signbeam import simd
from signbeam.arrays import Floats, inlined, kernel, on_cache_lines

_PANEL = 16
# As many rows' sums as stay in registers.
_PAIRS = 4 if simd.ROOMY else 3


@dataclass(frozen=True)
class Affine:
    """`rows @ weights + bias`."""

    weights: Floats
    bias: Floats

    @cached_property
    def _panels(self) -> Floats:
        stacked = np.vstack([self.bias, self.weights]).astype(np.float32)
        padded = np.pad(stacked, ((0, 0), (0, -len(self.bias) % _PANEL)))
        return on_cache_lines(padded.reshape(len(stacked), -1, _PANEL).transpose(1, 0, 2))

    def __call__(self, rows: Floats) -> Floats:
        if rows.shape[1] != len(self.weights):
            raise ValueError(f"rows of {rows.shape[1]} values do not fit {len(self.weights)} weights")
        out = np.empty((len(rows), len(self._panels) * _PANEL), np.float32)
        _multiply(np.ascontiguousarray(rows, np.float32), self._panels, out)
        return out[:, : len(self.bias)]


@inlined
def _add(sums: tuple[Floats, Floats], rows: Floats, row: int, i: int, weights: Floats) -> tuple[Floats, Floats]:
    """One more term of the sums of two rows. Past the end, the last row stands in."""
    upper, lower = min(row, len(rows) - 1) * rows.shape[1], min(row + 1, len(rows) - 1) * rows.shape[1]
    return (
        simd.multiply_add(simd.repeat(rows, upper + i, 16), weights, sums[0]),
        simd.multiply_add(simd.repeat(rows, lower + i, 16), weights, sums[1]),
    )


@kernel
def _multiply(rows: Floats, panels: Floats, out: Floats) -> None:
    """In tiles of some pairs of rows by 16 columns. A pair that is not stored is not computed."""
    depth, last = rows.shape[1], len(rows) - 1
    for panel in range(len(panels)):
        start = panel * (depth + 1) * 16
        for first in range(0, len(rows), 2 * _PAIRS):
            a = b = c = d = simd.load(panels, start, 16), simd.load(panels, start, 16)
            for i in range(depth):
                weights = simd.load(panels, start + 16 * (i + 1), 16)
                a, b = _add(a, rows, first, i, weights), _add(b, rows, first + 2, i, weights)
                c, d = _add(c, rows, first + 4, i, weights), _add(d, rows, first + 6, i, weights)
            tile = a + b + c + d
            for row in range(2 * _PAIRS):
                simd.store(out, min(first + row, last) * out.shape[1] + 16 * panel, tile[row])
