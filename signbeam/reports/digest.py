"""What a run's report needs from each part, gathered as the part is written. Its size does not depend on the rows.

Counts travel in the part's receipt. Its least confident rows go to a file, still encoded, and the report opens only
the few files that it takes pictures from.
"""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from signbeam import records, storage
from signbeam.arrays import Array
from signbeam.outputs import Output
from signbeam.records import BOX, REJECTED, STATUSES
from signbeam.reports import sizes

Digest = dict[str, Any]

CONFIDENCE_EDGES = (0.5, 0.8, 0.9, 0.95, 0.99, 0.999)
PICTURED = tuple(status for status in STATUSES if status != REJECTED)
PICTURES_SHOWN = 16

_PARTS_OPENED = 8
_BATCHES_KEPT = 3
_BYTES_KEPT = 100_000  # for each status, so that a part of whole scenes keeps one
_SHOWN = ("image", "image_uri", *BOX, "detection_id", "predicted_label", "confidence", "status", "source_file")


class Digester:
    def __init__(self) -> None:
        self._confidences, self._sizes = _no_counts(len(CONFIDENCE_EDGES) + 1), _no_counts(len(sizes.EDGES))
        self._kept: list[pa.Table] = []

    def observe(self, results: pa.Table) -> None:
        statuses, confidence = _statuses(results), results["confidence"].to_numpy()
        bands = np.searchsorted(np.array(CONFIDENCE_EDGES, np.float32), confidence, "right")
        _add_rows(self._confidences, bands, statuses, np.isfinite(confidence))
        if set(BOX) <= set(results.column_names):
            boxes = np.nan_to_num(records.boxes(results), nan=np.nan, posinf=np.nan, neginf=np.nan)
            size = (boxes[:, 2:] - boxes[:, :2]).min(axis=1)
            _add_rows(self._sizes, sizes.size_bands(size), statuses, size > 0)
        self._kept.append(_least(results.select([name for name in results.column_names if name in _SHOWN]), statuses))
        if len(self._kept) > _BATCHES_KEPT:
            self._kept = [self._gathered()]

    def finish(self, output: Output, part: str) -> Digest:
        """Plain JSON values."""
        least: dict[str, list[Any]] = {}
        if any(map(len, self._kept)):
            kept = self._gathered()
            with storage.writing(_place(output, part)) as file, pa.ipc.new_stream(file, kept.schema) as writer:
                writer.write_table(kept)
            for status, confidence in zip(kept["status"].to_pylist(), kept["confidence"].to_pylist(), strict=True):
                least.setdefault(status, [[confidence, part]])
        counts = {"confidences": self._confidences.ravel().tolist(), "sizes": self._sizes.ravel().tolist()}
        return {**counts, "least": least}

    def _gathered(self) -> pa.Table:
        rows = pa.concat_tables(self._kept)
        return rows if len(self._kept) == 1 else _least(rows, _statuses(rows))


def merge_digests(digests: Iterable[Digest]) -> Digest:
    """The same in any order, and about the size of one of them."""
    confidences, by_size = (_no_counts(bands).ravel() for bands in (len(CONFIDENCE_EDGES) + 1, len(sizes.EDGES)))
    least: dict[str, list[Any]] = defaultdict(list)
    for digest in filter(None, digests):
        confidences += digest["confidences"]
        by_size += digest["sizes"]
        for status, parts in digest["least"].items():
            least[status] = sorted([*least[status], *parts])[:_PARTS_OPENED]
    return {
        "confidences": confidences.tolist(),
        "sizes": by_size.tolist(),
        "least": dict(least),
    }


def least_confident(output: Output, digest: Digest, status: str) -> pa.Table | None:
    tables = []
    for _, part in digest["least"].get(status, []):
        # Pictures are not worth failing a run for.
        with suppress(OSError, pa.ArrowInvalid):
            tables.append(pa.ipc.open_stream(storage.read_bytes(_place(output, part))).read_all())
    if not tables:
        return None
    rows = pa.concat_tables(tables)
    return rows.filter(pc.equal(rows["status"], status)).sort_by("confidence")[:PICTURES_SHOWN]


def _least(rows: pa.Table, statuses: Array) -> pa.Table:
    """The least confident rows of each pictured status, the least first."""
    order = np.argsort(rows["confidence"].to_numpy(), kind="stable")
    has_images = "image" in rows.column_names
    lengths = np.nan_to_num(pc.binary_length(rows["image"]).to_numpy()) if has_images else np.zeros(len(rows))
    chosen = []
    for status in PICTURED:
        some = order[statuses[order] == STATUSES.index(status)][:PICTURES_SHOWN]
        chosen.append(some[np.cumsum(lengths[some]) - lengths[some] < _BYTES_KEPT])
    return rows.take(np.concatenate(chosen))


def _statuses(rows: pa.Table) -> Array:
    statuses: Array = pc.index_in(rows["status"], pa.array(STATUSES)).to_numpy()
    return statuses


def _no_counts(bands: int) -> Array:
    return np.zeros((bands, len(STATUSES)), np.int64)


def _add_rows(counts: Array, bands: Array, statuses: Array, known: Array) -> None:
    counts += np.bincount((bands * len(STATUSES) + statuses)[known], minlength=counts.size).reshape(counts.shape)


def _place(output: Output, part: str) -> str:
    return output.scratch(f"pictures/{part}")
