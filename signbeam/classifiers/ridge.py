"""Ridge regression onto the types, solved from sums that add up.

Because sums add, a model without one fold, or without some types, costs one more Cholesky factorisation and no more
passes over the rows. The outputs are whitened by their scatter within types, as in linear discriminant analysis.
"""

from collections.abc import Iterable

import numpy as np

from signbeam.arrays import Array, Arrays, Floats, kernel
from signbeam.classifiers.cholesky import solve_positive

# Whitening adds this share of the mean scatter to every direction.
_SHRINKAGE = 0.2
_BAND = 384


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


def scatter_within(sums: Arrays, columns: Array) -> Floats:
    """The covariance of these columns about their types' means."""
    present, starts = sums["counts"] > 0, _row_starts(sums["totals"].shape[1])
    totals = (sums["totals"][present][:, columns] / np.sqrt(sums["counts"][present, None])).astype(np.float32)
    scatter: Floats = -totals.T @ totals
    # A row at a time, since an index of the whole would take twice the memory of the result.
    for i, row in enumerate(columns):
        scatter[i, : i + 1] = scatter[: i + 1, i] = scatter[i, : i + 1] + sums["gram"][starts[row] + columns[: i + 1]]
    scatter /= np.float32(sums["counts"].sum())
    return scatter


def solve_ridge(sums: Arrays, centre: Floats, ridge: float, hidden: Array) -> Arrays:
    """A scorer that gives no weight to the `hidden` columns. Types without rows get no direction."""
    counts, seen = sums["counts"], np.flatnonzero(~hidden)
    rows, mean = counts.sum(), sums["totals"].sum(axis=0) / counts.sum()
    # Subtracted sums leave rounding errors for a type that has lost all its rows.
    gaps = (sums["totals"] - counts[:, None] * mean) * ~hidden * (counts[:, None] > 0)
    starts = _row_starts(len(centre))
    variances = sums["gram"][starts[seen] + seen] / rows - mean[seen] ** 2
    penalty = ridge * rows * max(float(variances.mean()), 1e-4)
    # Not in the kernel, since NumPy asks for huge pages and Numba does not.
    lower = np.zeros((len(seen), len(seen)), np.float32)
    _unpack(sums["gram"], starts, seen.astype(np.uint32), mean.astype(np.float32), np.float32(rows), lower)
    lower[np.diag_indices(len(seen))] += np.float32(penalty)
    weights = np.zeros(gaps.T.shape)
    weights[seen] = solve_positive(lower, gaps.T[seen])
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
def _unpack(gram: Floats, starts: Array, seen: Array, mean: Floats, rows: np.float32, lower: Floats) -> None:
    """The lower half of the `seen` part of `gram`, taken about the mean."""
    for i, row in enumerate(seen):
        products, scale = gram[starts[row] :], rows * mean[row]
        for j, column in enumerate(seen[: i + 1]):
            lower[i, j] = products[column] - scale * mean[column]
