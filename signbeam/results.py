"""From probabilities and doubts to results: Python objects, or columns added to the records."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from signbeam import records
from signbeam.arrays import Array, Floats
from signbeam.records import CANDIDATES, RESULT, STATUSES

CANDIDATE_COUNT = 5


@dataclass(frozen=True)
class Result:
    status: str
    label: str | None  # the best guess, even when unreliable
    confidence: float | None
    candidates: list[tuple[str, float]]
    reason: str | None


@dataclass(frozen=True)
class Verdicts:
    labels: Sequence[str]
    statuses: Array  # indexes into STATUSES
    best: Array  # (rows, candidates) indexes into `labels`
    probabilities: Floats  # of those
    reasons: Array
    rejected: Array

    @classmethod
    def of(cls, labels: Sequence[str], probabilities: Floats, reasons: Array, usable: Array) -> Verdicts:
        rows, left = np.arange(len(probabilities)), probabilities.copy()
        best = np.empty((len(rows), min(CANDIDATE_COUNT, len(labels))), np.int64)
        for place in range(best.shape[1]):
            best[:, place] = left.argmax(axis=1)
            left[rows, best[:, place]] = -1
        rejected = np.ones(len(rows), bool)
        rejected[usable] = False
        false = best[:, 0] == records.false_index(labels)
        statuses = np.where(rejected, 3, np.where(reasons.astype(bool), 1, 2 * false))
        return cls(labels, statuses, best, probabilities[rows[:, None], best], reasons, rejected)

    def as_results(self) -> list[Result]:
        results = []
        for status, best, chances, reason, rejected in zip(
            self.statuses, self.best, self.probabilities.tolist(), self.reasons, self.rejected, strict=True
        ):
            candidates = [] if rejected else [(self.labels[i], chance) for i, chance in zip(best, chances, strict=True)]
            label, confidence = candidates[0] if candidates else (None, None)
            results.append(Result(STATUSES[status], label, confidence, candidates, reason))
        return results

    def add_to(self, table: pa.Table, hashes: list[str], model_id: str) -> pa.Table:
        names, content = pa.array(self.labels, pa.string()), pa.array(hashes, pa.string())
        guesses = pa.StructArray.from_arrays(
            [names.take(self.best[~self.rejected].ravel()), self.probabilities[~self.rejected].ravel()],
            fields=list(CANDIDATES.value_type),
        )
        offsets = np.append(0, np.cumsum(~self.rejected) * self.best.shape[1]).astype(np.int32)
        columns = [
            pa.array(STATUSES).take(self.statuses),
            names.take(pa.array(self.best[:, 0], mask=self.rejected)),
            pa.array(self.probabilities[:, 0], mask=self.rejected),
            pa.ListArray.from_arrays(offsets, guesses, CANDIDATES),
            pa.array(self.reasons.tolist(), pa.string()),
            pa.repeat(model_id, len(table)),
            content,
        ]
        table = table.drop_columns([name for name in table.column_names if name == records.IMAGE_ROOT])
        if "detection_id" not in table.column_names or table.schema.field("detection_id").type in (
            pa.string(),
            pa.null(),
        ):
            given = table["detection_id"].cast(pa.string()) if "detection_id" in table.column_names else content
            ids = pc.if_else(records.text(table, "detection_id").is_null(), content, given)
            table = records.with_column(table, "detection_id", ids)
        for field, column in zip(RESULT, columns, strict=True):
            table = table.append_column(field, column)
        return table
