"""Confidence and the threshold, on invented evidence whose truth is known."""

import numpy as np

from signbeam.classifiers.confidence import HeldOut, Trial, calibrate, choose_threshold
from signbeam.classifiers.ridge import CONTEXT, EVIDENCE

BLUR = len(EVIDENCE) + 1


def crops(seed, shortfall, count=4000, mistaken=0.0):
    """Blur lowers the best cosine of known and unknown types alike, by far more than the `shortfall` of the unknown."""
    random, evidence = np.random.default_rng(seed), np.zeros((count, len(EVIDENCE) + len(CONTEXT)), "f")
    evidence[:, BLUR] = random.uniform(0, 4, count)
    evidence[:, 0] = 1 - 0.1 * evidence[:, BLUR] - shortfall + random.normal(0, 0.02, count)
    return Trial(False, evidence, np.ones(count, bool), random.random(count) >= mistaken, np.ones(count))


def held_out(shortfall, mistaken=0.0):
    known = crops(0, 0, mistaken=mistaken)
    return HeldOut(known, crops(1, shortfall, mistaken=1), crops(2, 0), known.evidence[:0])


def reviewed(trials, *surveys):
    threshold = choose_threshold(trials, calibration := calibrate(trials), 0.9)
    return [(survey.outcome(calibration)[0] < threshold).mean() for survey in surveys]


def test_a_blurred_known_sign_passes_where_a_sharp_unknown_one_does_not():
    known, unknown = crops(3, 0), crops(4, 0.12)
    assert (unknown.evidence[:, 0] > np.quantile(known.evidence[:, 0], 0.05)).mean() > 0.5
    of_known, of_unknown = reviewed(held_out(0.12), known, unknown)
    assert of_known < 0.02 and of_unknown > 0.9


def test_unknown_types_that_cannot_be_told_cost_only_the_budget():
    for mistaken, budget in ((0, 0.01), (0.01, 0.063)):
        trials = held_out(0.005, mistaken)
        assert abs(reviewed(trials, trials.known)[0] - budget) < 0.25 * budget
