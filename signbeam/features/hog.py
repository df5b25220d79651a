"""Histograms of oriented gradients, in the UoCTTI form of Felzenszwalb and others.

    values = hog(planes, cell=5)  # (patches, 31 * cells * cells)

Each pixel off the border adds its gradient length to the nearest of 18 directions, shared bilinearly between the four
nearest cells. A cell is divided by the length of each of the four 2 x 2 blocks that hold it, and cut at 0.2. Its 31
values are 18 directed and 9 undirected sums over the blocks, and 4 sums over the directions. The order is VLFeat's:
value, row, column.
"""

from functools import cache
from typing import Literal

import numpy as np
from pydantic import Field

from signbeam import simd
from signbeam.arrays import Array, Arrays, Floats, inlined, kernel
from signbeam.features.base import Describer, Feature
from signbeam.features.colours import Colour, convert
from signbeam.features.gradients import polar_gradients

f32 = np.float32


class Hog(Feature):
    """One HOG for each channel or, with the colour `steepest`, one over each pixel's steepest RGB channel."""

    kind: Literal["hog"] = "hog"
    colour: Colour | Literal["steepest"] = "rgb"
    cell: int = Field(5, ge=3, le=12)

    def describer(self, codebook: Arrays) -> Describer:
        def describe(patches: Floats) -> Floats:
            if self.colour == "steepest":
                return hog(patches, self.cell)
            planes = convert(patches, self.colour)
            values = hog(planes.reshape(-1, 1, *planes.shape[2:]), self.cell)
            return values.reshape(len(planes), planes.shape[1] * values.shape[1])

        return describe


def hog(planes: Floats, cell: int) -> Floats:
    """HOG of square patches given as (patches, channels, side, side). Each pixel takes its steepest channel."""
    cells = (planes.shape[2] + cell // 2) // cell
    # The kernel writes whole vectors, and the last may run over.
    values = np.empty(len(planes) * 31 * cells * cells + 8, f32)
    _describe(planes, cells, *_pixel_shares(planes.shape[2], cell, cells), values)
    return values[:-8].reshape(len(planes), 31 * cells * cells)


@cache
@kernel
def _pixel_shares(side: int, cell: int, cells: int) -> tuple[Array, Floats]:
    """For each pixel, the corner where its four cells meet, and its share in each of them."""
    corners, shares = np.zeros(side * side, np.int32), np.zeros((side * side, 4), f32)
    for y in range(1, side - 1):
        for x in range(1, side - 1):
            row, down = divmod((y + 0.5) / cell + 0.5, 1.0)
            column, right = divmod((x + 0.5) / cell + 0.5, 1.0)
            corners[y * side + x] = row * (cells + 1) + column
            for i in range(4):
                # Twice the share, since HOG's differences are not halved.
                shares[y * side + x, i] = 2 * (down if i // 2 else 1 - down) * (right if i % 2 else 1 - right)
    return corners, shares


@inlined
def _vote(polar: Floats, side: int, corners: Array, shares: Floats, area: int, slots: Array, votes: Floats) -> None:
    """For each direction and corner, the votes for the four cells that meet there."""
    for i in range(side * side):
        # A gradient straight up or down lies between two directions, and goes to the earlier.
        nearest = np.int32(polar[1, i] * f32(18) + f32(0.49999))
        slots[i] = 4 * ((nearest if nearest < 18 else 0) * area + corners[i])
    votes[:] = 0
    for x in range(1, side - 1):  # Down the columns, so that votes in a row seldom wait for one another.
        for y in range(1, side - 1):
            i = y * side + x
            slot, length = slots[np.uint64(i)], simd.splat(polar[0, np.uint64(i)], 4)
            simd.store(votes, slot, simd.multiply_add(simd.load(shares, 4 * i, 4), length, simd.load(votes, slot, 4)))


@inlined
def _weigh_blocks(histogram: Floats, cells: int, energy: Floats, factors: Floats) -> None:
    """One over the length of the block around each corner."""
    pitch = cells + 1
    for at in range(0, pitch * cells, 16):
        squares = simd.splat(f32(0), 16)
        for direction in range(9):
            forward = direction * pitch * pitch + at
            both = simd.load(histogram, forward, 16) + simd.load(histogram, forward + 9 * pitch * pitch, 16)
            squares = squares + both * both
        simd.store(energy, at, squares)
    for y in range(pitch):
        top, bottom = energy[max(y - 1, 0) * pitch :], energy[min(y, cells - 1) * pitch :]
        for x in range(pitch):
            left, right = np.uint64(max(x - 1, 0)), np.uint64(min(x, cells - 1))
            factors[np.uint64(y * pitch + x)] = top[left] + top[right] + bottom[left] + bottom[right]
    for i in range(len(factors)):
        factors[i] = f32(1) / np.sqrt(factors[i] + f32(1e-4))


@inlined
def _normalise(histogram: Floats, cells: int, factors: Floats, out: Floats) -> None:
    pitch, row = cells + 1, out.shape[1]
    cut, half, zero = simd.splat(f32(0.2), 16), simd.splat(f32(0.5), 16), simd.splat(f32(0), 16)
    out[27:] = 0
    for at in range(0, pitch * cells, 16):
        for direction in range(9):
            forward = simd.load(histogram, direction * pitch * pitch + at, 16)
            backward = simd.load(histogram, (direction + 9) * pitch * pitch + at, 16)
            forwards, backwards, both = zero, zero, zero
            for i in range(4):
                factor = simd.load(factors, at + i // 2 * pitch + i % 2, 16)
                either = min((forward + backward) * factor, cut)
                forwards, backwards = forwards + min(forward * factor, cut), backwards + min(backward * factor, cut)
                both = both + either
                texture = (27 + i) * row + at
                simd.store(out, texture, simd.load(out, texture, 16) + either * simd.splat(f32(18**-0.5), 16))
            simd.store(out, direction * row + at, forwards * half)
            simd.store(out, (direction + 9) * row + at, backwards * half)
            simd.store(out, (direction + 18) * row + at, both * half)


@kernel
def _describe(planes: Floats, cells: int, corners: Array, shares: Floats, values: Floats) -> None:
    """Cells are numbered as their top left corners are, so that the loops run on past the ends of rows."""
    side, pitch = planes.shape[2], cells + 1
    area, padded = pitch * pitch, (pitch * pitch + 31) // 16 * 16
    polar, slots = np.empty((2, side * side), f32), np.empty(side * side, np.int32)
    votes, histogram = np.empty(4 * (18 * area + 17), f32), np.zeros(18 * area + 16, f32)
    energy, factors, out = np.empty(padded, f32), np.ones(padded, f32), np.zeros((31, padded), f32)
    at = 0
    for patch in range(len(planes)):
        polar_gradients(planes[patch], polar)
        _vote(polar, side, corners, shares, area, slots, votes)
        for i in range(0, 18 * area - pitch, 16):
            above = simd.load(votes, 4 * i + 3, 64) + simd.load(votes, 4 * (i + 1) + 2, 64)
            below = simd.load(votes, 4 * (i + pitch) + 1, 64) + simd.load(votes, 4 * (i + pitch + 1), 64)
            simd.store(histogram, i, simd.thinned(above + below, 4))
        _weigh_blocks(histogram, cells, energy, factors)
        _normalise(histogram, cells, factors, out)
        for value in range(31):
            for y in range(cells):
                for x in range(0, cells, 8):
                    simd.store(values, at + x, simd.load(out, value * padded + y * pitch + x, 8))
                at += cells
