"""Telling wrong labels from the model's own mistakes, where the truth is known."""

import numpy as np
import pytest

from signbeam.classifiers.wrong_labels import find_wrong_clutter, find_wrong_types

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
    found = find_wrong_types(cosines, (types + wrong) % TYPES)
    mistaken = ~wrong & (cosines.argmax(axis=1) != types)
    assert found[wrong].mean() > 0.75
    # No more than the count's own sampling error.
    assert mistaken.sum() > 100 and found[mistaken].sum() < 2 * np.sqrt(wrong.sum())
    assert not found[~wrong & ~mistaken].any()


@pytest.mark.parametrize("blur", [0, 0.1, 0.2, 0.5, 100])
def test_hard_crops_are_not_blamed_on_their_labels(blur):
    assert not find_wrong_types(*held_out(0, blur)).any()


def test_a_type_that_is_always_taken_for_its_twin_stays_a_mistake():
    cosines, types = held_out(0, 0.05)
    types[np.flatnonzero(types == 0)[:50]] = TYPES
    assert not find_wrong_types(np.pad(cosines, ((0, 0), (0, 1))), types).any()


def clutter_and_signs(seed):
    """Each crop's log odds of being clutter, and whether it is a sign. The two overlap, as real ones do."""
    random = np.random.default_rng(seed)
    is_sign = random.random(ROWS) < 0.7
    return random.normal(np.where(is_sign, -7, 6), 3), is_sign


@pytest.mark.parametrize("seed", range(3))
def test_clutter_labelled_as_a_sign_is_found_and_so_is_the_reverse(seed):
    log_odds, is_sign = clutter_and_signs(seed)
    wrong = np.random.default_rng([seed, 1]).random(ROWS) < 0.03
    found = find_wrong_clutter(log_odds, 1 * (is_sign ^ wrong), false=0)
    assert found[wrong & is_sign].mean() > 0.7 and found[wrong & ~is_sign].mean() > 0.7
    assert found[~wrong].sum() < 2 * np.sqrt(wrong.sum())


def test_a_few_signs_that_clearly_pass_for_clutter_still_count_as_lost():
    log_odds, is_sign = clutter_and_signs(0)
    log_odds[np.flatnonzero(is_sign)[:4]] = 9
    assert not find_wrong_clutter(log_odds, 1 * is_sign, false=0).any()


def test_a_type_that_is_always_taken_for_clutter_still_counts_as_lost():
    log_odds, is_sign = clutter_and_signs(0)
    types = 1 * is_sign
    types[np.flatnonzero(log_odds > 6)[:50]] = 2
    assert not find_wrong_clutter(log_odds, types, false=0).any()
