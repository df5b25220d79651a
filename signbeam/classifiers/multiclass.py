"""The multi-class SVM of Crammer and Singer, without bias, and its batch solver.

The weights of type k are the sum over rows of `beta[row, k] * row`. The dual problem is to maximise

    sum of beta[row, its type]  -  sum of squared weights / 2

where a row's betas add up to 0, that of its own type is at most C, and the others are at most 0. A step moves weight
between two betas of one row. The batch solver and LaRank differ only in which steps they take.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from signbeam.arrays import Array, Arrays, Floats, kernel
from signbeam.classifiers.base import Fitted, Judge, Judgement, TrainingSet, expectations, fit_sharpness, softmax
from signbeam.classifiers.linear import Cost, Linear, spread
from signbeam.features.description import Description
from signbeam.patches import Crops
from signbeam.products import Affine

f32 = np.float32
_MAX_ROUNDS, _PASSES_A_ROUND, _STEPS_A_VISIT, _RIVALS = 500, 8, 6, 2


class Dual(NamedTuple):
    rows: Floats
    types: Array
    squares: Floats  # each row's squared length
    betas: Floats  # (rows, types)
    weights: Floats  # (types, values)
    cost: np.float32

    @classmethod
    def start(cls, rows: Floats, types: Array, type_count: int, cost: float) -> Dual:
        betas, weights = np.zeros((len(rows), type_count), f32), np.zeros((type_count, rows.shape[1]), f32)
        return cls(rows, types.astype(np.int64), np.einsum("ij,ij->i", rows, rows), betas, weights, f32(cost))

    def objective(self) -> float:
        own = self.betas[np.arange(len(self.types)), self.types]
        return float(own.sum(dtype=float) - np.square(self.weights, dtype=float).sum() / 2)


class Joint(Linear):
    """Learns all types at once. A trial without one fold, run beside the real training, calibrates the scores."""

    cost: Cost = 3.0

    def learn(self, dual: Dual, rows: Array, seed: int, trial: bool) -> Arrays:
        """Optimise `dual` over `rows`, and return what the model must keep besides the weights."""
        raise NotImplementedError

    def task_count(self, data: TrainingSet) -> int:
        return 2

    def solve(self, data: TrainingSet, task: int) -> Arrays:
        dual = Dual.start(data.matrix, data.types, len(data.labels), self.cost / spread(data))
        if task == 0:
            kept = self.learn(dual, np.arange(len(data.types)), data.seed, trial=False)
            return {"weights": np.ascontiguousarray(dual.weights.T), **kept}
        self.learn(dual, np.flatnonzero(data.folds != 0), data.seed, trial=True)
        held = (data.folds == 0) & np.isin(data.types, data.types[data.folds != 0])
        return {"scores": (data.matrix @ dual.weights.T)[held], "types": data.types[held]}

    def assemble(self, data: TrainingSet, solutions: Sequence[Arrays]) -> Fitted:
        scores, types = solutions[1]["scores"], solutions[1]["types"]
        sharpness = np.array(fit_sharpness(scores, types), f32)
        accepted = softmax(sharpness * scores).max(axis=1) >= self.min_confidence
        return Fitted({**solutions[0], "sharpness": sharpness}, expectations(scores.argmax(axis=1) == types, accepted))

    def judge(self, arrays: Arrays, labels: Sequence[str]) -> Judge:
        if arrays["weights"].shape[1] != len(labels):
            raise ValueError("the weights do not fit the labels")
        score, sharpness = Affine(arrays["weights"], np.zeros(len(labels), f32)), arrays["sharpness"]

        def judge(crops: Crops, describe: Description) -> Judgement:
            return self.judgement(softmax(sharpness * score(describe(crops))))

        return judge


class CrammerSinger(Joint):
    kind: Literal["cs"] = "cs"

    def learn(self, dual: Dual, rows: Array, seed: int, trial: bool) -> Arrays:
        solve_batch(dual, rows, seed, tolerance=0.2 if trial else 0.1)
        return {}


def solve_batch(dual: Dual, rows: Array, seed: int, tolerance: float) -> None:
    """Step until no row has two gradients further than `tolerance` apart that a step could bring together.

    One matrix product finds each row's rival types. The passes that follow score only those, and the types in use.
    """
    random, candidates = np.random.default_rng(seed), np.ones(dual.betas.shape, bool)
    _sweep(dual, random.permutation(rows), candidates, tolerance)
    for _ in range(_MAX_ROUNDS):
        gradients = -(dual.rows @ dual.weights.T)
        own = np.arange(len(dual.types)), dual.types
        gradients[own] += 1
        free = dual.betas < 0
        free[own] = dual.betas[own] < dual.cost
        faulty = (np.where(free, gradients, -np.inf).max(axis=1) - gradients.min(axis=1) > tolerance)[rows]
        if not faulty.any():
            break
        candidates = dual.betas != 0
        candidates[own] = True
        np.put_along_axis(candidates, np.argsort(gradients, axis=1)[:, :_RIVALS], True, axis=1)
        active = rows[faulty | ((dual.betas[own] > 0) & (free.sum(axis=1) > 1))[rows]]
        for _ in range(_PASSES_A_ROUND):
            if not _sweep(dual, random.permutation(active), candidates, tolerance / 2):
                break


@kernel
def _sweep(dual: Dual, order: Array, candidates: Array, tolerance: float) -> float:
    gain = 0.0
    for row in order:
        gain += improve(dual, row, np.flatnonzero(candidates[row]), tolerance)
    return gain


@kernel
def improve(dual: Dual, row: int, types: Array, tolerance: float) -> float:
    """Take the steepest steps among the given types of one row, and return the objective's gain.

    Scoring the row is the costly part, and a step changes its scores by a known amount, so a visit takes a few steps.
    """
    values, own, betas = dual.rows[row], dual.types[row], dual.betas[row]
    square = max(dual.squares[row], f32(1e-12))
    gradients, moved = np.empty(len(types), f32), np.zeros(len(types), f32)
    if len(types) == len(betas):
        np.dot(dual.weights, values, gradients)
    for i, kind in enumerate(types):
        gradients[i] = (kind == own) - (gradients[i] if len(types) == len(betas) else dual.weights[kind] @ values)
    gain = 0.0
    for _ in range(_STEPS_A_VISIT):
        up, down, ceiling = -1, int(np.argmin(gradients)), f32(0)
        for i, kind in enumerate(types):
            limit = dual.cost if kind == own else f32(0)
            if betas[kind] < limit and (up < 0 or gradients[i] > gradients[up]):
                up, ceiling = i, limit
        gap = gradients[up] - gradients[down]
        if up < 0 or gap <= tolerance:
            break
        raised = min(f32(betas[types[up]] + gap / (2 * square)), ceiling)
        change = raised - betas[types[up]]
        betas[types[up]] = raised
        betas[types[down]] -= change
        for i, signed in ((up, change), (down, -change)):
            moved[i] += signed
            gradients[i] -= signed * square
        gain += change * (gap - change * square)
    for i, kind in enumerate(types):
        if moved[i]:
            weights, amount = dual.weights[kind], moved[i]
            for at in range(len(values)):
                weights[at] += amount * values[at]
    # Rounding must not keep a row in use once no rival leans on it.
    if gain and betas.min() > -1e-6 * dual.cost and betas[own] < 1e-6 * dual.cost:
        betas[:] = 0
    return gain
