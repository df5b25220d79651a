"""Matrix products that give each row the same bits whatever its batch.

BLAS picks its order of summing by the matrices' shapes, so a crop's score would depend on its neighbours, and a
result on a threshold could change with the batch size.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from signbeam import simd
from signbeam.arrays import Floats, kernel, on_cache_lines

_PANEL = 16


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


@kernel
def _multiply(rows: Floats, panels: Floats, out: Floats) -> None:
    """Tiles of 6 rows by 16 columns, whose sums stay in registers even with AVX2."""
    depth, last, width = rows.shape[1], len(rows) - 1, out.shape[1]
    for panel in range(len(panels)):
        start = panel * (depth + 1) * 16
        for first in range(0, len(rows), 6):
            second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
            fifth, sixth = min(first + 4, last), min(first + 5, last)
            a = b = c = d = e = f = simd.load(panels, start, 16)
            for i in range(depth):
                weights = simd.load(panels, start + 16 * (i + 1), 16)
                a = simd.multiply_add(simd.repeat(rows, first * depth + i, 16), weights, a)
                b = simd.multiply_add(simd.repeat(rows, second * depth + i, 16), weights, b)
                c = simd.multiply_add(simd.repeat(rows, third * depth + i, 16), weights, c)
                d = simd.multiply_add(simd.repeat(rows, fourth * depth + i, 16), weights, d)
                e = simd.multiply_add(simd.repeat(rows, fifth * depth + i, 16), weights, e)
                f = simd.multiply_add(simd.repeat(rows, sixth * depth + i, 16), weights, f)
            for row, sums in ((first, a), (second, b), (third, c), (fourth, d), (fifth, e), (sixth, f)):
                simd.store(out, row * width + 16 * panel, sums)
