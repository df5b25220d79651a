"""What a classifier is: settings that learn from a training set in parallel tasks, and then judge crops."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from signbeam.arrays import Array, Arrays, Floats
from signbeam.features.description import Description
from signbeam.memo import Memo
from signbeam.patches import Crops
from signbeam.settings import Settings

FOLDS = 5


@dataclass(frozen=True)
class Sources:
    """Where a training set's rows and columns came from."""

    typical: Array  # the rows that stand for a survey: not altered copies, and not corrections
    originals: Array  # a number that a crop shares with its altered copies, or -1 for a correction and its copies
    crops: Callable[[Array], Crops]  # as they were before any altering
    rows: Callable[[Array], Floats]  # loads only these, given in order
    describe: Description
    column_types: Array  # the type and the fold whose crops gave each column's word, or -1
    column_folds: Array
    column_homes: Floats  # where each column's word is sought, from the patch's centre
    details: Array  # marks the columns of a `detail` feature
    hues: Floats  # in the hues' columns of a `tints` feature, the value of full colour; else 0


@dataclass(frozen=True)
class TrainingSet:
    """Described rows. One instance serves all tasks in a process, so costly derived values belong in `memo`."""

    labels: list[str]
    families: list[str | None]  # of each label, from the catalogue or else the records
    types: Array  # each row's index into `labels`
    groups: Array  # each row's physical sign
    folds: Array  # from 0 to FOLDS - 1; a sign is in one, and a type's signs are spread over them
    shards: Sequence[Callable[[], Floats]]  # each loads the next run of rows
    seed: int = 0
    sources: Sources | None = None
    memo: Memo = field(default_factory=Memo)

    @property
    def matrix(self) -> Floats:
        return self.memo.get("matrix", self._stack)

    def _stack(self) -> Floats:
        matrix, start = np.empty((0, 0), np.float32), 0
        for load in self.shards:
            rows = load()
            if not start:
                matrix = np.empty((len(self.types), rows.shape[1]), np.float32)
            matrix[start : (start := start + len(rows))] = rows
        return matrix


@dataclass(frozen=True)
class Fitted:
    arrays: Arrays
    expected: dict[str, Any] = field(default_factory=dict)  # held-out `accuracy`, `precision` and `review_share`
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Judgement:
    """A row's best guess is its most probable type. What a row lacks of 1 is the chance that it is none of them."""

    probabilities: Floats  # (crops, labels)
    doubts: Array  # for each crop, None or the reason why a person should look


# A crop's judgement may not depend on the rest of its batch: multiply with `products.Affine`, not with BLAS.
Judge = Callable[[Crops, Description], Judgement]


class Classifier(Settings):
    kind: str

    def task_count(self, data: TrainingSet) -> int:
        return 0

    def solve(self, data: TrainingSet, task: int) -> Arrays:
        """One task, on any worker and beside others. It should release the GIL, and give the same result each time."""
        raise NotImplementedError

    def assemble(self, data: TrainingSet, solutions: Sequence[Arrays]) -> Fitted:
        raise NotImplementedError

    def judge(self, arrays: Arrays, labels: Sequence[str]) -> Judge:
        raise NotImplementedError


def softmax(scores: Array) -> Floats:
    raised = np.exp(scores - scores.max(axis=1, keepdims=True), dtype=np.float32)
    probabilities: Array = raised / raised.sum(axis=1, keepdims=True)
    return probabilities


def fit_sharpness(scores: Array, types: Array) -> float:
    """The factor that makes `softmax(factor * scores)` fit held-out rows best."""
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    # As in Platt's method, a few rows that are all right do not prove certainty.
    doubt = 1 / (len(types) + 2)

    def loss(exponent: float) -> float:
        logs = log_softmax(np.exp(exponent) * scores.astype(np.float64), axis=1)
        return float(-(1 - doubt) * logs[np.arange(len(types)), types].sum() - doubt * logs.mean(axis=1).sum())

    return float(np.exp(minimize_scalar(loss, bounds=(-4, 6), method="bounded").x)) if len(types) else 1.0


def expectations(right: Array, accepted: Array) -> dict[str, Any]:
    """What held-out rows say of the accuracy, the precision of accepted results and the share left for review."""
    if not len(right):
        return {}
    return {
        "rows": len(right),
        "accuracy": float(right.mean()),
        "precision": float(right[accepted].mean()) if accepted.any() else None,
        "review_share": float(1 - accepted.mean()),
    }
