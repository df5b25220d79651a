"""Arrow columns as NumPy arrays, and choices within groups of rows."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from signbeam.arrays import Array


def values(column: Any) -> Array:
    """A null number becomes NaN."""
    return np.asarray(column.to_numpy(zero_copy_only=False))


def is_one_of(column: Any, *choices: str) -> Array:
    return values(pc.is_in(column, pa.array(choices, pa.string())))


def present(column: Any) -> Array:
    return values(pc.is_valid(column))


def codes(column: Any, names: pa.Array | None = None) -> Array:
    """Each value's place among `names`, or among the column's distinct values. Null is -1."""
    names = pc.unique(column).drop_null() if names is None else names
    return values(pc.fill_null(pc.index_in(column, names), -1)).astype(np.int64)


def hashes(column: Any, seed: int = 0) -> Array:
    """A hash of each string that is the same in every process."""
    texts = values(column.cast(pa.binary()))
    return np.fromiter((xxhash.xxh3_64_intdigest(text, seed) for text in texts), np.uint64, len(texts))


def replace(table: pa.Table, **columns: Any) -> pa.Table:
    """The table with new contents in some columns. A single value fills its column."""
    for name, column in columns.items():
        field = table.field(name)
        if column is None or isinstance(column, str | int | float | list):
            column = pa.array([column], field.type).take(np.zeros(len(table), np.int32))
        elif isinstance(column, np.ndarray):
            column = pa.array(column, field.type, from_pandas=True)
        table = table.set_column(table.schema.get_field_index(name), field, column.cast(field.type))
    return table


def take(column: Any, rows: Array) -> Any:
    """Rows of a column or table, with null for -1."""
    return column.take(pa.array(rows, mask=rows < 0))


def renumber(keys: Array) -> Array:
    """Keys as 0, 1, 2... in their order."""
    return np.unique(keys, return_inverse=True)[1]


def best_in_group(group: Array, merit: Array, count: int) -> Array:
    """For each group, its first row of the highest merit. -1 where no merit is above minus infinity."""
    top = np.full(count, -np.inf)
    np.fmax.at(top, group, merit)
    rows = np.flatnonzero((merit == top[group]) & (merit > -np.inf))
    best = np.full(count, len(group))
    np.minimum.at(best, group[rows], rows)
    return np.where(best < len(group), best, -1)


def rank_in_run(keys: Array) -> Array:
    """0, 1, 2... along each run of equal keys."""
    rows = np.arange(len(keys))
    ranks: Array = rows - np.maximum.accumulate(np.where(np.diff(keys, prepend=-1) != 0, rows, 0))
    return ranks


def rank_within(groups: Array) -> Array:
    """How many earlier rows each row's group has."""
    order, ranks = np.argsort(groups, kind="stable"), np.empty(len(groups), np.int64)
    ranks[order] = rank_in_run(groups[order])
    return ranks


def mean_in_group(group: Array, numbers: Array, count: int) -> Array:
    """The mean of each group's real or complex numbers, leaving out NaN. NaN where there are none."""
    known = ~np.isnan(numbers)
    sums = np.zeros(count, numbers.dtype)
    np.add.at(sums, group[known], numbers[known])
    with np.errstate(invalid="ignore", divide="ignore"):
        return sums / np.bincount(group[known], minlength=count)


def latest_in_group(column: Any, moments: Array, group: Array, count: int) -> Any:
    """Each group's most recent value that is not null."""
    return take(column, best_in_group(group, np.where(present(column), moments, -np.inf), count))


def any_in_group(group: Array, truths: Array, count: int) -> Array:
    return np.bincount(group[truths], minlength=count) > 0


def lists_by_group(items: Any, group: Array, count: int) -> pa.ListArray:
    """A list for each group, of items that are already in the order of their groups."""
    offsets = np.concatenate([[0], np.cumsum(np.bincount(group, minlength=count))])
    return pa.ListArray.from_arrays(offsets, items.combine_chunks() if isinstance(items, pa.ChunkedArray) else items)


def same(one: Any, other: Any) -> Array:
    """Where two columns are equal and not null."""
    return values(pc.fill_null(pc.equal(one, other), False))


def build(schema: pa.Schema, count: int, **columns: Any) -> pa.Table:
    """A table whose other columns are null."""
    return replace(pa.table([pa.nulls(count, field.type) for field in schema], schema=schema), **columns)


def replace_where(table: pa.Table, rows: Array, **columns: Any) -> pa.Table:
    """As `replace`, in the rows of a mask alone."""
    other = replace(table, **columns)
    return replace(table, **{name: pc.if_else(rows, other[name], table[name]) for name in columns})
