"""Whether a crop that passes for clutter looks like a sign, of whatever type.

Clutter is the only broad class that the main ridge knows, so it also claims signs that resemble no known type. A second
ridge tells the training's clutter from invented signs, and the chance that it gives to a sign goes to review.
"""

from functools import reduce

import numpy as np

from signbeam.arrays import Array, Floats
from signbeam.classifiers.base import FOLDS, Sources, TrainingSet
from signbeam.classifiers.confidence import common_or_rare
from signbeam.classifiers.platt import logistic
from signbeam.classifiers.ridge import solve_ridge, sum_up
from signbeam.products import Affine
from signbeam.records import FALSE_DETECTION
from signbeam.training.augmenting import Augmentation
from signbeam.training.inventing import invent_signs

_MOST_ROWS = 6000  # of clutter, and as many invented signs
_RIDGE = 0.3
# The share of what passes for clutter that is taken to be signs.
_SIGN_SHARE = 0.005
# Little data leaves the log odds of clutter near this slope and bias on the ridge's score.
_USUAL = np.array([-8.0, 0.0])


class Likeness:
    def __init__(self, fit: Floats) -> None:
        """`fit` is the weights and then the bias of the log odds."""
        self._log_odds = Affine(fit[:-1, None], fit[-1:])

    def __call__(self, rows: Floats) -> Floats:
        """The chance that each row is a sign after all."""
        return logistic(self._log_odds(rows)[:, 0])


def fit_likeness(data: TrainingSet, sources: Sources) -> Floats:
    """A fit without each fold of the clutter, and then one with all of it."""
    false = data.labels.index(FALSE_DETECTION)
    random = np.random.default_rng([data.seed, false])
    chosen = np.sort(random.permutation(np.flatnonzero(data.types == false))[:_MOST_ROWS])
    invented = Augmentation().alter(invent_signs(sources.crops(chosen), random)[0], random)
    rows = np.vstack([sources.rows(chosen), sources.describe(invented)])
    kinds, folds = np.repeat([0, 1], len(chosen)), np.tile(data.folds[chosen], 2)
    centre = rows.mean(axis=0)
    sums = [sum_up([(rows[folds == fold], kinds[folds == fold])], centre, 2) for fold in range(FOLDS)]

    def solve(lacking: int) -> Array:
        """A score of -1 at the clutter's mean and of 1 at the signs'."""
        kept = [each for fold, each in enumerate(sums) if fold != lacking or (folds == fold).all()]
        left = {name: reduce(np.add, (each[name] for each in kept)) for name in sums[0]}
        # The clutter's own words would tell it by where they came from.
        ridge = solve_ridge(left, centre, _RIDGE, sources.column_types == false)
        clutter, signs = ridge["centres"]
        along = 2 * (signs - clutter) / (((signs - clutter) ** 2).sum() + 1e-12)
        return np.append(ridge["weights"] @ along, (ridge["bias"] - (signs + clutter) / 2) @ along)

    fits = np.array([solve(lacking) for lacking in range(FOLDS + 1)])
    scores = np.take_along_axis(rows @ fits[:, :-1].T + fits[:, -1], folds[:, None], axis=1)
    slope, bias = common_or_rare(scores[kinds == 0], scores[kinds == 1], np.ones(len(chosen)), _SIGN_SHARE, _USUAL)
    fits *= -slope
    fits[:, -1] -= bias
    return fits
