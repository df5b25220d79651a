"""The tuned kernels against plain arithmetic."""

import cv2
import numpy as np
import pytest

from signbeam.classifiers.evidence import Scorer, with_norms
from signbeam.classifiers.ridge import scatter_within, solve_ridge, sum_up
from signbeam.features.gradients import polar_gradients
from signbeam.features.sift import dense_sift
from signbeam.matching import SCALE, Matcher
from signbeam.patches import Crops
from signbeam.products import Affine
from signbeam.training.outlines import on_sign


def unit(random, *shape):
    vectors = random.normal(size=shape).astype("f")
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


@pytest.mark.parametrize(("words", "points", "dimension"), [(1, 1, 64), (65, 7, 64), (300, 50, 128)])
def test_matching_agrees_with_exact_distances(words, points, dimension):
    random = np.random.default_rng(words)
    codebook, descriptors = unit(random, words, dimension), unit(random, 5, points, dimension)
    exact = ((descriptors[:, :, None] - codebook) ** 2).sum(axis=3) / 2
    matcher = Matcher(codebook)
    assert np.abs(matcher.best_matches(descriptors) / SCALE**2 - exact.min(axis=1)).max() < 0.02
    chosen = np.take_along_axis(exact, matcher.nearest_words(descriptors)[:, :, None], axis=2)[:, :, 0]
    assert (chosen - exact.min(axis=2)).max() < 0.02


def test_words_meet_only_the_points_near_them():
    random = np.random.default_rng(0)
    codebook, descriptors = unit(random, 128, 64), unit(random, 3, 9, 64)
    near = np.repeat([np.arange(9) < 3, np.arange(9) >= 3], 64, axis=0)
    found = Matcher(codebook, near).best_matches(descriptors)
    assert (found[:, :64] == Matcher(codebook[:64]).best_matches(descriptors[:, :3].copy())).all()
    assert (found[:, 64:] == Matcher(codebook[64:]).best_matches(descriptors[:, 3:].copy())).all()


def test_products_are_right_and_ignore_the_batch():
    random = np.random.default_rng(0)
    rows, weights, bias = (random.normal(size=shape).astype("f") for shape in ((13, 301), (301, 19), 19))
    product = Affine(weights, bias)
    assert np.allclose(product(rows), rows @ weights + bias, atol=1e-4)
    assert (product(rows) == np.vstack([product(row[None]) for row in rows])).all()


@pytest.mark.parametrize("side", [30, 40, 41])
def test_a_patch_is_a_bilinear_resize_of_its_box(side):
    image = np.random.default_rng(0).integers(0, 256, (70, 90, 4), np.uint8)
    patch = Crops.pack([image], [(10, 5, 80, 65)]).patches(side)[0].transpose(1, 2, 0)
    assert np.abs(patch - cv2.resize(image[5:65, 10:80, :3].astype("f"), (side, side))).max() < 0.1


def test_chosen_descriptors_are_those_of_the_whole_grid():
    planes, points = np.random.default_rng(0).random((2, 1, 48, 48), "f"), np.array([40, 3, 80])
    assert (dense_sift(planes, 4, 4, points) == dense_sift(planes, 4, 4)[:, points]).all()


def cosines_of(arrays, rows, types):
    columns = {"owners": np.full(rows.shape[1], -1), "homes": np.zeros((rows.shape[1], 2)), "details": np.zeros(0, int)}
    traits = {"traits": np.zeros((rows.shape[1], 1)), "trait_leeways": np.ones((len(arrays["means"]), 2))}
    traits["hues"] = np.zeros(rows.shape[1])
    return Scorer(with_norms(arrays | columns | traits, rows, types), None)(rows)[0]


def test_ridge_from_sums_spans_what_scikit_learn_fits():
    from sklearn.linear_model import Ridge

    random = np.random.default_rng(0)
    types = random.integers(4, size=400)
    rows = (random.normal(size=(4, 32))[types] + random.normal(size=(400, 32)) + 5).astype("f")
    hidden, centre = np.arange(32) < 6, rows[0]
    sums = sum_up([(rows[:150], types[:150]), (rows[150:], types[150:])], centre, 4)
    arrays = solve_ridge(sums, centre, 0.1, hidden)
    expected = Ridge(0.1 * 400 * rows[:, ~hidden].var(axis=0).mean()).fit(rows[:, ~hidden], np.eye(4)[types]).coef_.T
    assert not arrays["weights"][hidden].any()
    found = arrays["weights"][~hidden]
    assert np.allclose(expected @ np.linalg.lstsq(expected, found, rcond=1e-4)[0], found, atol=1e-3)
    assert (cosines_of(arrays, rows, types).argmax(axis=1) == types).mean() > 0.99


def test_scatter_from_sums_agrees_with_numpy():
    random = np.random.default_rng(0)
    types, columns = random.choice([0, 1, 3], 300), np.r_[:20, 370:400, 880:900]
    rows = (3 * random.normal(size=(4, 900))[types] + random.normal(size=(300, 900))).astype("f")
    gaps = np.vstack([rows[types == index] - rows[types == index].mean(axis=0) for index in (0, 1, 3)])[:, columns]
    found = scatter_within(sum_up([(rows, types)], rows[0], 4), columns)
    assert np.allclose(found, gaps.T @ gaps / 300, atol=1e-3)


def test_a_type_whose_rows_are_subtracted_never_wins():
    random = np.random.default_rng(0)
    types = random.integers(4, size=600)
    rows = (random.normal(size=(4, 500))[types] + random.normal(size=(600, 500))).astype("f")
    whole = sum_up([(rows[:250], types[:250]), (rows[250:], types[250:])], rows[0], 4)
    lacking = sum_up([(rows[types == 3], types[types == 3])], rows[0], 4)
    left = {name: whole[name] - lacking[name] for name in whole}
    cosines = cosines_of(solve_ridge(left, rows[0], 0.1, np.zeros(500, bool)), rows, types)
    assert (cosines[:, 3] < -1).all() and (cosines.argmax(axis=1) == types)[types < 3].all()


@pytest.mark.parametrize("side", [24, 41, 47])
def test_gradients_agree_with_numpy(side):
    planes, polar = np.random.default_rng(side).random((3, side, side), "f"), np.empty((2, side * side), "f")
    polar_gradients(planes, polar)
    down, across = np.gradient(planes, axis=(1, 2))
    gradients = (across + 1j * down).reshape(3, -1)
    steepest = gradients[abs(gradients).argmax(axis=0), np.arange(side * side)]
    assert np.allclose(polar[0] * np.exp(2j * np.pi * polar[1]), steepest, atol=1e-4)


def test_a_contour_comes_before_the_familys_shape():
    points = np.array([(0.1, 0.1), (0.5, 0.5), (0.85, 0.9)])
    top_left = [0, 0, 0.3, 0, 0.3, 0.3, 0, 0.3]
    assert on_sign(points, [None, top_left], "red_triangle").tolist() == [[False, True, True], [True, False, False]]
    assert on_sign(points, [None], "Blue circle").tolist() == [[False, True, False]]
    assert on_sign(points, [None], None).all()
