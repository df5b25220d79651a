"""The default classifier: ridge scores, calibrated confidence, and more looks at crops that one leaves in doubt."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field

from signbeam.arrays import Array, Arrays, Floats
from signbeam.classifiers.base import (
    Classifier,
    Fitted,
    Judge,
    Judgement,
    Sources,
    TrainingSet,
    expectations,
    softmax,
)
from signbeam.classifiers.confidence import Trial, calibrate, chances
from signbeam.classifiers.evidence import Scorer
from signbeam.classifiers.likeness import Likeness, fit_likeness
from signbeam.classifiers.threshold import choose_threshold
from signbeam.classifiers.traits import invent_traits
from signbeam.classifiers.trials import TRIALS, Trials
from signbeam.classifiers.wrong_labels import describe_wrong_labels, rows_to_unlearn
from signbeam.features.description import Description
from signbeam.patches import Crops
from signbeam.records import FALSE_DETECTION, false_index
from signbeam.training.augmenting import scramble

_ROWS_AT_ONCE = 512
_CROPS_FOR_A_SCRAMBLE = 6
# The tasks that follow those of the trials. The second is only for a training with clutter.
_TRAITS, _LIKENESS = TRIALS, TRIALS + 1
# From the third on, each look is zoomed and shifted by these shares of the box.
_NUDGES = ((1.06, 0.015), (0.94, -0.015), (1, 0.03))
# One look settles a crop from the confidence above which more looks change at most these shares of results.
_KNOWN_CHANGED, _UNKNOWN_CHANGED = 1e-4, 0.01
# Below this share of wrong labels they do little harm, and many are rare variants that the model should learn.
_WRONG_FOR_A_REFIT = 0.01
_DOUBTS = np.array([None, "low confidence", "unlike any known type"], object)


class Discriminant(Classifier):
    kind: Literal["discriminant"] = "discriminant"
    target_precision: float = Field(0.999, ge=0.5, lt=1)
    ridge: float = Field(0.01, ge=0.001)
    looks: int = Field(4, ge=1, le=2 + len(_NUDGES))

    def task_count(self, data: TrainingSet) -> int:
        return _first_looks(data) + -(-len(_sources(data).typical) // _ROWS_AT_ONCE)

    def solve(self, data: TrainingSet, task: int) -> Arrays:
        """The sums of what one trial lacks, the traits, the likeness, or some typical crops by one look and by all."""
        if task < TRIALS:
            return self._trials(data).sums(task)
        sources, batch = _sources(data), task - _first_looks(data)
        if task == _TRAITS:
            return invent_traits(data, sources)
        if batch < 0:
            return {"fits": fit_likeness(data, sources)}
        crops = sources.crops(sources.typical[batch * _ROWS_AT_ONCE :][:_ROWS_AT_ONCE])
        shown = {"looks": crops}
        if FALSE_DETECTION not in data.labels:
            shown["scrambled"] = scramble(crops[::_CROPS_FOR_A_SCRAMBLE], np.random.default_rng([data.seed, task]))

        def both_depths(some: Crops) -> Array:
            first = sources.describe.as_posed(aligned := sources.describe.align(some))
            return np.array([first, self._look_closer(first, aligned, sources.describe)], np.float16)

        return {name: both_depths(some) for name, some in shown.items()}

    def assemble(self, data: TrainingSet, solutions: Sequence[Arrays]) -> Fitted:
        seen = solutions[_first_looks(data) :]
        looks = np.concatenate([each["looks"] for each in seen], axis=1)
        scrambled = np.concatenate([each.get("scrambled", looks[:, :0]) for each in seen], axis=1)
        fits = list(solutions[_LIKENESS]["fits"]) if FALSE_DETECTION in data.labels else []
        trials, sums, invented = self._trials(data), solutions[:TRIALS], solutions[_TRAITS]
        found = trials.run(sums, invented, looks, scrambled, fits[:-1], np.zeros(0, int))
        if found.wrong.mean() >= _WRONG_FOR_A_REFIT:
            unlearned = rows_to_unlearn(found.wrong, data, _sources(data))
            found = trials.run(trials.without(sums, unlearned), invented, looks, scrambled, fits[:-1], unlearned)
        held_out = found.held_out
        known, unknown = [each.known for each in held_out], [each.unknown for each in held_out]
        calibrations = np.array([calibrate(each) for each in held_out])
        threshold = choose_threshold(held_out[1], calibrations[1], self.target_precision)
        (quick, quickly_right, _), (close, closely_right, _) = map(Trial.outcome, known, calibrations, strict=True)
        (quick_unknown, *_), (close_unknown, *_) = map(Trial.outcome, unknown, calibrations, strict=True)
        settled = max(
            threshold,
            _above_all_but(quick, closely_right & ~quickly_right, _KNOWN_CHANGED),
            _above_all_but(quick_unknown, close_unknown < threshold, _UNKNOWN_CHANGED),
        )
        right = np.where(quick >= settled, quickly_right, closely_right)
        accepted = (quick >= settled) | (close >= threshold)
        if not known[1].is_sign.any():  # Clutter alone says nothing of a survey.
            right, accepted = right[:0], accepted[:0]
        expected = expectations(right, accepted) | {"threshold": threshold}
        if len(right):
            expected["second_look_share"] = float((quick < settled).mean())
            expected["wrong_labels"] = len(found.wrong_labels)
        if len(close_unknown):
            caught = (quick_unknown < settled) & (close_unknown < threshold)
            expected["unknown_caught"] = float(np.average(caught, weights=unknown[1].weights))
        limits = np.array([threshold, settled, found.sharpness], np.float32)
        arrays = (
            found.model | {"calibrations": calibrations, "limits": limits} | ({"likeness": fits[-1]} if fits else {})
        )
        warnings = describe_wrong_labels(found.wrong_labels, data.labels) + self._warnings(right[accepted])
        return Fitted(arrays, expected, warnings)

    def judge(self, arrays: Arrays, labels: Sequence[str]) -> Judge:
        score, (threshold, settled, sharpness) = Scorer(arrays, false_index(labels)), arrays["limits"]
        likeness = None if score.false is None else Likeness(arrays["likeness"])

        def weigh(rows: Floats, look: int) -> tuple[Floats, Array]:
            cosines, evidence = score(rows)
            false, known, right = chances(evidence, arrays["calibrations"][look])
            probabilities = ((1 - false) * known)[:, None] * _share_out(sharpness * cosines, right)
            if likeness is None:
                return probabilities, (1 - false) * known < right
            probabilities[:, score.false] = aside = false * (1 - likeness(rows))
            unknown = (1 - false) * (1 - known) + false - aside
            return probabilities, unknown > np.maximum(1 - right, np.minimum(aside, 1 - aside))

        def judge(crops: Crops, describe: Description) -> Judgement:
            rows = describe.as_posed(crops := describe.align(crops))
            probabilities, strange = weigh(rows, 0)
            if len(open_ := np.flatnonzero(probabilities.max(axis=1) < settled)):
                closer = self._look_closer(rows[open_], crops[open_], describe)
                probabilities[open_], strange[open_] = weigh(closer, 1)
            return Judgement(probabilities, _DOUBTS[(probabilities.max(axis=1) < threshold) * (1 + strange)])

        return judge

    def _look_closer(self, first: Floats, aligned: Crops, describe: Description) -> Floats:
        """The mean of the `first` rows and those of the further looks.

        One is at the box as given, since a half-hidden sign can mislead the alignment. The rest are aligned once more.
        """
        again = describe.align(aligned)
        nudged = (again.moved(np.array([[[zoom, 0, shift], [0, zoom, shift]]])) for zoom, shift in _NUDGES)
        views = [replace(aligned, poses=None), *nudged][: self.looks - 1]
        return sum(map(describe.as_posed, views), first) / np.float32(self.looks)

    def _trials(self, data: TrainingSet) -> Trials:
        return data.memo.get("trials", lambda: Trials(data, _sources(data), self.ridge))

    def _warnings(self, right: Array) -> list[str]:
        target, outcome = f"{100 * self.target_precision:g}%", "Clear cases are accepted on the best estimate."
        if len(right) * (1 - self.target_precision) < 3:
            return [f"{len(right):,} accepted held-out crops are too few to show a precision of {target}. {outcome}"]
        if right.mean() < self.target_precision:
            return [f"Held-out crops show {right.mean():.3%}, short of the target precision of {target}. {outcome}"]
        return []


def _first_looks(data: TrainingSet) -> int:
    return _LIKENESS + (FALSE_DETECTION in data.labels)


def _sources(data: TrainingSet) -> Sources:
    assert data.sources is not None
    return data.sources


def _above_all_but(confidence: Floats, changed: Array, share: float) -> float:
    worst = np.sort(confidence[changed])[::-1][int(share * len(confidence)) :]
    return float(np.nextafter(worst[0], np.float32(2))) if len(worst) else 0.0


def _share_out(scores: Floats, right: Floats) -> Floats:
    """The best guess gets its chance, and the others share the rest by their scores without passing it."""
    every, best = np.arange(len(scores)), scores.argmax(axis=1)
    scores[every, best] = -1e4
    shares = np.minimum(softmax(scores) * (1 - right[:, None]), np.float32(0.999) * right[:, None])
    shares[every, best] = right
    return np.asarray(shares, np.float32)
