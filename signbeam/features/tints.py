"""A coarse grid of how red, blue, yellow, green and light a patch is, which grey descriptors cannot tell."""

from typing import Literal

import numpy as np
from pydantic import Field

from signbeam import simd
from signbeam.arrays import Arrays, Floats, inlined, kernel
from signbeam.features.base import Describer, Feature

f32 = np.float32
HUES = 4


class Tints(Feature):
    kind: Literal["tints"] = "tints"
    cells: int = Field(6, ge=1, le=12)
    weight: float = Field(0.1, gt=0)  # against the other features

    def describer(self, codebook: Arrays) -> Describer:
        return lambda patches: _tints(patches, self.cells, f32(self.weight))

    def full_colour(self) -> Floats:
        """The most that each column of a hue can hold, and 0 for those of light."""
        return np.repeat(f32(self.weight) * (np.arange(HUES + 1) < HUES), self.cells**2)


@kernel
def _tints(patches: Floats, cells: int, weight: np.float32) -> Floats:
    side, area = patches.shape[2], cells * cells
    edges = np.arange(cells + 1) * side // cells
    values = np.empty((len(patches), HUES + 1, area), f32)
    band, means = np.empty(side, f32), np.empty((3, area), f32)
    for patch in range(len(patches)):
        for channel in range(3):
            for row in range(cells):
                for start in range(0, side, 16):
                    x, sums = min(start, side - 16), simd.splat(f32(0), 16)
                    for y in range(edges[row], edges[row + 1]):
                        sums = sums + simd.load(patches[patch, channel], y * side + x, 16)
                    simd.store(band, x, sums)
                for column in range(cells):
                    total = f32(0)
                    for x in range(edges[column], edges[column + 1]):
                        total += band[np.uint64(x)]
                    pixels = (edges[row + 1] - edges[row]) * (edges[column + 1] - edges[column])
                    means[channel, row * cells + column] = np.log(total / f32(pixels) + f32(8))
        red, green, blue = means[0], means[1], means[2]
        # Half of the patch's own cast is taken to be the light's.
        red_cast, green_cast, blue_cast = red.mean() / f32(2), green.mean() / f32(2), blue.mean() / f32(2)
        light = values[patch, HUES]
        for i in range(area):
            r, g, b = red[i] - red_cast, green[i] - green_cast, blue[i] - blue_cast
            values[patch, 0, i] = weight * _saturate(r - g)
            values[patch, 1, i] = weight * _saturate(b - (r + g) / 2)
            values[patch, 2, i] = weight * _saturate((r + g) / 2 - b)
            values[patch, 3, i] = weight * _saturate(g - max(r, b))
            light[i] = (r + g + b) / 3
        middle, scale = light.mean(), 0.3 * weight / (light.std() + 0.05)
        for i in range(area):
            light[i] = (light[i] - middle) * scale
    return values.reshape(len(patches), (HUES + 1) * area)


@inlined
def _saturate(excess: float) -> float:
    excess = 3 * max(excess, 0.0)
    return float(excess / np.sqrt(1 + excess * excess))
