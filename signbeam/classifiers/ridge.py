"""Ridge regression onto the types, solved from sums that add up, and scored by angle in its whitened outputs.

Because sums add, a model without one fold, or without some types, costs one more Cholesky factorisation and no more
passes over the rows. The outputs are whitened by their scatter within types, as in linear discriminant analysis.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from signbeam import simd
from signbeam.arrays import Array, Arrays, Floats, kernel
from signbeam.columns import mean_in_group
from signbeam.features.detail import DETAILS
from signbeam.products import Affine

# Whitening adds this share of the mean scatter to every direction.
_SHRINKAGE = 0.2
_BAND = 384
# A cosine's gap is measured from here, so that it always has a logarithm.
_PAST_ONE = 1.001
# A dim or blurred sign of a known type matches all words less well. An unknown type is sharp, but points elsewhere.
EVIDENCE = (
    "best cosine",
    "second cosine",
    "share of the way to the type's centre",
    "log of the best cosine's gap to 1",
    "log of the length, over the centre's",
    "log of the centre's length, over the usual",
    "log of the distance from the type's mean row",
    "mean gap from that row",
    "mean gap on the type's own words",
    "cosine with false detections",
    "share of the way to their centre",
    "lead of that cosine over the best type's",
    "lead of that share over the best type's",
)
# What is known besides, which says what evidence to expect of a crop that is of the type.
CONTEXT = ("the type's usual log of the cosine's gap to 1", *(f"detail {index + 1}" for index in range(DETAILS)))


def sum_up(batches: Iterable[tuple[Floats, Array]], centre: Floats, type_count: int) -> Arrays:
    """The sums of rows and their types. Rows are taken about a rough `centre`, to spare the floats' precision."""
    width, starts = len(centre), _row_starts(len(centre))
    gram, totals, counts = np.zeros(starts[-1], np.float32), np.zeros((type_count, width)), np.zeros(type_count)
    for rows, types in batches:
        rows = rows - centre
        for first in range(0, width, _BAND):
            stop = min(first + _BAND, width)
            gram[starts[first] : starts[stop]] += (rows[:, first:stop].T @ rows[:, :stop]).ravel()
        for index in np.unique(types):
            totals[index] += rows[types == index].sum(axis=0)
        counts += np.bincount(types, minlength=type_count)
    return {"gram": gram, "totals": totals, "counts": counts}


def _row_starts(width: int) -> Array:
    """The Gram matrix is symmetric, so each band of its rows is kept only as far as the band's end on the diagonal."""
    return np.append(0, np.cumsum(np.minimum((np.arange(width) // _BAND + 1) * _BAND, width)))


def solve_ridge(sums: Arrays, centre: Floats, ridge: float, hidden: Array) -> Arrays:
    """A scorer that gives no weight to the `hidden` columns. Types without rows get no direction."""
    from scipy.linalg import cho_solve

    counts, seen = sums["counts"], np.flatnonzero(~hidden)
    rows, mean = counts.sum(), sums["totals"].sum(axis=0) / counts.sum()
    # Subtracted sums leave rounding errors for a type that has lost all its rows.
    gaps = (sums["totals"] - counts[:, None] * mean) * ~hidden * (counts[:, None] > 0)
    starts = _row_starts(len(centre))
    variances = sums["gram"][starts[seen] + seen] / rows - mean[seen] ** 2
    penalty = ridge * rows * max(float(variances.mean()), 1e-4)
    factor = _factorise(sums["gram"], starts, seen, mean.astype(np.float32), np.float32(rows), np.float32(penalty))
    weights = np.zeros(gaps.T.shape)
    weights[seen] = cho_solve((factor.T, False), gaps.T[seen].astype(np.float32), check_finite=False)
    means = gaps / np.maximum(counts, 1)[:, None]
    centres = means @ weights
    scatter = gaps @ weights - penalty * weights.T @ weights - centres.T * counts @ centres
    variances, axes = np.linalg.eigh((scatter + scatter.T) / (2 * rows))
    variances = np.maximum(variances, 0)
    whiten = axes / np.sqrt(variances + _SHRINKAGE * variances.mean() + 1e-12)
    arrays = {
        "weights": weights @ whiten,
        "bias": -(mean + centre) @ weights @ whiten,
        "centres": centres @ whiten,
        "means": means + mean + centre,
        "seen": ~hidden,
    }
    return {name: array.astype(np.float32) for name, array in arrays.items()}


@kernel
def _factorise(gram: Floats, starts: Array, seen: Array, mean: Floats, rows: np.float32, penalty: np.float32) -> Array:
    """The Cholesky factor of the `seen` part of `gram`, taken about the mean. SciPy's own call would hold the GIL."""
    lower = np.zeros((len(seen), len(seen)), np.float32)
    for i, row in enumerate(seen):
        for j, column in enumerate(seen[: i + 1]):
            lower[i, j] = gram[starts[row] + column] - rows * mean[row] * mean[column]
        lower[i, i] += penalty
    return np.linalg.cholesky(lower)


@dataclass(frozen=True)
class Scorer:
    arrays: Arrays
    false: int | None  # the index of `false_detection`, which is weighed apart from the sign types

    @cached_property
    def _whitened(self) -> Affine:
        return Affine(self.arrays["weights"], self.arrays["bias"])

    @cached_property
    def _lengths(self) -> Floats:
        lengths: Floats = np.linalg.norm(self.arrays["centres"], axis=1)
        return lengths

    @cached_property
    def _usual_length(self) -> np.float32:
        return np.float32(self._lengths.sum() / max(np.count_nonzero(self._lengths), 1))

    @cached_property
    def _along(self) -> Affine:
        directions: Array = self.arrays["centres"].T / np.maximum(self._lengths, 1e-12)
        # A type without rows points nowhere, and never wins.
        return Affine(directions, np.where(self._lengths > 0, 0, -1e6).astype(np.float32))

    @cached_property
    def _parts(self) -> Array:
        """The first and the last column, plus one, of each type's own words."""
        owned = self.arrays["owners"] == np.arange(len(self._lengths))[:, None]
        if not self.arrays["means"].shape == owned.shape == (len(owned), len(self.arrays["weights"])):
            raise ValueError("the means do not fit the weights")
        if self.arrays["usual_gaps"].shape != self._lengths.shape:
            raise ValueError("the usual gaps do not fit the types")
        return np.column_stack([owned.argmax(axis=1), owned.argmax(axis=1) + owned.sum(axis=1)])

    def __call__(self, rows: Floats) -> tuple[Floats, Floats]:
        """Each row's cosine with each sign type, and the EVIDENCE and then the CONTEXT of its best guess."""
        whitened, tiny = self._whitened(rows), np.float32(1e-6)
        along, length = self._along(whitened), np.sqrt((whitened * whitened).sum(axis=1)) + tiny
        cosines = np.clip(along / length[:, None], -2, 1)
        clutter = np.zeros((2, len(rows)), np.float32)
        if self.false is not None:
            clutter[:] = (
                cosines[:, self.false],
                np.clip(along[:, self.false] / (self._lengths[self.false] + tiny), -2, 2),
            )
            cosines[:, self.false] = -2
        every, best = np.arange(len(rows)), cosines.argmax(axis=1)
        first, others, centre = cosines[every, best], cosines.copy(), self._lengths[best] + tiny
        others[every, best] = -1
        gaps = _gaps(rows, self.arrays["means"], best, self.arrays["seen"].reshape(rows.shape[1]), self._parts)
        ratios = (
            np.float32(_PAST_ONE) - first,
            length / centre,
            centre / (self._usual_length + tiny),
            gaps[2] + np.float32(1e-3),
        )
        reach = np.minimum(first * length / centre, 1)
        leads = np.maximum(clutter - [first, reach], 0) * np.float32(self.false is not None)
        details = np.zeros((DETAILS, len(rows)), np.float32)
        details[: len(self.arrays["details"])] = 10 * rows[:, self.arrays["details"]].T
        context = self.arrays["usual_gaps"][best], *details
        return cosines, np.column_stack(
            [first, others.max(axis=1), reach, *np.log(ratios), *(10 * gaps[:2]), *clutter, *leads, *context]
        )


def with_usual_gaps(arrays: Arrays, rows: Floats, types: Array) -> Arrays:
    """Adds how far from its centre each type's training rows point. Some types are far more alike than others."""
    whitened, centres = rows @ arrays["weights"] + arrays["bias"], arrays["centres"][types]
    lengths = np.linalg.norm(whitened, axis=1) * np.linalg.norm(centres, axis=1) + 1e-12
    cosines = np.minimum((whitened * centres).sum(axis=1) / lengths, 1)
    gaps, count = np.log(_PAST_ONE - cosines), len(arrays["centres"])
    return arrays | {"usual_gaps": np.nan_to_num(mean_in_group(types, gaps, count)).astype(np.float32)}


@kernel
def _gaps(rows: Floats, means: Floats, types: Array, seen: Floats, parts: Array) -> Floats:
    """How each row differs from its type's mean row: on average, on the type's own words, and as root mean square."""
    gaps, columns = np.empty((3, len(rows)), np.float32), max(seen.sum(), np.float32(1))
    for row in range(len(rows)):
        values, mean = rows[row], means[types[row]]
        sums = squares = simd.splat(np.float32(0), 16)
        for at in range(0, len(values) - 15, 16):
            gap = (simd.load(values, at, 16) - simd.load(mean, at, 16)) * simd.load(seen, at, 16)
            sums, squares = sums + gap, simd.multiply_add(gap, gap, squares)
        own, words = 0.0, 1e-6
        for at in range(parts[types[row], 0], parts[types[row], 1]):
            own, words = own + (values[at] - mean[at]) * seen[at], words + seen[at]
        gaps[0, row], gaps[1, row] = simd.total(sums) / columns, own / words
        gaps[2, row] = np.sqrt(simd.total(squares) / columns)
    return gaps
