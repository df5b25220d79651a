"""LaRank, of Bordes, Bottou, Gallinari and Weston: the Crammer-Singer problem solved one row at a time.

A row with a beta that is not 0 is a support pattern. There are three operations, each made of dual steps:

- ProcessNew steps on the row that has just arrived, among all types;
- ProcessOld steps on a random support pattern, among all types;
- Optimize steps on ten random support patterns, each among the types that it already uses.

The next operation is drawn in proportion to its recent gain in the dual objective for each unit of work. Work is
counted in vector operations, not read from a clock, so that a seed gives one result.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from signbeam.arrays import Array, Arrays, Floats, inlined, kernel
from signbeam.classifiers.base import softmax
from signbeam.classifiers.multiclass import Dual, Joint, improve

f32, u64 = np.float32, np.uint64
_NEW, _OLD, _OPTIMIZE = range(3)
_TOLERANCE = 1e-4
_PATTERNS_AN_OPTIMIZE = 10
# The least share of draws that an operation gets, and the weight of its latest gain in its running mean.
_LEAST_SHARE = _RECENCY = 0.05


class Schedule(NamedTuple):
    patterns: Array  # the support patterns, and last how many there are
    listed: Array  # for each row, whether it is among them
    rates: Array  # each operation's recent gain for a unit of work
    random: Array  # the generator's state

    @classmethod
    def start(cls, rows: int, seed: int) -> Schedule:
        return cls(np.zeros(rows + 1, np.int64), np.zeros(rows, bool), np.zeros(3), np.array([seed], u64))


class LaRank(Joint):
    kind: Literal["larank"] = "larank"
    epochs: int = Field(10, ge=1, le=100)
    kept_patterns: int = Field(1000, ge=10, le=20_000)

    def learn(self, dual: Dual, rows: Array, seed: int, trial: bool) -> Arrays:
        schedule = run_epochs(dual, rows, 1 if trial else self.epochs, seed)
        if trial:
            return {}
        # Each type gives a pattern in turn, so that rare types keep theirs.
        patterns = np.random.default_rng(seed).permutation(np.flatnonzero(dual.betas.any(axis=1)))
        patterns = patterns[np.argsort(dual.types[patterns], kind="stable")]
        turns = np.arange(len(patterns)) - np.searchsorted(dual.types[patterns], dual.types[patterns])
        return _state(dual, schedule, patterns[np.argsort(turns, kind="stable")[: self.kept_patterns]])


def run_epochs(dual: Dual, rows: Array, epochs: int, seed: int) -> Schedule:
    random, schedule = np.random.default_rng(seed), Schedule.start(len(dual.rows), seed)
    for _ in range(epochs):
        _present(dual, schedule, random.permutation(rows))
    return schedule


class Learner:
    """Goes on from a trained LaRank, with room for `kept_patterns` support patterns.

    A pattern that must make way keeps its part in the weights, but can no longer be revised.
    """

    def __init__(self, settings: LaRank, arrays: Arrays, labels: Sequence[str]) -> None:
        self.labels, self._sharpness = list(labels), arrays["sharpness"]
        (count, width), kinds = arrays["patterns"].shape, len(labels)
        shapes = [arrays[name].shape for name in ("weights", "betas", "pattern_types", "rates", "random")]
        # The kernels check no index.
        known = np.isin(arrays["pattern_types"], np.arange(kinds)).all() and np.isfinite(arrays["rates"]).all()
        if not known or shapes != [(width, kinds), (count, kinds), (count,), (3,), (1,)]:
            raise ValueError("the support patterns do not fit the weights")
        rows, types, betas = (
            np.pad(array, [(0, settings.kept_patterns - len(array))] + [(0, 0)] * (array.ndim - 1))
            for array in (arrays["patterns"].astype(f32), arrays["pattern_types"], arrays["betas"])
        )
        empty = Dual.start(rows, types, len(labels), float(arrays["cost"]))
        self._dual = empty._replace(betas=betas, weights=arrays["weights"].T.copy())
        self._schedule = Schedule.start(len(rows), 0)._replace(
            rates=arrays["rates"].copy(), random=arrays["random"].copy()
        )
        for slot in np.flatnonzero(betas.any(axis=1)).tolist():
            _enlist(self._schedule, slot)

    def probabilities(self, row: Floats) -> Floats:
        """Of each of `labels`."""
        chances: Floats = softmax(self._sharpness * (self._dual.weights @ row)[None])[0]
        return chances

    def learn(self, row: Floats, label: str) -> None:
        if label not in self.labels:
            self.labels.append(label)
            betas, weights = np.pad(self._dual.betas, ((0, 0), (0, 1))), np.pad(self._dual.weights, ((0, 1), (0, 0)))
            self._dual = self._dual._replace(betas=betas, weights=weights)
        _arrive(self._dual, self._schedule, row, self.labels.index(label))

    def remove(self, label: str) -> None:
        dual, kind = self._dual, self.labels.index(label)
        del self.labels[kind]
        # What a pattern held against this type is no longer revised, so its betas again add up to 0.
        dual.betas[np.arange(len(dual.types)), dual.types] += dual.betas[:, kind]
        dual.betas[dual.types == kind] = 0
        self._dual = dual._replace(
            types=np.maximum(dual.types - (dual.types >= kind), 0),
            betas=np.ascontiguousarray(np.delete(dual.betas, kind, axis=1)),
            weights=np.delete(dual.weights, kind, axis=0),
        )

    def arrays(self) -> Arrays:
        state = _state(self._dual, self._schedule, np.flatnonzero(self._dual.betas.any(axis=1)))
        return {"weights": self._dual.weights.T.copy(), "sharpness": self._sharpness, **state}


def _state(dual: Dual, schedule: Schedule, patterns: Array) -> Arrays:
    return {
        "patterns": dual.rows[patterns].astype(np.float16),
        "pattern_types": dual.types[patterns],
        "betas": dual.betas[patterns],
        "cost": np.array(dual.cost),
        "rates": schedule.rates.copy(),
        "random": schedule.random.copy(),
    }


@inlined
def _draw(schedule: Schedule) -> float:
    """From 0 to 1, by Knuth's 64-bit congruence. Its state is one number, so a model can hold it."""
    schedule.random[0] = schedule.random[0] * u64(6364136223846793005) + u64(1442695040888963407)
    return float(schedule.random[0] >> u64(11)) * 2.0**-53


@kernel
def _enlist(schedule: Schedule, row: int) -> None:
    if not schedule.listed[row]:
        schedule.listed[row], schedule.patterns[schedule.patterns[-1]] = True, row
        schedule.patterns[-1] += 1


@kernel
def _random_pattern(dual: Dual, schedule: Schedule) -> int:
    """A support pattern, or -1. Rows that have ceased to be one leave the list when they are drawn."""
    patterns = schedule.patterns
    while patterns[-1]:
        place = int(_draw(schedule) * patterns[-1])
        row: int = patterns[place]
        if dual.betas[row, dual.types[row]] > 0:
            return row
        patterns[-1] -= 1
        schedule.listed[row], patterns[place] = False, patterns[patterns[-1]]
    return -1


@kernel
def _present(dual: Dual, schedule: Schedule, order: Array) -> None:
    every_type, rates = np.arange(len(dual.weights)), schedule.rates
    for new in order:
        operation = _NEW
        while True:
            gain, work = 0.0, 1
            for _ in range(_PATTERNS_AN_OPTIMIZE if operation == _OPTIMIZE else 1):
                row = new if operation == _NEW else _random_pattern(dual, schedule)
                if row >= 0:
                    types = np.flatnonzero(dual.betas[row]) if operation == _OPTIMIZE else every_type
                    gain, work = gain + improve(dual, row, types, _TOLERANCE), work + len(types) + 2
                    if dual.betas[row, dual.types[row]] > 0:
                        _enlist(schedule, row)
            rates[operation] += _RECENCY * (gain / work - rates[operation])
            shares = np.cumsum(np.maximum(rates, _LEAST_SHARE * rates.sum() + 1e-30))
            operation = int(np.searchsorted(shares, _draw(schedule) * shares[-1]))
            if operation == _NEW:
                break


@kernel
def _arrive(dual: Dual, schedule: Schedule, row: Floats, kind: int) -> None:
    """Put the row in a free slot or, failing that, in place of a pattern of the type that has most."""
    held = np.zeros(len(dual.weights), np.int64)
    first = int(_draw(schedule) * len(dual.types))
    slots = (first + np.arange(len(dual.types))) % len(dual.types)
    for slot in slots:
        if dual.betas[slot, dual.types[slot]] <= 0:
            break
        held[dual.types[slot]] += 1
    else:
        slot = slots[np.argmax(dual.types[slots] == np.argmax(held))]
    dual.rows[slot], dual.types[slot], dual.squares[slot] = row, kind, row @ row
    dual.betas[slot] = 0
    _present(dual, schedule, np.full(1, slot))
