"""Which held-out mistakes are the label's, and not the model's.

The model's mistakes gather among the crops that it finds unclear, while wrong labels fall on clear and unclear alike.
So the clearest crops show how many labels are wrong. Counted as mistakes, those would cap every confidence.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from signbeam.arrays import Array, Floats
from signbeam.classifiers.base import Sources, TrainingSet
from signbeam.columns import mean_in_group

# The share of crops that count as clear. It shrinks as mistakes grow, and none are left once a fifth are wrong.
_CLEAREST, _UNCLEAR_FOR_A_MISTAKE = 0.7, 5
# This share of the model's own mistakes pass for wrong labels, so they are taken off the count.
_CLEAR_MISTAKES = 0.03
# So are one crop and this share of all that is taken for clutter: a faded or cut-off sign can pass for it clearly.
_HOPELESS_SIGNS = 0.002
# A crop must favour the other type over its label as much as all but this share of the right ones favour theirs.
_WEAKEST_LEAD = 0.05


def find_wrong_types(cosines: Floats, types: Array) -> Array:
    """Marks the signs whose label is taken to be wrong, from each held-out sign's cosine with each type."""
    guesses = cosines.argmax(axis=1)
    second, best = np.sort(cosines, axis=1)[:, -2:].T
    # A type that is mostly taken for one other is a twin that the model cannot tell, however clear it looks.
    _, pairs, sizes = np.unique(types * cosines.shape[1] + guesses, return_inverse=True, return_counts=True)
    excusable = 2 * sizes[pairs] <= np.bincount(types)[types]
    return _clearest_misses(guesses != types, excusable, best - second, best - cosines[np.arange(len(types)), types])


def find_wrong_clutter(log_odds: Array, types: Array, false: int) -> Array:
    """Marks clutter that is labelled as a sign, and the reverse, from each held-out crop's log odds of clutter."""
    found, aside = np.zeros(len(types), bool), log_odds > 0
    missed = aside != (types == false)
    excusable = ~_mostly(missed, types)
    for rows, hopeless in ((aside, 1 + _HOPELESS_SIGNS * aside.sum()), (~aside, 0)):
        margins = np.abs(log_odds[rows])
        found[rows] = _clearest_misses(missed[rows], excusable[rows], margins, margins, hopeless)
    return found


def rows_to_unlearn(wrong: Array, data: TrainingSet, sources: Sources) -> Array:
    """The `wrong` ones of the typical rows, their copies, and every view of a sign that is mostly wrong.

    Corrections stay, since a person has checked them. So does a type that would lose most of its rows.
    """
    typical, signs = sources.typical, np.unique(data.groups * len(data.labels) + data.types, return_inverse=True)[1]
    marked = np.isin(signs, signs[typical[_mostly(wrong, signs[typical])]])
    marked |= np.isin(sources.originals, sources.originals[typical[wrong]])
    return np.flatnonzero(marked & (sources.originals >= 0) & ~_mostly(marked, data.types))


def _mostly(marked: Array, groups: Array) -> Array:
    """For each row, whether over half of its group is marked."""
    most: Array = mean_in_group(groups, 1.0 * marked, groups.max(initial=0) + 1)[groups] > 0.5
    return most


def _clearest_misses(missed: Array, excusable: Array, margins: Array, leads: Array, hopeless: float = 0) -> Array:
    """A best guess is ahead of the second by its margin, and of the label by its lead."""
    found, open_ = np.zeros(len(missed), bool), missed & excusable
    if not missed.any() or (share := min(_CLEAREST, 1 - _UNCLEAR_FOR_A_MISTAKE * missed.mean())) <= 0:
        return found
    count = np.count_nonzero(open_ & (margins >= np.quantile(margins, 1 - share))) / share
    count -= _CLEAR_MISTAKES * max(missed.sum() - count, 0) + hopeless
    suspects = np.flatnonzero(open_ & (leads >= np.quantile(margins[~missed], _WEAKEST_LEAD)))
    found[suspects[np.argsort(-leads[suspects], kind="stable")[: max(int(count), 0)]]] = True
    return found


def describe_wrong_labels(pairs: Array, labels: Sequence[str]) -> list[str]:
    """A warning, if there are any, from each such crop's label and best guess."""
    commonest = Counter(map(tuple, pairs.tolist())).most_common(3)
    cases = ", ".join(f"{labels[label]} that looks like {labels[guess]} ({n:,})" for (label, guess), n in commonest)
    warning = (
        f"Held-out crops that seem wrongly labelled do not count as mistakes: {len(pairs):,}, most often {cases}. "
        "To see them, run `signbeam evaluate` on the same input with --recipe default --folds 5."
    )
    return [warning] if commonest else []
