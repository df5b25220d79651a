"""One-versus-rest SVMs with Platt's probabilities: flat, or as a tree over the families of signs.

Each SVM has its own C, chosen by 3-fold cross-validation that never splits a physical sign. The held-out scores also
fit its sigmoid, which is folded into its weights. The flat form is the tree in which every type is its own branch.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from signbeam.arrays import Array, Arrays, Floats
from signbeam.classifiers.base import Fitted, Judge, Judgement, TrainingSet, expectations
from signbeam.classifiers.binary import BinarySolver, Products
from signbeam.classifiers.linear import Cost, Linear, spread
from signbeam.classifiers.platt import fit_sigmoid, logistic
from signbeam.features.description import Description
from signbeam.patches import Crops
from signbeam.products import Affine
from signbeam.records import FALSE_DETECTION
from signbeam.training.folds import deal_folds

f32 = np.float32
_FOLDS = 3


class _Branching(Linear):
    """There is an SVM for each branch, and then one for each type that shares its branch with others."""

    costs: tuple[Cost, ...] = Field((3.0, 30.0, 300.0), min_length=1, max_length=12)
    # Platt's softened targets keep these chances lower than a softmax's, for the same precision.
    min_confidence: float = Field(0.7, ge=0, le=1)

    def branches(self, data: TrainingSet) -> Array:
        """The branch of each type, numbered from 0."""
        raise NotImplementedError

    def task_count(self, data: TrainingSet) -> int:
        branches = self.branches(data)
        return int(branches.max()) + 1 + len(_leaves(branches))

    def solve(self, data: TrainingSet, task: int) -> Arrays:
        branches = self.branches(data)
        if task <= branches.max():
            return self._separate(data, np.ones(len(data.types), bool), branches[data.types] == task)
        leaf = _leaves(branches)[task - branches.max() - 1]
        return self._separate(data, branches[data.types] == branches[leaf], data.types == leaf)

    def _separate(self, data: TrainingSet, among: Array, wanted: Array) -> Arrays:
        """The weights and bias of the log-odds of `wanted`, its C, and each row's log-odds when it was held out."""
        rows, positive, folds = np.flatnonzero(among), wanted[among], _folds(data)[among]
        held_out = np.zeros(len(among), f32)
        if positive.all() or not positive.any():
            held_out[:] = bias = 20.0 if positive.any() else -20.0
            return {
                "plane": np.append(np.zeros(data.matrix.shape[1]), bias),
                "cost": np.zeros(()),
                "held_out": held_out,
            }
        products = data.memo.get("products", lambda: Products(data.matrix))
        solver, costs = BinarySolver(products, rows, positive, data.seed), np.sort(self.costs) / spread(data)
        training = folds != np.arange(_FOLDS)[:, None]
        trials = np.zeros((len(costs), _FOLDS, len(rows)), f32)
        scores = solver.solve(costs.repeat(_FOLDS), np.tile(training, (len(costs), 1)), trials.reshape(-1, len(rows)))
        scores = scores.reshape(trials.shape)[:, folds, np.arange(len(rows))]
        # A trial that has not seen a row's type, or one of the sides, says nothing of how the final SVM treats the row.
        types = data.types[among]
        fair = np.array([np.isin(types, types[seen]) & (len(np.unique(positive[seen])) == 2) for seen in training])
        fair = fair[folds, np.arange(len(rows))]
        sigmoids = [fit_sigmoid(each[fair], positive[fair]) for each in scores]
        best = int(np.argmin([sigmoid.loss for sigmoid in sigmoids]))
        validated = len(np.unique(positive[fair])) == 2 and sigmoids[best].slope > 0
        best = best if validated else len(costs) // 2
        coefficients = trials[best].mean(axis=0, keepdims=True)
        fitted = solver.solve(costs[best : best + 1], np.ones((1, len(rows)), bool), coefficients)
        slope, offset, _ = sigmoids[best] if validated else fit_sigmoid(fitted[0], positive)
        held_out[rows] = slope * scores[best] + offset
        plane = np.append(slope * products.weights(rows, coefficients), offset)
        return {"plane": plane, "cost": costs[best], "held_out": held_out}

    def assemble(self, data: TrainingSet, solutions: Sequence[Arrays]) -> Fitted:
        planes = np.column_stack([solution["plane"] for solution in solutions]).astype(f32)
        costs, branches = np.array([solution["cost"] for solution in solutions], f32), self.branches(data)
        # A row is held out only by the SVMs of its own branch, so a row sent down another counts as wrong and sure.
        logits = np.column_stack([solution["held_out"] for solution in solutions])
        top = logits[:, : branches.max() + 1]
        probabilities, strayed = _probabilities(logits, branches), top.argmax(axis=1) != branches[data.types]
        confidence = np.where(strayed, _shares(logistic(top)).max(axis=1), probabilities.max(axis=1))
        return Fitted(
            {"weights": planes[:-1], "bias": planes[-1], "branches": branches, "costs": costs},
            expectations(probabilities.argmax(axis=1) == data.types, confidence >= self.min_confidence),
            self.warnings(data),
        )

    def warnings(self, data: TrainingSet) -> list[str]:
        return []

    def judge(self, arrays: Arrays, labels: Sequence[str]) -> Judge:
        score, branches = Affine(arrays["weights"], arrays["bias"]), arrays["branches"]
        if len(branches) != len(labels) or len(score.bias) != branches.max() + 1 + len(_leaves(branches)):
            raise ValueError("the SVMs do not fit the labels")

        def judge(crops: Crops, describe: Description) -> Judgement:
            return self.judgement(_probabilities(score(describe(crops)), branches))

        return judge


class OneVsRest(_Branching):
    kind: Literal["ovr"] = "ovr"

    def branches(self, data: TrainingSet) -> Array:
        return np.arange(len(data.labels))


class Tree(_Branching):
    kind: Literal["tree"] = "tree"

    def branches(self, data: TrainingSet) -> Array:
        """False detections, and each type of no family, have a branch to themselves."""
        names = [
            f"family {family}" if family and label != FALSE_DETECTION else f"type {label}"
            for label, family in zip(data.labels, data.families, strict=True)
        ]
        return np.unique(names, return_inverse=True)[1]

    def warnings(self, data: TrainingSet) -> list[str]:
        if len(_leaves(self.branches(data))):
            return []
        return ["No two types share a family, so the tree is flat. Give families in a --catalogue."]


def _folds(data: TrainingSet) -> Array:
    return data.memo.get("three folds", lambda: deal_folds(data.groups, data.types, _FOLDS, data.seed))


def _leaves(branches: Array) -> Array:
    """The types that share their branch."""
    return np.flatnonzero(np.bincount(branches)[branches] > 1)


def _shares(chances: Floats) -> Floats:
    """Rival claims are scaled to add up to 1. Weak ones stay weak, since the crop may show none of the types."""
    shares: Array = chances / np.maximum(chances.sum(axis=1, keepdims=True), 1)
    return shares


def _probabilities(logits: Floats, branches: Array) -> Floats:
    """Each type's chance within its branch, times that of the branch."""
    count, leaves = branches.max() + 1, _leaves(branches)
    chances = logistic(logits)
    probabilities = _shares(chances[:, :count]).take(branches, axis=1)
    if not len(leaves):
        return probabilities
    for branch in np.unique(branches[leaves]):
        siblings = np.flatnonzero(branches[leaves] == branch)
        probabilities[:, leaves[siblings]] *= _shares(chances.take(count + siblings, axis=1))
    # The walk never turns back, so no type off the chosen branch may outrank the best one on it.
    chosen = branches == logits[:, :count].argmax(axis=1)[:, None]
    ceiling = (probabilities * chosen).max(axis=1, keepdims=True) * f32(0.999)
    return np.where(chosen, probabilities, np.minimum(probabilities, ceiling))
