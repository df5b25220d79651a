"""Image gradients in polar form, the first step of HOG and SIFT."""

import numpy as np

from signbeam import simd
from signbeam.arrays import Floats, inlined, kernel

f32 = np.float32
# atan over a full turn, as odd powers from the highest down. It is good to 1e-5 radians from 0 to 1.
_SERIES = (np.array([0.0208351, -0.0851330, 0.1801410, -0.3302995, 0.9998660]) / (2 * np.pi)).astype(f32)
_STEPS = np.array([1, *[0.5] * 15, 1], f32)


@inlined
def _turns(across: Floats, down: Floats) -> Floats:
    """atan2 of vectors as a share of a full turn, 0 to 1, because libm does not vectorise."""
    zero = series = simd.splat(f32(0), 16)
    wide, tall = max(across, zero - across), max(down, zero - down)
    ratio = min(wide, tall) / max(max(wide, tall), simd.splat(f32(1e-20), 16))
    for i in range(5):
        series = simd.multiply_add(series, ratio * ratio, simd.repeat(_SERIES, i, 16))
    turns = ratio * series
    turns = simd.where_less(wide, tall, simd.splat(f32(0.25), 16) - turns, turns)
    turns = simd.where_less(across, zero, simd.splat(f32(0.5), 16) - turns, turns)
    whole: Floats = simd.where_less(down, zero, simd.splat(f32(1), 16) - turns, turns)
    return whole


@inlined
def _differences(planes: Floats, row: int, x: int, y: int, side: int) -> tuple[Floats, Floats]:
    """Of 16 pixels from `x`, in the row that starts at `row`. They are central, and one-sided at the border."""
    at, half = row + x, simd.splat(f32(0.5), 16)
    above, below = at - side * (y > 0), at + side * (y < side - 1)
    down = (simd.load(planes, below, 16) - simd.load(planes, above, 16)) * (half if 0 < y < side - 1 else half + half)
    if 0 < x < side - 16:
        return (simd.load(planes, at + 1, 16) - simd.load(planes, at - 1, 16)) * half, down
    here = simd.load(planes, at, 16)
    if x == 0:
        return (simd.load(planes, at + 1, 16) - simd.shifted(here, 1)) * simd.load(_STEPS, 0, 16), down
    return (simd.shifted(here, -1) - simd.load(planes, at - 1, 16)) * simd.load(_STEPS, 1, 16), down


@kernel
def polar_gradients(planes: Floats, polar: Floats) -> None:
    """Fill `polar[0]` with each pixel's gradient length and `polar[1]` with its direction in turns.

    `planes` is (channels, side, side) with a side over 16, and each pixel takes its steepest channel.
    """
    side = planes.shape[2]
    for y in range(side):
        for start in range(0, side, 16):
            x = min(start, side - 16)
            across, down = _differences(planes, y * side, x, y, side)
            square = across * across + down * down
            for channel in range(1, len(planes)):
                rival_across, rival_down = _differences(planes, (channel * side + y) * side, x, y, side)
                rival = rival_across * rival_across + rival_down * rival_down
                across = simd.where_less(square, rival, rival_across, across)
                down, square = simd.where_less(square, rival, rival_down, down), max(square, rival)
            simd.store(polar, y * side + x, simd.sqrt(square))
            simd.store(polar, (side + y) * side + x, _turns(across, down))
