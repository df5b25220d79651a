"""Compare every descriptor of a patch with every word of a codebook, in integers.

    matcher = Matcher(words)
    nearest = matcher.nearest_words(descriptors)   # for histograms
    distances = matcher.best_matches(descriptors)  # for best-match pooling

Descriptors and words are at most about unit length. Both are scaled by 127 and rounded to bytes, so that minus half
their squared distance, `d.w - |w|^2 / 2 - |d|^2 / 2`, fits 16 bits. Sums may wrap on the way and still end right. A
processor multiplies four times as many such bytes as floats in one instruction, and the result is exact.
"""

import numpy as np

from signbeam import simd
from signbeam.arrays import Array, Floats, inlined, kernel, on_cache_lines

SCALE = 127
# Two products of a byte and a word's value must not saturate 16 bits.
_WORD_LIMIT = 64
_PANEL = 64
i16 = np.int16


class Matcher:
    """`near` marks, for each word, the points that it must be compared with. It also meets its neighbours' points."""

    def __init__(self, words: Floats, near: Array | None = None) -> None:
        self.count, dimension = words.shape
        # Copies of the last word fill the last panel. They tie with it, and the first of a tie wins.
        padded = np.pad(words, ((0, -self.count % _PANEL), (0, 0)), "edge")
        values = np.clip(np.rint(padded * SCALE), -_WORD_LIMIT, _WORD_LIMIT).astype(np.int64)
        # Descriptors are stored plus 128, as unsigned bytes.
        self._starts = (-128 * values.sum(axis=1) - (values**2).sum(axis=1) // 2).astype(i16)
        pairs = values.astype(np.int8).view(i16).reshape(-1, _PANEL, dimension // 2)
        self._panels = on_cache_lines(pairs.transpose(0, 2, 1))
        self._near = None if near is None else np.logical_or.reduceat(near, np.arange(0, self.count, _PANEL))

    def nearest_words(self, descriptors: Floats) -> Array:
        """For (patches, points, dimension) descriptors, the index of each one's nearest word."""
        nearest = np.empty(descriptors.shape[:2], np.int32)
        _nearest_words(descriptors, self._panels, self._starts, nearest)
        return nearest

    def best_matches(self, descriptors: Floats) -> Array:
        """For each patch and word, half the squared distance to the closest descriptor, in units of 1 / SCALE^2."""
        distances = np.empty((len(descriptors), len(self._starts)), i16)
        near = np.ones((len(self._panels), descriptors.shape[1]), bool) if self._near is None else self._near
        _best_matches(descriptors, self._panels, self._starts, near, distances)
        return distances[:, : self.count]


@kernel
def _quantise(descriptors: Floats, pairs: Array, halves: Array) -> None:
    """Each pair of bytes twice in a 32-bit word, which broadcasts for free. Spare rows repeat the last descriptor."""
    for point in range(len(pairs)):
        source, squares = descriptors[min(point, len(descriptors) - 1)], np.int32(0)
        for i in range(pairs.shape[1]):
            low = np.int32(
                min(max(source[2 * i] * np.float32(SCALE) + np.float32(128.5), np.float32(1)), np.float32(255))
            )
            high = np.int32(
                min(max(source[2 * i + 1] * np.float32(SCALE) + np.float32(128.5), np.float32(1)), np.float32(255))
            )
            pairs[point, i] = (low + (high << 8)) * 0x10001
            squares = np.int32(squares + (low - 128) * (low - 128) + (high - 128) * (high - 128))
        halves[point] = squares // 2


@inlined
def _tile(pairs: Array, points: tuple[int, int, int], panels: Array, panel: int, starts: Array) -> tuple[Array, ...]:
    """`d.w - |w|^2 / 2` of three descriptors with a panel of 64 words. One that the caller ignores is not computed."""
    depth = pairs.shape[1]
    first = second = third = simd.load(starts, 64 * panel, 64)
    for i in range(depth):
        words = simd.load(panels, 64 * (panel * depth + i), 64)
        first = first + simd.pair_products(simd.repeat(pairs, points[0] * depth + i, 32), words)
        second = second + simd.pair_products(simd.repeat(pairs, points[1] * depth + i, 32), words)
        third = third + simd.pair_products(simd.repeat(pairs, points[2] * depth + i, 32), words)
    return first, second, third


@kernel
def _best_matches(descriptors: Floats, panels: Array, starts: Array, near: Array, distances: Array) -> None:
    count, points = descriptors.shape[:2]
    pairs, halves = np.empty((count * points, panels.shape[1]), np.uint32), np.empty(count * points, i16)
    _quantise(descriptors.reshape(count * points, descriptors.shape[2]), pairs, halves)
    for panel in range(len(panels)):
        wanted = np.flatnonzero(near[panel])
        last = len(wanted) - 1
        for patch in range(count):
            least, start = simd.splat(i16(32767), 64), patch * points
            for i in range(0, len(wanted), 3 if simd.ROOMY else 2):
                a, b, c = start + wanted[i], start + wanted[min(i + 1, last)], start + wanted[min(i + 2, last)]
                first, second, third = _tile(pairs, (a, b, c), panels, panel, starts)
                least = min(least, min(simd.repeat(halves, a, 64) - first, simd.repeat(halves, b, 64) - second))
                if simd.ROOMY:
                    least = min(least, simd.repeat(halves, c, 64) - third)
            simd.store(distances, patch * len(starts) + 64 * panel, least)


@kernel
def _nearest_words(descriptors: Floats, panels: Array, starts: Array, nearest: Array) -> None:
    points = (descriptors.shape[1] + 1) // 2 * 2
    pairs, halves = np.empty((points, panels.shape[1]), np.uint32), np.empty(points, i16)
    peaks, scores = np.empty((points, len(panels)), i16), np.empty((points, len(starts)), i16)
    for patch in range(len(descriptors)):
        _quantise(descriptors[patch], pairs, halves)
        for panel in range(len(panels)):
            for point in range(0, points, 2):
                first, second, _ = _tile(pairs, (point, point + 1, point), panels, panel, starts)
                simd.store(scores, point * len(starts) + 64 * panel, first)
                simd.store(scores, (point + 1) * len(starts) + 64 * panel, second)
                peaks[point, panel], peaks[point + 1, panel] = simd.largest(first), simd.largest(second)
        for point in range(descriptors.shape[1]):
            best = np.argmax(peaks[point])
            word = 64 * best
            while scores[point, word] != peaks[point, best]:
                word += 1
            nearest[patch, point] = word
