"""Which held-out mistakes are the label's, and not the model's.

The model's mistakes gather among the crops that it finds unclear, while wrong labels fall on clear and unclear alike.
So the clearest crops show how many labels are wrong. Counted as mistakes, those would cap every confidence.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from signbeam.arrays import Array, Floats

# The share of crops that count as clear. It shrinks as mistakes grow, and none are left once a fifth are wrong.
_CLEAREST, _UNCLEAR_FOR_A_MISTAKE = 0.7, 5
# This share of the model's own mistakes pass for wrong labels, so they are taken off the count.
_CLEAR_MISTAKES = 0.03
# A crop must favour the other type over its label as much as all but this share of the right ones favour theirs.
_WEAKEST_LEAD = 0.05


def find_wrong_labels(cosines: Floats, types: Array) -> Array:
    """Marks the rows whose label is taken to be wrong, from each held-out row's cosine with each type."""
    guesses = cosines.argmax(axis=1)
    found, missed = np.zeros(len(types), bool), guesses != types
    if not missed.any() or (share := min(_CLEAREST, 1 - _UNCLEAR_FOR_A_MISTAKE * missed.mean())) <= 0:
        return found
    second, best = np.sort(cosines, axis=1)[:, -2:].T
    margins, leads = best - second, best - cosines[np.arange(len(types)), types]
    # A type that is mostly taken for one other is a twin that the model cannot tell, however clear it looks.
    _, pairs, sizes = np.unique(types * cosines.shape[1] + guesses, return_inverse=True, return_counts=True)
    open_ = missed & (2 * sizes[pairs] <= np.bincount(types)[types])
    count = np.count_nonzero(open_ & (margins >= np.quantile(margins, 1 - share))) / share
    count -= _CLEAR_MISTAKES * max(missed.sum() - count, 0)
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
