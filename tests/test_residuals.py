"""How rows differ from their type's mean, on invented words whose places and faults are known."""

import numpy as np
import pytest

from signbeam.classifiers.residuals import Residuals, with_residuals

TYPES, WORDS = 4, 60
RANDOM = np.random.default_rng(0)
OWNERS = np.repeat([*range(TYPES), -1], [WORDS] * TYPES + [16])
HOMES = RANDOM.uniform(-0.3, 0.3, (len(OWNERS), 2)).astype("f")
MEANS = RANDOM.random((TYPES, len(OWNERS)), "f")
SEEN = (np.arange(len(OWNERS)) % 10 > 0).astype("f")
# Like light from one side, these move the words of every type by their places.
LIGHTS = np.vstack([np.ones(len(OWNERS)), 3 * HOMES.T])


def crops(seed, count=2000):
    random = np.random.default_rng(seed)
    types = random.integers(TYPES, size=count)
    noise = random.normal(0, 0.01, (count, len(OWNERS))) + random.normal(0, 0.1, (count, 3)) @ LIGHTS
    return (MEANS[types] + noise).astype("f"), types


@pytest.fixture(scope="module")
def measure():
    return Residuals(with_residuals({"means": MEANS, "seen": SEEN, "owners": OWNERS, "homes": HOMES}, *crops(1)))


def test_distances_and_gaps_agree_with_numpy(measure):
    rows, types = crops(2, 50)
    gaps, own = (rows - MEANS[types])[:, SEEN > 0], (types[:, None] == OWNERS)[:, SEEN > 0]
    distance, gap, own_gap, _ = measure(rows, types)
    assert np.allclose(np.exp(distance), np.sqrt((gaps**2).mean(axis=1)) + 1e-3, atol=1e-5)
    assert np.allclose([gap, own_gap], [10 * gaps.mean(axis=1), 10 * gaps.mean(axis=1, where=own)], atol=1e-4)


def test_a_fault_in_one_region_stands_out_from_far_larger_changes_of_light(measure):
    rows, types = crops(3)
    usual = measure(rows, types)[-1]
    assert abs(usual.mean()) < 0.2 and usual.std() == pytest.approx(1, abs=0.2)
    in_corner = (types[:, None] == OWNERS) & (HOMES > 0.05).all(axis=1)
    faulty = measure(rows - np.float32(0.05) * in_corner, types)[-1]
    assert (faulty < np.quantile(usual, 0.01)).mean() > 0.95


def test_hidden_words_and_the_batch_change_nothing(measure):
    rows, types = crops(4, 9)
    together = measure(rows, types)
    assert (together == np.hstack([measure(rows[[at]], types[[at]]) for at in range(9)])).all()
    assert (together == measure(rows + 5 * (1 - SEEN), types)).all()
