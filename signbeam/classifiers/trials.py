"""Trial models, which show how the real one will fare on crops that it has not seen.

Five each lack a fold of the physical signs. Five more lack a fifth of the types as well, and show how unknown types
fare. A trial model does not see the words that came from what it lacks.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from signbeam.arrays import Array, Arrays, Floats
from signbeam.classifiers.base import FOLDS, Sources, TrainingSet, fit_sharpness
from signbeam.classifiers.confidence import HeldOut, Trial, clutter_log_odds
from signbeam.classifiers.evidence import CONTEXT, EVIDENCE, Scorer, with_norms
from signbeam.classifiers.likeness import Likeness
from signbeam.classifiers.ridge import solve_ridge, sum_up
from signbeam.classifiers.traits import with_traits
from signbeam.classifiers.wrong_labels import find_wrong_clutter, find_wrong_types
from signbeam.columns import rank_within
from signbeam.cores import on_all_cores
from signbeam.features.detail import DETAILS
from signbeam.records import FALSE_DETECTION, false_index

TRIALS = 2 * FOLDS
_REAL = TRIALS  # the real model, as a trial that lacks nothing
_ROWS_AT_ONCE = 4096
# The rows that show how alike a type's crops are: at most so many of a type in a fold, and about so many in all.
_SAMPLED_OF_A_TYPE, _SAMPLED = 24, 8000
_KNOWN, _UNKNOWN, _FAMILIAR = range(3)


@dataclass(frozen=True)
class Findings:
    model: Arrays  # the real one
    held_out: list[HeldOut]  # by one look, and by all
    sharpness: float  # how sharply cosines tell types apart
    wrong: Array  # marks the typical rows that `held_out` lacks for their labels
    wrong_labels: Array  # the label and the best guess of each of those


class Trials:
    def __init__(self, data: TrainingSet, sources: Sources, ridge: float) -> None:
        self._data, self._sources, self._ridge = data, sources, ridge
        self._centre = data.shards[0]().mean(axis=0)
        self._false = false_index(data.labels)
        # False detections are never an unknown type. Nor is -1, which marks the columns of no type.
        signs, random = np.flatnonzero(np.array(data.labels) != FALSE_DETECTION), np.random.default_rng(data.seed)
        self._fifths = np.full(len(data.labels) + 1, -1)
        self._fifths[random.permutation(signs)] = np.arange(len(signs)) % FOLDS
        order = random.permutation(len(data.types))
        share = np.clip(_SAMPLED // FOLDS // len(data.labels), 2, _SAMPLED_OF_A_TYPE)
        self._sampled = np.sort(order[rank_within((FOLDS * data.types + data.folds)[order]) < share])

    def sums(self, trial: int) -> Arrays:
        """Of a fold's rows, with a sample of them, or for the later trials of the further rows that each lacks."""
        chosen = self._summed_for(trial)
        batches = ((self._sources.rows(some), self._data.types[some]) for some in _in_batches(np.flatnonzero(chosen)))
        sums = sum_up(batches, self._centre, len(self._data.labels))
        if trial < FOLDS and len(sampled := self._sampled[chosen[self._sampled]]):
            return sums | {"sample": self._sources.rows(sampled).astype(np.float16), "sampled": sampled}
        return sums

    def without(self, sums: Sequence[Arrays], rows: Array) -> list[Arrays]:
        """Each trial's sums, as if these rows had never been there."""
        left = [dict(each) for each in sums]
        for some in _in_batches(rows):
            values, types = self._sources.rows(some), self._data.types[some]
            for trial, own in enumerate(left):
                chosen = self._summed_for(trial)[some]
                less = sum_up([(values[chosen], types[chosen])], self._centre, len(self._data.labels))
                own |= {name: own[name] - less[name] for name in less}
        for own in left:
            if "sampled" in own:
                kept = ~np.isin(own["sampled"], rows)
                own |= {name: own[name][kept] for name in ("sample", "sampled")}
        return left

    def run(
        self,
        sums: Sequence[Arrays],
        invented: Arrays,
        looks: Array,
        scrambled: Array,
        likenesses: Sequence[Floats],
        unlearned: Array,
    ) -> Findings:
        """`looks` holds the typical rows, and `scrambled` any made-up clutter: by one look, and by all.

        With real clutter, `likenesses` has a fit that lacks each fold. `unlearned` are the rows that `sums` lack for
        their labels.
        """
        real, *models = self._solve_all(sums, invented)
        types, folds = self._data.types[self._sources.typical], self._data.folds[self._sources.typical]
        width, tried = len(EVIDENCE) + len(CONTEXT), np.zeros((3, len(types)), bool)
        cosines = np.zeros((3, 2, len(types), len(self._data.labels)), np.float32)
        evidence = np.zeros((3, 2, len(types), width), np.float32)
        clutter = np.full((*scrambled.shape[:2], width), np.nan, np.float32)
        likeness = np.zeros((2, len(types)), np.float32)
        for fold, chance in enumerate(map(Likeness, likenesses)):
            likeness[:, folds == fold] = [chance(rows[folds == fold]) for rows in looks]

        def try_out(trial: int) -> None:
            fold, score = trial % FOLDS, Scorer(models[trial], self._false)
            present = (folds == fold) & (np.count_nonzero(models[trial]["centres"], axis=1) > 0)[types]
            shown = {_KNOWN: present} if trial < FOLDS else {_FAMILIAR: present, _UNKNOWN: self._fifths[types] == fold}
            for kind, rows in shown.items():
                tried[kind, rows] = True
                for look in range(2):
                    cosines[kind, look, rows], evidence[kind, look, rows] = score(looks[look, rows].astype("f"))
            if trial < FOLDS:
                clutter[:, fold::FOLDS] = [score(rows[fold::FOLDS].astype("f"))[1] for rows in scrambled]

        on_all_cores(try_out, [trial for trial, model in enumerate(models) if model])
        # Among unknown types the rare count for more, since it is rare types that training misses.
        weights, named = np.ones(tried.shape), cosines.argmax(axis=3) == types
        weights[_UNKNOWN] = np.bincount(types)[types] ** -0.5
        is_sign, guesses = types != self._false, cosines[_KNOWN, 1].argmax(axis=1)

        def trial_of(kind: int, look: int) -> Trial:
            columns = evidence[kind, look], is_sign, named[kind, look], weights[kind], likeness[look]
            return Trial(self._false is not None, *(column[tried[kind]] for column in columns))

        def held_out(look: int) -> HeldOut:
            made_up = clutter[look, ~np.isnan(clutter[look, :, 0])]
            return HeldOut(trial_of(_KNOWN, look), trial_of(_UNKNOWN, look), trial_of(_FAMILIAR, look), made_up)

        wrong = np.zeros(len(types), bool)
        if self._false is not None:
            known, log_odds = np.flatnonzero(tried[_KNOWN]), clutter_log_odds(held_out(1))
            wrong[known] = find_wrong_clutter(log_odds, types[known], self._false)
            guesses[known[log_odds > 0]] = self._false
        signs = tried[_KNOWN] & is_sign & ~wrong
        wrong[signs] = find_wrong_types(cosines[_KNOWN, 1, signs], types[signs])
        wrong |= np.isin(self._sources.typical, unlearned) & tried[_KNOWN] & (guesses != types)
        tried[:, wrong] = False
        sharpness = fit_sharpness(cosines[_KNOWN, 1, signs & ~wrong], types[signs & ~wrong])
        return Findings(real, [held_out(0), held_out(1)], sharpness, wrong, np.column_stack([types, guesses])[wrong])

    def _solve_all(self, sums: Sequence[Arrays], invented: Arrays) -> list[Arrays]:
        """The real model and then each trial's, which is empty when it has fewer than two types left."""
        data, sources = self._data, self._sources
        whole = {name: reduce(np.add, (each[name] for each in sums[:FOLDS])) for name in ("gram", "totals", "counts")}
        sampled = np.concatenate([one["sampled"] for one in sums if "sampled" in one])
        sample = np.concatenate([one["sample"] for one in sums if "sample" in one], dtype=np.float32)
        details, is_sign = np.flatnonzero(sources.details)[:DETAILS], data.types[sampled] != self._false
        columns = {
            "owners": sources.column_types,
            "homes": sources.column_homes,
            "details": details,
            "hues": sources.hues,
        }

        def solve(trial: int) -> Arrays:
            left = whole
            for lacking in () if trial == _REAL else sorted({trial % FOLDS, trial}):
                left = {name: total - sums[lacking][name] for name, total in left.items()}
            if trial != _REAL and np.count_nonzero(left["counts"]) < 2:
                return {}
            hidden = self._lacks(trial, sources.column_folds, sources.column_types)
            arrays = solve_ridge(left, self._centre, self._ridge, hidden) | columns
            kept = is_sign & ~self._lacks(trial, data.folds[sampled], data.types[sampled])
            rows, types = sample[kept], data.types[sampled[kept]]
            return with_traits(with_norms(arrays, rows, types), invented, left, rows, types)

        return on_all_cores(solve, [_REAL, *range(TRIALS)])

    def _lacks(self, trial: int, folds: Array, types: Array) -> Array:
        """Which rows or words, of these folds and types, a trial lacks."""
        lacking: Array = (folds == trial % FOLDS) | ((self._fifths[types] == trial % FOLDS) & (trial >= FOLDS))
        return lacking & (trial != _REAL)

    def _summed_for(self, trial: int) -> Array:
        in_fold: Array = self._data.folds == trial % FOLDS
        return in_fold if trial < FOLDS else ~in_fold & (self._fifths[self._data.types] == trial - FOLDS)


def _in_batches(rows: Array) -> Iterator[Array]:
    return (rows[start : start + _ROWS_AT_ONCE] for start in range(0, len(rows), _ROWS_AT_ONCE))
