"""Confidence and the threshold, on invented evidence whose truth is known."""

import numpy as np
import pytest

from signbeam.classifiers.confidence import HeldOut, Trial, calibrate
from signbeam.classifiers.evidence import CONTEXT, EVIDENCE
from signbeam.classifiers.threshold import choose_threshold

BLUR, WORST = len(EVIDENCE) + 1, EVIDENCE.index("worst region")


def crops(seed, shortfall, count=20_000, mistaken=0.0):
    """Blur lowers the best cosine of known and unknown types alike, by far more than the `shortfall` of the unknown."""
    random, evidence = np.random.default_rng(seed), np.zeros((count, len(EVIDENCE) + len(CONTEXT)), "f")
    evidence[:, BLUR] = random.uniform(0, 4, count)
    evidence[:, 0] = 1 - 0.1 * evidence[:, BLUR] - shortfall + random.normal(0, 0.02, count)
    evidence[:, WORST] = random.normal(0, 1, count)
    return Trial(False, evidence, np.ones(count, bool), random.random(count) >= mistaken, np.ones(count))


def held_out(shortfall, count=20_000, mistaken=0.0):
    known = crops(0, 0, count, mistaken)
    return HeldOut(known, crops(1, shortfall, count, 1), crops(2, 0, count), known.evidence[:0])


def reviewed(trials, *surveys):
    threshold = choose_threshold(trials, calibration := calibrate(trials), 0.9)
    return [(survey.outcome(calibration).confidence < threshold).mean() for survey in surveys]


def test_a_blurred_known_sign_passes_where_a_sharp_unknown_one_does_not():
    known, unknown = crops(3, 0), crops(4, 0.12)
    assert (unknown.evidence[:, 0] > np.quantile(known.evidence[:, 0], 0.05)).mean() > 0.5
    of_known, of_unknown = reviewed(held_out(0.12), known, unknown)
    assert of_known < 0.02 and of_unknown > 0.9


def test_one_bad_region_is_enough_to_send_a_twin_to_review():
    trials, twins = held_out(0.2), crops(3, 0)
    trials.unknown.evidence[:5000] = crops(4, 0, 5000).evidence
    trials.unknown.evidence[:5000, WORST] -= 6
    twins.evidence[:, WORST] -= 6
    of_known, of_twins = reviewed(trials, crops(5, 0), twins)
    assert of_known < 0.02 and of_twins > 0.8


def test_a_few_close_unknown_types_among_many_plain_ones_are_worth_the_budget():
    trials = held_out(0.2, 4000)
    trials.unknown.evidence[:100] = crops(3, 0.06, 100).evidence
    of_known, of_close = reviewed(trials, crops(4, 0), crops(5, 0.06))
    assert of_known < 0.08 and of_close > 0.5


@pytest.mark.parametrize(("count", "mistaken", "budget"), [(20_000, 0, 0.01), (20_000, 0.01, 0.06), (4000, 0, 0.08)])
def test_unknown_types_that_cannot_be_told_cost_only_the_budget(count, mistaken, budget):
    trials = held_out(0.005, count, mistaken)
    assert reviewed(trials, trials.known)[0] == pytest.approx(budget, rel=0.25)


def with_clutter(seed, signs, clutter):
    """Clutter has a lower best cosine, and a higher one with false detections."""
    trial, is_sign = crops(seed, 0, signs + clutter), np.arange(signs + clutter) < signs
    claim = np.random.default_rng([seed, 1]).normal(np.where(is_sign, 0, 0.7), 0.13)
    trial.evidence[:, EVIDENCE.index("cosine with false detections")] = claim
    trial.evidence[~is_sign, 0] -= 0.2
    return Trial(True, trial.evidence, is_sign, is_sign, trial.weights)


@pytest.mark.parametrize("clutter", [20, 2000, 60_000])
def test_however_much_clutter_is_labelled_it_is_set_aside_and_signs_are_not(clutter):
    trials = HeldOut(known := with_clutter(0, 20_000, clutter), crops(1, 0, 0), known, known.evidence[:0])
    threshold = choose_threshold(trials, calibration := calibrate(trials), 0.999)
    confidence, _, aside = (survey := with_clutter(1, 20_000, 2000)).outcome(calibration)
    aside &= confidence >= threshold
    assert aside[~survey.is_sign].mean() > 0.85 and aside[survey.is_sign].mean() < 0.001


def hard_crops(seed, count, floor):
    """The chance of a mistake falls with the best cosine, though never below `floor`."""
    random, evidence = np.random.default_rng(seed), np.zeros((count, len(EVIDENCE) + len(CONTEXT)), "f")
    evidence[:, 0] = random.uniform(0, 1, count)
    named = random.random(count) > floor + 1 / (1 + np.exp(10 * evidence[:, 0] - 1))
    return Trial(False, evidence, np.ones(count, bool), named, np.ones(count))


def accepted_of_hard_crops(floor):
    trials = HeldOut(known := hard_crops(0, 20_000, floor), crops(1, 0, 0), known, known.evidence[:0])
    calibration = calibrate(trials)
    # No clutter and no unknown types, so that precision alone sets the threshold.
    calibration[[0, 1, 3, 4], -1] = -100, 100, 100, 100
    confidence, right, _ = hard_crops(1, 200_000, floor).outcome(calibration)
    return right[confidence >= choose_threshold(trials, calibration, 0.999)]


def test_hard_crops_come_near_the_target_when_more_of_them_are_reviewed():
    right = accepted_of_hard_crops(0)
    assert right.mean() > 0.997 and len(right) > 70_000


def test_clear_cases_are_accepted_where_no_threshold_meets_the_target():
    assert len(accepted_of_hard_crops(0.003)) > 70_000
