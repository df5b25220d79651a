"""Telling wrong labels from the model's own mistakes, where the truth is known."""

import numpy as np
import pytest

from signbeam.classifiers.wrong_labels import find_wrong_labels

TYPES, ROWS = 20, 10_000


def held_out(seed, blur):
    """Each crop's cosines and true type. The more `blur`, the more crops are unclear and so mistaken."""
    random = np.random.default_rng(seed)
    types = random.integers(TYPES, size=ROWS)
    scores = np.eye(TYPES)[types] + random.normal(size=(ROWS, TYPES)) * random.exponential(blur, (ROWS, 1))
    return scores / np.linalg.norm(scores, axis=1, keepdims=True), types


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("share", [0.005, 0.02, 0.08])
def test_most_wrong_labels_are_found_and_few_mistakes_are_excused(seed, share):
    cosines, types = held_out(seed, 0.1)
    wrong = np.random.default_rng([seed, 1]).random(ROWS) < share
    found = find_wrong_labels(cosines, (types + wrong) % TYPES)
    mistaken = ~wrong & (cosines.argmax(axis=1) != types)
    assert found[wrong].mean() > 0.75
    # No more than the count's own sampling error.
    assert mistaken.sum() > 100 and found[mistaken].sum() < 2 * np.sqrt(wrong.sum())
    assert not found[~wrong & ~mistaken].any()


@pytest.mark.parametrize("blur", [0, 0.1, 0.2, 0.5, 100])
def test_hard_crops_are_not_blamed_on_their_labels(blur):
    assert not find_wrong_labels(*held_out(0, blur)).any()


def test_a_type_that_is_always_taken_for_its_twin_stays_a_mistake():
    cosines, types = held_out(0, 0.05)
    types[np.flatnonzero(types == 0)[:50]] = TYPES
    assert not find_wrong_labels(np.pad(cosines, ((0, 0), (0, 1))), types).any()
