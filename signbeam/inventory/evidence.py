"""What views say about a sign's type, and how several views add up.

Views of one sign share its dirt, its stickers and the model's blind spots. With a correlation r, n of them count as
n / (1 + (n - 1) r) independent ones, and never as more than 1 / r. The fused probabilities are the geometric mean of
the views', raised to that power. "None of the known types" takes part like any type, so views that agree only on the
nearest look-alike of an unknown sign do not add up to certainty. A close twin's views do, each being nearly clear. What
gives it away is the run as a whole, in which the look-alike is doubted far too often.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, hstack

from signbeam.arrays import Array
from signbeam.columns import (
    any_in_group,
    best_in_group,
    codes,
    is_one_of,
    lists_by_group,
    rank_in_run,
    values,
)
from signbeam.records import CLASSIFIED, FALSE_DETECTION

# These three were chosen on held-out signs and types of the Belgian training split.
CORRELATION = 0.4
_SUSPECT_SHARE, _SUSPECT_VIEWS = 1 / 3, 10
# No view is trusted to rule a type out more firmly than this.
_LEAST_PROBABILITY = 1e-4
_CANDIDATES = 5


@dataclass(frozen=True)
class Evidence:
    """`probabilities` has a row for each view and a column for each of `labels`, of which the first is the false
    detection. `accepted` is the column that the model stood by and `decided` the one that a person chose, or -1."""

    labels: pa.Array
    probabilities: csr_array
    accepted: Array
    decided: Array

    @classmethod
    def of(cls, views: pa.Table) -> Evidence:
        candidates = views["candidates"].combine_chunks()
        names, probability = candidates.flatten().flatten()
        columns = (names, views["predicted_label"], views["decided_label"])
        known = {label for column in columns for label in pc.unique(column).to_pylist()}
        labels = pa.array([FALSE_DETECTION, *sorted(known - {FALSE_DETECTION, None})])
        rows = values(pc.list_parent_indices(candidates))
        probabilities = csr_array(
            (values(probability).astype(float), (rows, codes(names, labels))), (len(views), len(labels))
        )
        accepted = np.where(is_one_of(views["status"], CLASSIFIED), codes(views["predicted_label"], labels), -1)
        accepted[is_one_of(views["status"], FALSE_DETECTION)] = 0
        return cls(labels, probabilities, accepted, codes(views["decided_label"], labels))


@dataclass(frozen=True)
class Fused:
    """For each group: its best `guess`, its best `label` that is a sign type with that label's `confidence`, whether
    the guess is `sure`, and whether views were accepted under different names. Labels are columns, or -1."""

    guess: Array
    label: Array
    confidence: Array
    sure: Array
    disputed: Array
    candidates: pa.ListArray


def suspect_labels(manifest: Mapping[str, Any]) -> list[str]:
    """The guesses that a run doubts so often that an unknown type may hide behind them."""
    classified, unreliable = (manifest.get(name, {}) for name in ("counts_by_label", "doubts_by_label"))
    return [
        label
        for label, count in unreliable.items()
        if label != FALSE_DETECTION
        and count >= max(_SUSPECT_VIEWS, _SUSPECT_SHARE * (count + classified.get(label, 0)))
    ]


def fuse(evidence: Evidence, group: Array, count: int, confidences: Array, thresholds: Array) -> Fused:
    """A guess is sure when the views together reach the model's threshold, or one does and no other disputes it.

    Nobody looks at what is dropped, so a false detection is sure only when most of its views were set aside.
    """
    seen = np.diff(evidence.probabilities.indptr) > 0
    sizes = np.bincount(group[seen], minlength=count)
    owner, labels, pooled = _pool(evidence.probabilities, group, sizes, seen)
    best = best_in_group(owner, pooled, count)
    best_type = best_in_group(owner, np.where(labels > 0, pooled, -np.inf), count)
    label_at, pooled_at = np.append(labels, -1), np.append(pooled, np.nan)
    guess, label = label_at[best], label_at[best_type]

    agrees = (evidence.accepted >= 0) & (evidence.accepted == guess[group])
    # A view in which nothing was found says little against one in which a sign was clear.
    disputed = any_in_group(group, (evidence.accepted > 0) & ~agrees, count)
    clearest, threshold = np.zeros(count), np.zeros(count)
    np.maximum.at(clearest, group[agrees], confidences[agrees])
    np.maximum.at(threshold, group, thresholds)
    vouched = any_in_group(group, agrees, count) & ~disputed
    together = (sizes > 1) & (pooled_at[best] >= threshold)
    sure = np.where(guess == 0, vouched & (2 * np.bincount(group, agrees, count) > sizes), vouched | together)
    confidence = np.where(vouched & (guess > 0), np.maximum(clearest, pooled_at[best_type]), pooled_at[best_type])

    listed = rank_in_run(owner) < _CANDIDATES
    entries = pa.StructArray.from_arrays(
        [evidence.labels.take(labels[listed]), pooled[listed].astype(np.float32)], ["label", "probability"]
    )
    return Fused(guess, label, confidence, sure, disputed, lists_by_group(entries, owner[listed], count))


def _pool(probabilities: csr_array, group: Array, sizes: Array, seen: Array) -> tuple[Array, Array, Array]:
    """The groups' probabilities as three arrays: group, label and probability, by group and then best first."""
    unknown = np.maximum(1 - probabilities.sum(axis=1), 0) * seen
    support = (hstack([probabilities, csr_array(unknown[:, None])], "csr") / _LEAST_PROBABILITY).log1p()
    weight = 1 / (1 + (np.maximum(sizes, 1) - 1) * CORRELATION)
    summed = (csr_array((weight[group], (group, np.arange(len(group)))), (len(sizes), len(group))) @ support).tocoo()
    owner, label, odds = summed.row.astype(np.int64), summed.col.astype(np.int64), np.expm1(summed.data)
    pooled = odds / np.bincount(owner, odds)[owner]
    order = np.lexsort((label, -pooled, owner))
    order = order[label[order] < probabilities.shape[1]]
    return owner[order], label[order], pooled[order]
