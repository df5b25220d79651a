"""From held-out confidence to the threshold for accepting a result."""

import numpy as np

from signbeam.arrays import Array, Floats
from signbeam.classifiers.confidence import HeldOut, Outcome, chances

# The shares of unknown types that the threshold aims to send to review, each with the most known signs it is worth.
# The first is high because held-out types flatter a model: its hardest twins are those that training lacks.
_AIMS = ((0.99, 0.1), (0.9, 0.5))
# Those must also fit a budget, which grows with the model's mistakes.
_REVIEWS_FOR_A_MISTAKE = 6
# The smallest budget, by the number of held-out crops. Mistakes are no guide here: they fall when a type's twin is
# missing from training. A small training set also has the most to gain from the labels that review gives.
_SIZES, _SMALLEST_BUDGETS = (4000, 20_000), (0.08, 0.01)
_UNSEEN_MISTAKES = 2  # A small training set can be lucky.
_FEWEST_LOST = 2  # It can be unlucky too, and one hopeless sign should not set the threshold for all.
# As multiples of the target's chance of a mistake. Results with less than the first are clear cases, not worth a
# review. None with more doubt than the second is accepted, unless held-out crops show that the target allows it.
_CLEAR, _PLAUSIBLE = 10, 50


def choose_threshold(held_out: HeldOut, calibration: Floats, target: float) -> float:
    """The lowest confidence that meets the target precision, and turns unknown types away.

    Only real signs count. The share of false detections in training says nothing of a survey's, and some of them are
    signs that the annotation missed. Signs that are named wrongly and signs that are set aside each have the target's
    allowance.
    """
    known, unknown = held_out.known, held_out.unknown
    confidence, right, aside = Outcome._make(column[known.is_sign] for column in known.outcome(calibration))
    chance = chances(known.evidence[known.is_sign], calibration)[2]
    threshold = max(
        _precise_from(confidence[~aside], right[~aside], chance[~aside], 1 - target),
        _precise_from(confidence, ~aside, ~aside, max(1 - target, _FEWEST_LOST / max(len(aside), 1))),
    )
    if len(unknown.weights) and len(right):
        strangers = unknown.outcome(calibration).confidence
        mistakes = np.count_nonzero(~right) + _UNSEEN_MISTAKES
        budget = max(_REVIEWS_FOR_A_MISTAKE * mistakes / len(right), np.interp(len(right), _SIZES, _SMALLEST_BUDGETS))
        for aim, worth in _AIMS:
            caught = np.quantile(strangers, aim, weights=unknown.weights, method="inverted_cdf")
            threshold = max(threshold, float(min(caught, np.quantile(confidence, min(budget, worth)))))
    return max(threshold, 0.5)


def _precise_from(confidence: Floats, right: Array, chance: Floats, allowance: float) -> float:
    """The lowest confidence that is shown to keep mistakes to the `allowance`, or else estimated to."""
    order, plausible = np.argsort(-confidence, kind="stable"), 1 - _PLAUSIBLE * allowance
    if not len(order):
        return plausible
    confidence, allowed = confidence[order], allowance * np.arange(1, len(order) + 1)
    seen, expected = np.cumsum(~right[order]), np.cumsum(1 - chance[order])
    # More mistakes than were seen, since they come in runs, the views of one sign, and so a count can be lucky.
    shown = confidence[seen + 3 * np.sqrt(seen) + 1 <= allowed].min(initial=1)
    clear = confidence[np.argmax(_CLEAR * allowed - expected)]
    # The count is noisy, and with few mistakes to learn from the model is too cautious.
    estimated = confidence[(seen + expected) / 2 <= allowed].min(initial=clear)
    return float(min(shown, max(estimated, plausible)))
