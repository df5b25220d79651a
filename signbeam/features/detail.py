"""How much detail the middle of a patch shows at four scales, and how light it is.

This says little of a sign's type, and much of how closely a crop of a known type can be expected to match it.
"""

from typing import Literal

import numpy as np

from signbeam.arrays import Arrays, Floats, kernel
from signbeam.features.base import Describer, Feature

f32 = np.float32
_SCALES = 4
DETAILS = _SCALES + 1
_WEIGHT = 0.1  # against the other features


class Detail(Feature):
    kind: Literal["detail"] = "detail"

    def describer(self, codebook: Arrays) -> Describer:
        middle = (2 * self.side // 3) // 2**_SCALES * 2**_SCALES
        return lambda patches: _details(patches, middle)


@kernel
def _details(patches: Floats, middle: int) -> Floats:
    """The logarithms of the variance that each halving of the picture takes away, and of its mean."""
    values, start = np.empty((len(patches), DETAILS), f32), (patches.shape[2] - middle) // 2
    light = np.empty((middle, middle), f32)
    for patch in range(len(patches)):
        for y in range(middle):
            red, green = patches[patch, 0, start + y, start:], patches[patch, 1, start + y, start:]
            blue = patches[patch, 2, start + y, start:]
            for x in range(middle):
                # The root evens out the noise of dark and light parts.
                light[y, x] = np.sqrt((red[x] + green[x] + blue[x]) * f32(1 / 3) + f32(4))
        side = middle
        for scale in range(_SCALES):
            side, lost = side // 2, f32(0)
            for y in range(side):
                upper, lower = light[2 * y], light[2 * y + 1]
                for x in range(side):
                    a, b, c, d = upper[2 * x], upper[2 * x + 1], lower[2 * x], lower[2 * x + 1]
                    light[y, x] = mean = (a + b + c + d) * f32(0.25)
                    lost += ((a - mean) ** 2 + (b - mean) ** 2) + ((c - mean) ** 2 + (d - mean) ** 2)
            values[patch, scale] = _WEIGHT * np.log(lost / f32(4 * side * side) + f32(1e-4))
        values[patch, _SCALES] = _WEIGHT * np.log(light[:side, :side].mean())
    return values
