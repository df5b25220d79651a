"""Folds for cross-validation. The views of a physical sign, and copies of a crop, are always in one fold.

A type's folds depend on its own rows and the number of folds alone. They stay the same under another recipe, seed or
row order, and when other types or false detections are added, so two evaluations compare like with like.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from signbeam import records
from signbeam.arrays import Array
from signbeam.crops import load_crops
from signbeam.errors import SignbeamError
from signbeam.evaluation.job import check_scorable
from signbeam.reading.splits import Split
from signbeam.records import REJECTED
from signbeam.reports.pictures import thumbnails
from signbeam.training.folds import deal_folds, physical_signs

MAX_ROWS = 1_000_000
MAX_FOLDS = 100
NO_FOLD = -1

# Enough of a crop to tell which others look like it: a box of 20 pixels with 2 around it.
_LOOK_SIDE, _LOOK_MARGIN, _LOOK_BOX = 24, 0.1, (2, 2, 22, 22)
_INDEX = pa.schema(
    [*((name, pa.string()) for name in ("label", "sign_id", "content_hash", "status", "reason")), ("image", "binary")]
)


@dataclass(frozen=True)
class SomeRows(Split):
    """The rows of a split that are `wanted`, less those that have one of the labels `without`."""

    wanted: Array
    without: tuple[str, ...] = ()

    @classmethod
    def of(cls, split: Split, wanted: Array, without: tuple[str, ...] = ()) -> SomeRows:
        return cls(**vars(split), wanted=wanted, without=without)

    @property
    def rows(self) -> int:
        return int(self.wanted.sum())

    def read(self) -> Iterator[pa.Table]:
        at = 0
        for table in super().read():
            barred = pc.is_in(records.text(table, "label"), pa.array(self.without, pa.string()))
            wanted = self.wanted[at : (at := at + len(table))] & ~barred.to_numpy(zero_copy_only=False)
            if wanted.any():
                yield table.filter(wanted)


def index_rows(split: Split, min_size: float) -> pa.Table:
    """What `assign_folds` needs of each row."""
    tables = [_INDEX.empty_table()]
    for table in split.read():
        loaded, signs = load_crops(table, min_size), records.text(table, "sign_id")
        unnamed = np.flatnonzero(signs.is_null().to_numpy(zero_copy_only=False)[loaded.usable])
        looks = np.full(len(table), None)
        looks[loaded.usable[unnamed]] = thumbnails(loaded.crops[unnamed], _LOOK_SIDE, _LOOK_MARGIN)
        statuses = [REJECTED if problem else "" for problem in loaded.problems]
        columns = [records.text(table, "label"), signs, loaded.hashes, statuses, loaded.problems, looks.tolist()]
        tables.append(pa.table(columns, schema=_INDEX))
    return pa.concat_tables(tables)


def assign_folds(index: pa.Table, count: int, source: str) -> Array:
    """Each row's fold. Rows that have no label or cannot be used have NO_FOLD."""
    check_scorable(index.filter(index["label"].is_valid()), source)
    usable = np.flatnonzero(pc.and_(index["label"].is_valid(), index["reason"].is_null()))
    usable = usable[pc.sort_indices(index.take(usable), [("label", "ascending"), ("content_hash", "ascending")])]
    rows = index.take(usable)
    labels, types = np.unique(rows["label"].to_numpy(), return_inverse=True)
    # A sign is known by its first row, which depends on content alone. It is dealt with that row's type.
    first_rows, signs = np.unique(_signs(rows), return_index=True, return_inverse=True)[1:]
    if len(first_rows) < count:
        raise SignbeamError(
            f"{source}: {count} folds need at least {count} physical signs, and there are {len(first_rows)}. "
            "Lower --folds, or check that `sign_id` names single signs."
        )
    firsts, dealt = np.sort(first_rows), np.empty(len(rows), np.int64)
    for label, some in zip(
        labels, np.split(firsts, np.searchsorted(types[firsts], range(1, len(labels)))), strict=True
    ):
        # Each type starts at a fold of its own, or rare types would all crowd the first folds.
        start = xxhash.xxh3_64_intdigest(label.encode()) % count
        dealt[some] = (start + deal_folds(some, types[some], count, 0)) % count
    folds = np.full(len(index), NO_FOLD, np.int8)
    folds[usable] = dealt[first_rows][signs]
    return folds


def _signs(rows: pa.Table) -> Array:
    """Signs that share a crop are one, whatever their ids."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    for edge, value in zip(records.BOX, _LOOK_BOX, strict=True):
        rows = rows.append_column(edge, pa.repeat(value, len(rows)))
    signs = physical_signs(rows)
    crops = len(rows) + rows["content_hash"].combine_chunks().dictionary_encode().indices.to_numpy()
    links = coo_array((np.ones(len(rows), bool), (signs, crops)), (2 * len(rows), 2 * len(rows)))
    groups: Array = connected_components(links, directed=False)[1]
    return groups[signs]
