"""The figures of `metrics.json`. Shares run from 0 to 1, and a share of nothing is null.

A scored row is `correct`, `wrong` or `unreliable`, as in the first paper. `accuracy` looks only at the best guess, as
the second paper does. Rejected rows are counted, and are in no rate.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from signbeam.arrays import Array
from signbeam.records import REJECTED, UNRELIABLE, false_index
from signbeam.reports import sizes

Figures = dict[str, Any]

CALIBRATION_BINS = 15
_REVIEW_SHARES = (np.arange(0, 50) / 500, np.arange(10, 51) / 100)
_Z = 1.959964  # 95%


@dataclass(frozen=True)
class _Rows:
    truth: Array  # indexes into the labels, like `guess`
    guess: Array
    doubted: Array

    def __getitem__(self, chosen: Array) -> _Rows:
        return _Rows(self.truth[chosen], self.guess[chosen], self.doubted[chosen])

    @property
    def right(self) -> Array:
        right: Array = self.truth == self.guess
        return right

    def rates(self) -> Figures:
        rows, unreliable = len(self.truth), _count(self.doubted)
        correct = _count(self.right & ~self.doubted)
        return {
            "scored": rows,
            "correct": correct,
            "wrong": rows - unreliable - correct,
            "unreliable": unreliable,
            "accuracy": _share(_count(self.right), rows),
            "correct_rate": _share(correct, rows),
            "precision": _share(correct, rows - unreliable),
            "review_share": _share(unreliable, rows),
        }


def measure(predictions: pa.Table) -> Figures:
    """From rows like those of `predictions.parquet`, of which at least one is not rejected."""
    scored = predictions.filter(pc.not_equal(predictions["status"], REJECTED))
    labels = sorted({*scored["label"].unique().to_pylist(), *scored["predicted_label"].unique().to_pylist()})
    truth, guess = (_codes(scored[column], labels) for column in ("label", "predicted_label"))
    rows = _Rows(truth, guess, pc.equal(scored["status"], UNRELIABLE).to_numpy())
    confidence = scored["confidence"].to_numpy().astype(np.float64)
    false = false_index(labels)
    signs, types = _sign_numbers(scored, truth), _by_type(rows, labels)
    bands, folds = sizes.size_bands(scored["box_size"].to_numpy()), scored["fold"].fill_null(-1).to_numpy()
    return {
        "rows": len(predictions),
        "rejected": len(predictions) - len(scored),
        **rows.rates(),
        "accuracy_interval": _interval(rows.right, signs),
        "mean_type_accuracy": float(np.mean([each["accuracy"] for each in types if each["scored"]])),
        **_calibration(confidence, rows.right),
        "signs_only": rows[truth != false].rates(),
        "false_detections": _false_detections(rows, false),
        "physical_signs": _physical_signs(scored, signs, rows, labels, false),
        "by_size": [
            {"pixels": sizes.NAMES[band], "min_size": sizes.EDGES[band], **rows[bands == band].rates()}
            for band in np.unique(bands)
        ],
        "by_fold": [{"fold": int(fold), **rows[folds == fold].rates()} for fold in np.unique(folds[folds >= 0])],
        "review_curve": _review_curve(confidence, rows.right),
        "by_type": types,
        "confusion": _confusion(rows, labels),
    }


def _by_type(rows: _Rows, labels: list[str]) -> list[Figures]:
    given = np.bincount(rows.guess[~rows.doubted], minlength=len(labels)).tolist()
    members = np.split(np.argsort(rows.truth), np.cumsum(np.bincount(rows.truth, minlength=len(labels)))[:-1])
    types = []
    for label, chosen, times in zip(labels, members, given, strict=True):
        rates = rows[chosen].rates()
        # A type's precision is that of the accepted results that name it, whatever their true type.
        types.append({"label": label, **rates, "predicted": times, "precision": _share(rates["correct"], times)})
    return types


def _confusion(rows: _Rows, labels: list[str]) -> list[Figures]:
    """The cells that are not empty. A null `predicted_label` is the unreliable column."""
    columns = [*labels, None]
    cells = rows.truth * len(columns) + np.where(rows.doubted, len(labels), rows.guess)
    return [
        {"label": labels[cell // len(columns)], "predicted_label": columns[cell % len(columns)], "rows": int(count)}
        for cell, count in zip(*np.unique(cells, return_counts=True), strict=True)
    ]


def _false_detections(rows: _Rows, false: int | None) -> Figures:
    clutter, signs = rows[rows.truth == false], rows[rows.truth != false]
    rates = clutter.rates()
    return {
        "scored": rates["scored"],
        "recognised": rates["correct"],
        "unreliable": rates["unreliable"],
        "taken_for_signs": rates["wrong"],
        "signs_taken_for_false": _count((signs.guess == false) & ~signs.doubted),
        "best_guessed_as_signs": _count(~clutter.right),
        "signs_best_guessed_as_false": _count(signs.guess == false),
    }


def _review_curve(confidence: Array, right: Array) -> list[Figures]:
    """The precision of what is left when the least confident share is reviewed. Ties are accepted together."""
    order = np.argsort(confidence)
    ordered, right_from = confidence[order], np.cumsum(right[order][::-1])[::-1]
    starts = np.unique(np.searchsorted(ordered, ordered[(np.concatenate(_REVIEW_SHARES) * len(order)).astype(int)]))
    return [
        {
            "threshold": float(ordered[start]),
            "review_share": start / len(order),
            "precision": int(right_from[start]) / (len(order) - start),
        }
        for start in starts.tolist()
    ]


def _calibration(confidence: Array, right: Array) -> Figures:
    """Expected calibration error: the gap between confidence and accuracy, averaged over bins of equal width."""
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    counts, claimed, earned = np.bincount(bins), np.bincount(bins, confidence), np.bincount(bins, right)
    return {
        "calibration_error": float(np.abs(claimed - earned).sum() / len(bins)),
        "calibration": [
            {"scored": int(count), "confidence": float(claim / count), "accuracy": float(hits / count)}
            for count, claim, hits in zip(counts, claimed, earned, strict=True)
            if count
        ],
    }


def _sign_numbers(scored: pa.Table, truth: Array) -> Array:
    """Surveys may reuse an id, so a sign is an id and a label. A row without an id is a sign of its own."""
    ids = scored["sign_id"].combine_chunks().dictionary_encode().indices.fill_null(-1).to_numpy().astype(np.int64)
    keys = np.where(ids < 0, -1 - np.arange(len(ids)), ids * (truth.max() + 1) + truth)
    return np.unique(keys, return_inverse=True)[1]


def _interval(right: Array, signs: Array) -> list[float]:
    """Wilson's interval. Views of a sign fail together, so they count as fewer rows, by Kish's design effect."""
    rows, share = len(right), float(right.mean())
    spread = float(np.square(np.bincount(signs, right - share)).sum()) / rows**2
    size = min(share * (1 - share) / spread, rows) if spread > 1e-18 else int(signs.max()) + 1
    centre = share + _Z**2 / (2 * size)
    reach = _Z * (share * (1 - share) / size + _Z**2 / (4 * size**2)) ** 0.5
    return [min(max((centre + side * reach) / (1 + _Z**2 / size), 0), 1) for side in (-1, 1)]


def _physical_signs(
    scored: pa.Table, signs: Array, rows: _Rows, labels: list[str], false: int | None
) -> Figures | None:
    """A sign's answer is the type whose probabilities sum highest over its views."""
    from scipy.sparse import csr_array

    named = np.unique(signs[scored["sign_id"].is_valid().to_numpy() & (rows.truth != false)])
    if not len(named):
        return None
    lists = scored["candidates"].combine_chunks()
    candidates, views = lists.flatten(), pc.list_parent_indices(lists).to_numpy()
    columns = labels + sorted(set(candidates.field("label").unique().to_pylist()).difference(labels))
    chances = candidates.field("probability").to_numpy().astype(np.float64)
    votes = csr_array((chances, (signs[views], _codes(candidates.field("label"), columns))))
    truth = np.zeros(signs.max() + 1, np.int64)
    truth[signs] = rows.truth
    seen, right = np.bincount(signs)[named], np.bincount(signs, rows.right)[named]
    correct = _count((votes.argmax(axis=1).ravel() == truth)[named])
    return {
        "signs": len(named),
        "views": int(seen.sum()),
        "correct": correct,
        "accuracy": correct / len(named),
        "view_accuracy": float(right.sum() / seen.sum()),
        "every_view_right": _count(right == seen),
        "no_view_right": _count(right == 0),
    }


def _codes(values: pa.Array | pa.ChunkedArray, labels: list[str]) -> Array:
    codes: Array = pc.index_in(values, pa.array(labels)).to_numpy().astype(np.int64)
    return codes


def _count(flags: Array) -> int:
    return int(np.count_nonzero(flags))


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
