"""Dense SIFT: a descriptor at every point of a regular grid.

    descriptors = dense_sift(planes, step=3, cell=4)  # (patches, points, 128)

Each pixel's gradient length is shared between the two nearest of 8 directions. These 8 maps are blurred with a
triangle of half-width `cell`, and a descriptor reads them at 4 x 4 points `cell` apart, each weighted by the mean of a
Gaussian window over its area. It is scaled to unit length, cut at 0.2 and scaled again. This is the "flat window"
dense SIFT of VLFeat. The 8 directions of a pixel lie side by side, so that one vector instruction serves them all.
"""

import math
from functools import cache

import numpy as np

from signbeam import simd
from signbeam.arrays import Array, Floats, inlined, kernel
from signbeam.features.gradients import polar_gradients

f32 = np.float32
DIMENSION = 128
_DIRECTIONS = -(np.arange(16, dtype=f32) % 8)


def grid(side: int, step: int, cell: int) -> Floats:
    """The centres of the descriptors along one axis of a patch, in pixels from the first pixel's centre."""
    return (np.arange(0, side - 3 * cell, step) + 1.5 * cell).astype(f32)


def dense_sift(planes: Floats, step: int, cell: int, points: Array | None = None) -> Floats:
    """Descriptors of square patches given as (patches, channels, side, side): row by row, or at just these `points`."""
    across, spacing = len(grid(planes.shape[2], step, cell)), math.gcd(step, cell)
    rows, columns = np.divmod(np.arange(across**2) if points is None else points, across)
    descriptors = np.empty((len(planes), len(rows), DIMENSION), f32)
    _describe(planes, cell, spacing, rows * step // spacing, columns * step // spacing, _window(cell), descriptors)
    return descriptors


@cache
def _window(cell: int) -> Floats:
    offsets = np.arange(1 - cell, cell) - cell * (np.arange(4)[:, None] - 1.5)
    means = np.exp(-0.5 * (offsets / (2 * cell)) ** 2).mean(axis=1)
    return np.asarray(np.outer(means, means).ravel() / cell**4, f32)


@inlined
def _share_directions(polar: Floats, side: int, shares: Floats, pitch: int) -> None:
    """Two pixels at a time."""
    directions = simd.load(_DIRECTIONS, 0, 16)
    zero, one, seven = simd.splat(f32(0), 16), simd.splat(f32(1), 16), simd.splat(f32(7), 16)
    for y in range(side):
        for start in range(0, side, 2):
            x = min(start, side - 2)
            turns = simd.stretched(simd.load(polar, (side + y) * side + x, 2), 8)
            gap = simd.multiply_add(turns, one + seven, directions)
            gap = max(gap, zero - gap)
            share = max(max(one - gap, gap - seven), zero)
            simd.store(shares, y * pitch + 8 * x, share * simd.stretched(simd.load(polar, y * side + x, 2), 8))


@inlined
def _blur(shares: Floats, side: int, pitch: int, cell: int, spacing: int, line: Floats, maps: Floats) -> None:
    """A triangle filter down and then across, at every `spacing` pixels. The edge pixels repeat."""
    weights, start = (cell - np.arange(cell)).astype(f32), 8 * (cell - 1)
    for row in range(len(maps)):
        y = row * spacing
        for at in range(0, pitch, 32):
            sums = simd.load(shares, y * pitch + at, 32) * simd.repeat(weights, 0, 32)
            for away in range(1, cell):
                above, below = max(y - away, 0) * pitch + at, min(y + away, side - 1) * pitch + at
                pair = simd.load(shares, above, 32) + simd.load(shares, below, 32)
                sums = simd.multiply_add(pair, simd.repeat(weights, away, 32), sums)
            simd.store(line, start + at, sums)
        for i in range(cell - 1):
            simd.store(line, 8 * i, simd.load(line, start, 8))
            simd.store(line, start + 8 * (side + i), simd.load(line, start + 8 * (side - 1), 8))
        for column in range(len(maps)):
            at = start + 8 * column * spacing
            total = simd.load(line, at, 8) * simd.repeat(weights, 0, 8)
            for away in range(1, cell):
                both = simd.load(line, at - 8 * away, 8) + simd.load(line, at + 8 * away, 8)
                total = simd.multiply_add(both, simd.repeat(weights, away, 8), total)
            simd.store(maps, 8 * (row * len(maps) + column), total)


@kernel
def _describe(
    planes: Floats, cell: int, spacing: int, rows: Array, columns: Array, window: Floats, descriptors: Floats
) -> None:
    side, count = planes.shape[2], (planes.shape[2] - 1) // spacing + 1
    pitch, polar = (side + 3) // 4 * 32, np.empty((2, side * side), f32)
    shares, line = np.zeros(side * pitch, f32), np.zeros(pitch + 16 * cell, f32)
    maps = np.empty((count, count, 8), f32)
    cells = 8 * (cell // spacing) * (np.arange(16) // 4 * count + np.arange(16) % 4)
    (ceilings, scales), zero = np.empty((2, len(rows)), f32), simd.splat(f32(0), 8)
    for patch in range(len(planes)):
        polar_gradients(planes[patch], polar)
        _share_directions(polar, side, shares, pitch)
        _blur(shares, side, pitch, cell, spacing, line, maps)
        # Each step is a loop of its own over the points, which lets the processor overlap their chains of sums.
        out = descriptors[patch]
        for point in range(len(rows)):
            corner, squares = 8 * (rows[point] * count + columns[point]), zero
            for i in range(16):
                value = simd.load(maps, corner + cells[i], 8) * simd.repeat(window, i, 8)
                simd.store(out, point * DIMENSION + 8 * i, value)
                squares = simd.multiply_add(value, value, squares)
            ceilings[point] = f32(0.2) * np.sqrt(simd.total(squares))
        for point in range(len(rows)):
            squares = zero
            for i in range(16):
                value = min(simd.load(out, point * DIMENSION + 8 * i, 8), simd.repeat(ceilings, point, 8))
                squares = simd.multiply_add(value, value, squares)
            scales[point] = f32(1) / np.sqrt(simd.total(squares) + f32(1e-12))
        for point in range(len(rows)):
            ceiling, scale = simd.repeat(ceilings, point, 16), simd.repeat(scales, point, 16)
            for i in range(8):
                at = point * DIMENSION + 16 * i
                simd.store(out, at, min(simd.load(out, at, 16), ceiling) * scale)
