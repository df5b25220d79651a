"""How a row differs from its type's mean row, in ways that telling the known types apart never called for.

Ridge regression looks only where known types differ, and a few wrong labels teach it to accept a type's twin. A mean
row has neither fault. Light, blur and pose move all types' rows in a few shared directions, which are set aside.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from signbeam import simd
from signbeam.arrays import Array, Arrays, Floats, kernel
from signbeam.columns import mean_in_group
from signbeam.products import Affine

f32 = np.float32
RESIDUALS = (
    "log of the distance from the type's mean row",
    "mean gap from that row",
    "mean gap on the type's own words",
    "worst region",  # the lowest of such gaps, less the shared directions, in the type's standard deviations
)
_SHARED = 16
_VALUES_FOR_A_DIRECTION = 8  # rows and words; with fewer, the directions would explain everything
# Nine overlapping regions, in units of the patch.
_REGIONS, _REGION_WIDTH = 0.18 * (np.indices((3, 3)).reshape(2, -1).T - 1), 0.11
# A type's spread is drawn towards that of all types, as by this many rows.
_POOLED_ROWS = 10


@dataclass(frozen=True)
class Residuals:
    arrays: Arrays

    def __call__(self, rows: Floats, types: Array) -> Floats:
        """The RESIDUALS of each row as a crop of its type, with a column for each row."""
        means, seen = self.arrays["means"], self.arrays["seen"].reshape(rows.shape[1])
        moves = self._along_shared(rows) - self._shared_means[types]
        distance, gap, own_gap, worst = _measure(rows, types, means, seen, self._parts, moves, *self._regions)
        usual, spread = self.arrays["usual_worst"].reshape(2, len(means))[:, types]
        return np.array([np.log(distance + f32(1e-3)), 10 * gap, 10 * own_gap, (worst - usual) / spread])

    @cached_property
    def _along_shared(self) -> Affine:
        return Affine(self.arrays["shared"], np.zeros(_SHARED, f32))

    @cached_property
    def _shared_means(self) -> Floats:
        return self._along_shared(self.arrays["means"])

    @cached_property
    def _parts(self) -> Array:
        """The first and the last column, plus one, of each type's own words."""
        owned = self.arrays["owners"] == np.arange(len(self.arrays["means"]))[:, None]
        if self.arrays["means"].shape != owned.shape:
            raise ValueError("the means do not fit the words")
        return np.column_stack([owned.argmax(axis=1), owned.argmax(axis=1) + owned.sum(axis=1)])

    @cached_property
    def _regions(self) -> tuple[Floats, Floats]:
        """Each word's weight in each region, and how far each shared direction moves each type's regions."""
        homes, shared = self.arrays["homes"].reshape(len(self.arrays["shared"]), 2), self.arrays["shared"]
        weights = np.exp(-((homes - _REGIONS[:, None]) ** 2).sum(axis=2) / (2 * _REGION_WIDTH**2)) * self.arrays["seen"]
        effects = np.zeros((len(self._parts), len(_REGIONS), _SHARED))
        for effect, (first, stop) in zip(effects, self._parts, strict=True):
            own = weights[:, first:stop]
            effect[:] = own @ shared[first:stop]
            # Unit length, so that a region with few words counts as much as the others.
            length = np.sqrt(np.maximum((own**2).sum(axis=1) - (effect**2).sum(axis=1), 0) + 1e-6)[:, None]
            own /= length
            effect /= length
        return weights.astype(f32), effects.astype(f32)


def with_residuals(arrays: Arrays, rows: Floats, types: Array) -> Arrays:
    """Adds the shared directions, and each type's usual worst region, from a sample of the signs' training rows."""
    from sklearn.utils.extmath import randomized_svd

    words, count = np.flatnonzero(arrays["seen"] * (arrays["owners"] >= 0)), len(arrays["means"])
    shared = np.zeros((rows.shape[1], _SHARED), f32)
    if directions := min(_SHARED, min(len(rows), len(words)) // _VALUES_FOR_A_DIRECTION):
        gaps = rows.take(words, axis=1) - arrays["means"].take(words, axis=1)[types]
        shared[words, :directions] = randomized_svd(gaps, directions, n_iter=2, random_state=0)[2].T
    unscaled = arrays | {"shared": shared, "usual_worst": np.array([[0] * count, [1] * count], f32)}
    worst = Residuals(unscaled)(rows, types)[-1]
    usual = np.nan_to_num(mean_in_group(types, worst, count))
    return unscaled | {"usual_worst": np.array([usual, spread_by_type(worst - usual[types], types, count)], f32)}


def spread_by_type(gaps: Array, types: Array, count: int) -> Array:
    squares, counts = (np.bincount(types, weights, count) for weights in (gaps**2, None))
    pooled = squares.sum() / max(len(gaps), 1) + 1e-6
    spreads: Array = np.sqrt((squares + _POOLED_ROWS * pooled) / (counts + _POOLED_ROWS))
    return spreads


@kernel
def _measure(
    rows: Floats,
    types: Array,
    means: Floats,
    seen: Floats,
    parts: Array,
    moves: Floats,
    weights: Floats,
    effects: Floats,
) -> Floats:
    """The RESIDUALS, before any logarithm or scaling."""
    out, columns = np.empty((4, len(rows)), f32), max(seen.sum(), f32(1))
    for row in range(len(rows)):
        values, mean, (first, stop) = rows[row], means[types[row]], parts[types[row]]
        sums = squares = simd.splat(f32(0), 16)
        for at in range(0, len(values) - 15, 16):
            gap = (simd.load(values, at, 16) - simd.load(mean, at, 16)) * simd.load(seen, at, 16)
            sums, squares = sums + gap, simd.multiply_add(gap, gap, squares)
        own, words, worst = f32(0), f32(1e-6), f32(np.inf)
        for at in range(first, stop):
            own, words = own + (values[at] - mean[at]) * seen[at], words + seen[at]
        for region in range(len(weights)):
            local = f32(0)
            for at in range(first, stop):
                local += weights[region, at] * (values[at] - mean[at])
            for direction in range(_SHARED):
                local -= effects[types[row], region, direction] * moves[row, direction]
            worst = min(worst, local)
        out[0, row], out[1, row] = np.sqrt(simd.total(squares) / columns), simd.total(sums) / columns
        out[2, row], out[3, row] = own / words, worst
    return out
