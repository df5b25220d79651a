"""Decoded crops, and the square patches that features are computed on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from signbeam import simd
from signbeam.arrays import Array, Bytes, Floats, inlined, kernel

f32, u32 = np.float32, np.uint32
_USUAL_PIXELS = 64 * 64
_UPRIGHT = np.eye(2, 3)[None]


@dataclass(frozen=True)
class Crops:
    """Images of many sizes in one buffer, each with the box of its sign."""

    pixels: Array  # one 32-bit RGBX word a pixel
    layout: Array  # each image's first pixel, width and height
    boxes: Array  # x_min, y_min, x_max, y_max
    poses: Array | None = None  # (crops, 2, 3) affine maps of each view, in units of its box and about its centre

    @classmethod
    def pack(cls, images: Sequence[Bytes], boxes: Sequence[Sequence[float]] | Array) -> Crops:
        packer = Packer(len(images))
        for image, box in zip(images, boxes, strict=True):
            packer.add(image, box)
        return packer.crops()

    def __len__(self) -> int:
        return len(self.layout)

    def __getitem__(self, chosen: Array | slice) -> Crops:
        poses = None if self.poses is None else self.poses[chosen]
        return Crops(self.pixels, self.layout[chosen], self.boxes[chosen], poses)

    def moved(self, poses: Array) -> Crops:
        """Each view changed by a further pose, in its own units. One pose serves all."""
        own = _UPRIGHT if self.poses is None else self.poses
        return replace(self, poses=np.broadcast_to(own @ square(poses), (len(self), 2, 3)).copy())

    def image(self, index: int) -> Bytes:
        start, width, height = self.layout[index]
        return self.pixels[start : start + width * height].view(np.uint8).reshape(height, width, 4)

    def patches(self, side: int, margin: float = 0.0) -> Floats:
        """Bilinear RGB patches of shape (crops, 3, side, side), from 0 to 255.

        A patch shows the box widened on every side by `margin` of its size.
        """
        patches, poses = np.empty((len(self), 3, side * side), f32), _UPRIGHT if self.poses is None else self.poses
        layout, boxes, poses = map(np.ascontiguousarray, (self.layout, self.boxes, poses))
        columns, rows = _places(side)
        _warp(self.pixels, layout, boxes, poses, (1 + 2 * margin) / side, columns, rows, patches)
        return patches.reshape(len(self), 3, side, side)


def square(poses: Array) -> Array:
    """Poses as 3 x 3 matrices, which multiply and invert."""
    matrices = np.zeros((len(poses), 3, 3))
    matrices[:, :2], matrices[:, 2, 2] = poses, 1
    return matrices


class Packer:
    """Gathers images into one buffer. One that is decoded straight into `room` costs no allocation and no copy."""

    def __init__(self, count: int) -> None:
        self._bytes, self._used = np.empty(4 * _USUAL_PIXELS * count + 4, np.uint8), 0
        self._layout: list[tuple[int, int, int]] = []
        self._boxes: list[Sequence[float]] = []

    def room(self, width: int, height: int) -> Bytes:
        # The spare pixel lets the warp read a right-hand neighbour anywhere.
        start, stop = 4 * self._used, 4 * (self._used + width * height)
        if stop + 4 > len(self._bytes):
            self._bytes, old = np.empty(2 * stop + 4, np.uint8), self._bytes
            self._bytes[:start] = old[:start]
        return self._bytes[start:stop].reshape(height, width, 4)

    def keep(self, width: int, height: int, box: Sequence[float]) -> None:
        """Take what has been put into the `room`."""
        self._layout.append((self._used, width, height))
        self._boxes.append(box)
        self._used += width * height

    def add(self, image: Bytes, box: Sequence[float]) -> None:
        height, width, _ = image.shape
        self.room(width, height)[:] = image
        self.keep(width, height, box)

    def crops(self) -> Crops:
        layout, boxes = np.array(self._layout, np.int64), np.array(self._boxes, np.float64)
        return Crops(self._bytes[: 4 * self._used + 4].view(u32), layout.reshape(-1, 3), boxes.reshape(-1, 4))


@cache
def _places(side: int) -> Floats:
    """The column and the row of each pixel of a patch."""
    return np.indices((side, side), f32)[::-1].reshape(2, -1).copy()


@inlined
def _line(low: float, high: float, pose: Array, scale: float, middle: float) -> tuple[Any, Any, Any]:
    """One coordinate in the image, as factors of a patch's column and row, and an offset."""
    by_column, by_row = (high - low) * pose[0] * scale, (high - low) * pose[1] * scale
    offset = (high - low) * pose[2] + ((low + high - 1) / 2 - (by_column + by_row) * middle)
    return f32(by_column), f32(by_row), f32(offset)


@inlined
def _channels(pairs: Array, first: int) -> tuple[Floats, ...]:
    """The red, green and blue of the left pixels of 16 pairs, and then of the right ones."""
    both = simd.load(pairs, 2 * first, 32)
    left, right = simd.thinned(both, 2), simd.thinned(simd.shifted(both, -1), 2)
    of_left = simd.byte_of(left, 0), simd.byte_of(left, 1), simd.byte_of(left, 2)
    return (*of_left, simd.byte_of(right, 0), simd.byte_of(right, 1), simd.byte_of(right, 2))


@kernel
def _warp(
    pixels: Array, layout: Array, boxes: Array, poses: Array, scale: float, columns: Floats, rows: Floats, out: Floats
) -> None:
    """Three passes, so that all but the look-up vectorise. Outside the image, its edge repeats."""
    area, middle = len(columns), rows[-1] / 2
    right, down = np.empty(area, f32), np.empty(area, f32)
    upper, lower = np.empty(area, u32), np.empty(area, u32)
    above, below = np.empty(2 * area, u32), np.empty(2 * area, u32)
    for crop in range(len(layout)):
        image, width, height = pixels[layout[crop, 0] :], np.int32(layout[crop, 1]), np.int32(layout[crop, 2])
        pose = poses[min(crop, len(poses) - 1)]
        xx, xy, x0 = _line(boxes[crop, 0], boxes[crop, 2], pose[0], scale, middle)
        yx, yy, y0 = _line(boxes[crop, 1], boxes[crop, 3], pose[1], scale, middle)
        for i in range(area):
            x = min(max(xx * columns[i] + xy * rows[i] + x0, f32(0)), f32(width - 1))
            y = min(max(yx * columns[i] + yy * rows[i] + y0, f32(0)), f32(height - 1))
            column, row = np.int32(x), np.int32(y)
            right[i], down[i] = x - f32(column), y - f32(row)
            upper[i] = row * width + column
            lower[i] = min(np.int32(row + 1), np.int32(height - 1)) * width + column
        for i in range(area):
            simd.store(above, 2 * i, simd.load(image, upper[i], 2))
            simd.store(below, 2 * i, simd.load(image, lower[i], 2))
        for start in range(0, area, 16):
            i = min(start, area - 16)
            tops, bottoms = _channels(above, i), _channels(below, i)
            across, along = simd.load(right, i, 16), simd.load(down, i, 16)
            for channel in range(3):
                top = tops[channel] + (tops[channel + 3] - tops[channel]) * across
                bottom = bottoms[channel] + (bottoms[channel + 3] - bottoms[channel]) * across
                simd.store(out, (3 * crop + channel) * area + i, top + (bottom - top) * along)
