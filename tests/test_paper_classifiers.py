"""The second paper's classifiers against LIBLINEAR, and as models."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from signbeam.classifiers.base import TrainingSet
from signbeam.classifiers.binary import BinarySolver, Products
from signbeam.classifiers.larank import LaRank, Learner, run_epochs
from signbeam.classifiers.multiclass import CrammerSinger, Dual, solve_batch
from signbeam.classifiers.one_vs_rest import OneVsRest, Tree
from signbeam.classifiers.platt import fit_sigmoid, logistic
from signbeam.crops import load_crops
from signbeam.errors import SignbeamError
from signbeam.online import OnlineModel, learns_online
from signbeam.pipeline import jobs
from signbeam.reading.inputs import open_inputs
from signbeam.recipes import load_recipe
from signbeam.training.folds import deal_folds

CLASSIFIERS = [OneVsRest(), Tree(), CrammerSinger(), LaRank(epochs=2)]
each_classifier = pytest.mark.parametrize("classifier", CLASSIFIERS, ids=lambda classifier: classifier.kind)


def blobs(count, noise, seed, kinds=5):
    """Rows that share a large mean, as histograms do."""
    centres, types = np.random.default_rng(0).normal(1, 1, (kinds, 24)), np.arange(count) % kinds
    return (centres[types] + np.random.default_rng(seed).normal(0, noise, (count, 24))).astype(np.float32), types


def training_set(rows, types, groups=None, families=("x", "x", "y", "y", None)):
    labels, groups = list("abcde"[: types.max() + 1]), np.arange(len(rows)) if groups is None else groups
    folds = deal_folds(groups, types, 5, 0)
    return TrainingSet(labels, list(families[: len(labels)]), types, groups, folds, [lambda: rows])


def fit(classifier, data):
    return classifier.assemble(data, [classifier.solve(data, task) for task in range(classifier.task_count(data))])


def judge(classifier, fitted, rows, labels="abcde"):
    return classifier.judge(fitted.arrays, labels)(None, lambda _: rows)


@pytest.mark.parametrize(("gram_rows", "limit"), [(1000, 1000), (0, 1000), (0, 256)], ids=["gram", "rows", "full set"])
def test_binary_svms_match_liblinear(gram_rows, limit):
    matrix, types = blobs(700, 2, seed=1)
    rows = np.flatnonzero(types != 4)
    positive, costs = types[rows] == 0, np.array([0.001, 0.02])
    allowed = np.array([np.ones(len(rows), bool), np.arange(len(rows)) % 3 > 0])
    products, coefficients = Products(matrix, gram_rows), np.zeros(allowed.shape, np.float32)
    scores = BinarySolver(products, rows, positive, limit=limit).solve(costs, allowed, coefficients, tolerance=1e-4)
    for problem, weights in enumerate(products.weights(rows, coefficients)):
        oracle = LinearSVC(C=costs[problem], fit_intercept=False, dual=False, tol=1e-8)
        oracle.fit(matrix[rows][allowed[problem]], positive[allowed[problem]])
        np.testing.assert_allclose(weights, oracle.coef_[0], atol=1e-3)
        np.testing.assert_allclose(scores[problem], oracle.decision_function(matrix[rows]), atol=5e-3)


@pytest.mark.parametrize("gap", [1, 1000], ids=["overlapping", "far apart"])
def test_platt_is_logistic_regression_on_softened_targets(gap):
    positive = np.arange(200) < 20
    scores = np.random.default_rng(0).normal(size=200) + gap * positive
    targets = np.where(positive, 21 / 22, 1 / 182)
    oracle = LogisticRegression(alpha=1e-12, solver="newton-cholesky", tol=1e-10)
    oracle.fit(np.tile(scores, 2)[:, None], np.arange(400) < 200, np.append(targets, 1 - targets))
    slope, offset, _ = fit_sigmoid(scores, positive)
    np.testing.assert_allclose(
        logistic(slope * scores + offset), oracle.predict_proba(scores[:, None])[:, 1], atol=1e-5
    )


@pytest.mark.parametrize(
    "solve",
    [lambda dual, rows: solve_batch(dual, rows, 0, 1e-4), lambda dual, rows: run_epochs(dual, rows, 300, 0)],
    ids=["batch", "larank"],
)
def test_the_dual_objective_reaches_the_crammer_singer_optimum(solve):
    (rows, types), cost = blobs(200, 2, seed=1), 0.01
    oracle = LinearSVC(C=cost, multi_class="crammer_singer", fit_intercept=False, tol=1e-7, random_state=0)
    scores = oracle.fit(rows, types).decision_function(rows)
    own = np.eye(5, dtype=bool)[types]
    optimum = (oracle.coef_**2).sum() / 2 + cost * ((scores + ~own).max(axis=1) - scores[own]).sum()
    dual = Dual.start(rows, types, 5, cost)
    solve(dual, np.arange(200))
    assert dual.objective() == pytest.approx(optimum, rel=1e-4)
    np.testing.assert_allclose(dual.weights, oracle.coef_, atol=1e-3)
    np.testing.assert_allclose(dual.weights, dual.betas.T @ rows, atol=1e-5)
    np.testing.assert_allclose(dual.betas.sum(axis=1), 0, atol=1e-6)
    assert (dual.betas <= np.float32(cost) * own).all()


def test_larank_gains_with_every_epoch_and_most_in_the_first():
    objectives = []
    for epochs in (1, 2, 10):
        dual = Dual.start(*blobs(400, 2, seed=1), 5, 0.01)
        run_epochs(dual, np.arange(400), epochs, 0)
        objectives.append(dual.objective())
    assert objectives[2] / 2 < objectives[0] < objectives[1] < objectives[2]


@each_classifier
def test_confidence_means_what_it_says(classifier):
    fitted = fit(classifier, training_set(*blobs(600, 1.4, seed=1)))
    rows, types = blobs(3000, 1.4, seed=2)
    judgement = judge(classifier, fitted, rows)
    right, doubted = judgement.probabilities.argmax(axis=1) == types, judgement.doubts.astype(bool)
    assert right.mean() > 0.8
    assert fitted.expected["accuracy"] == pytest.approx(right.mean(), abs=0.08)
    # One type's sigmoid cannot see that its rivals are weak, so it may understate. None may overstate.
    understatement = right.mean() - judgement.probabilities.max(axis=1).mean()
    assert -0.04 < understatement < (0.25 if classifier.kind in ("ovr", "tree") else 0.08)
    assert right[~doubted].mean() > 0.95 > 0.8 > right[doubted].mean()
    assert judgement.probabilities.sum(axis=1).max() < 1.0001


@each_classifier
def test_results_depend_on_neither_the_batch_nor_the_run_nor_the_scale(classifier):
    rows, types = blobs(200, 1, seed=1)
    fitted = fit(classifier, training_set(rows, types))
    together = judge(classifier, fitted, rows).probabilities
    np.testing.assert_array_equal(together, [judge(classifier, fitted, row[None]).probabilities[0] for row in rows])
    np.testing.assert_equal(fit(classifier, training_set(rows, types)).arrays, fitted.arrays)
    scaled = fit(classifier, training_set(rows * 64, types))
    np.testing.assert_allclose(judge(classifier, scaled, rows * 64).probabilities, together, atol=1e-3)


@each_classifier
def test_a_type_with_one_physical_sign_is_learned(classifier):
    rows, types = blobs(100, 0.5, seed=1)
    fitted = fit(classifier, training_set(rows, types, np.where(types == 1, -1, np.arange(100))))
    rows, types = blobs(100, 0.5, seed=2)
    right = judge(classifier, fitted, rows).probabilities.argmax(axis=1) == types
    assert right[types == 1].mean() >= 0.9
    assert right[types != 1].mean() >= 0.98


@each_classifier
@pytest.mark.parametrize("kinds", [1, 2])
@pytest.mark.parametrize("scale", [0, 1], ids=["blank", "distinct"])
def test_one_row_a_type_gives_a_sound_model(classifier, kinds, scale):
    rows, types = blobs(kinds, 0.5, seed=1, kinds=kinds)
    fitted = fit(classifier, training_set(rows * scale, types))
    judgement = judge(classifier, fitted, rows * scale, "ab"[:kinds])
    assert np.isfinite(judgement.probabilities).all()
    if scale:
        np.testing.assert_array_equal(judgement.probabilities.argmax(axis=1), types)
    elif kinds > 1:
        assert judgement.doubts.all()


def test_cross_validation_keeps_a_signs_views_together():
    """Labels are noise, so only a copy in another fold could make a held-out row look easy."""
    rows, groups = np.random.default_rng(0).random((60, 200), np.float32), np.arange(300) // 5
    assert fit(OneVsRest(), training_set(rows[groups], groups % 2, groups)).expected["accuracy"] < 0.8


def test_the_tree_never_leaves_the_family_that_it_chose():
    arrays = {"weights": np.eye(4, dtype=np.float32), "bias": np.zeros(4, np.float32), "branches": np.array([0, 0, 1])}
    # The first family narrowly wins, though it is unsure of either of its types.
    judgement = Tree().judge(arrays, "abc")(None, lambda _: np.array([[1, 0.9, -1, -0.5]], np.float32))
    assert judgement.probabilities.argmax() == 1
    assert judgement.doubts[0] == "confidence is under 0.7"


def test_a_tree_without_families_says_so():
    assert "--catalogue" in fit(Tree(), training_set(*blobs(50, 1, seed=1), families=[None] * 5)).warnings[0]


def test_a_learner_gains_a_type_keeps_the_others_and_loses_one():
    settings, (rows, types) = LaRank(epochs=1, kept_patterns=60), blobs(500, 1, seed=1)
    learner = Learner(settings, fit(settings, training_set(rows[types < 4], types[types < 4])).arrays, "abcd")

    def recall(learner):
        rows, types = blobs(500, 1, seed=2)
        guesses = np.array([learner.labels[learner.probabilities(row).argmax()] for row in rows])
        return np.array([np.mean(guesses[types == kind] == label) for kind, label in enumerate("abcde")])

    for row in rows[types == 4]:
        learner.learn(row, "e")
    assert recall(learner).min() > 0.85
    learner.remove("b")
    saved = learner.arrays()
    assert len(saved["patterns"]) <= 60
    np.testing.assert_allclose(saved["betas"].sum(axis=1), 0, atol=1e-6)
    with pytest.raises(ValueError, match="do not fit"):
        Learner(settings, saved | {"pattern_types": saved["pattern_types"] + 4}, learner.labels)
    resumed = Learner(settings, saved, learner.labels)
    for row, kind in zip(rows[types != 1], types[types != 1], strict=True):
        resumed.learn(row, "abcde"[kind])
    np.testing.assert_allclose(recall(resumed), [1, 0, 1, 1, 1], atol=0.07)


@pytest.mark.parametrize("name", ["hog-rgb-ovr", "lbp-ycbcr-tree", "icf-luv-cs", "gist-gray-larank"])
def test_a_preset_trains_saves_and_classifies(name, labelled, survey, tmp_path):
    model = jobs.train(open_inputs(labelled), tmp_path / "model", load_recipe(name))
    results = model.classify_table(pq.read_table(survey))
    right = pc.equal(results["predicted_label"], results["label"]).to_numpy()
    accepted = results["status"].to_numpy() != "unreliable"
    assert right[accepted].mean() > right.mean() > 0.75
    assert 0.3 < accepted.mean() < 1


@pytest.mark.parametrize("per_family", [False, True])
def test_an_online_model_predicts_before_it_learns_in_batches_of_any_size(per_family, labelled, survey, tmp_path):
    model = jobs.train(open_inputs(labelled), tmp_path / "model", load_recipe("hog-gray-larank"), per_family=per_family)
    table = pq.read_table(survey)
    common = pc.mode(pc.dictionary_encode(table["label"].combine_chunks()).indices)[0]["mode"]
    renamed = pc.equal(table["label"], table["label"].unique()[common.as_py()])
    images = table["image"].to_pylist()
    images[3] = b"not an image"
    table = table.drop_columns("image").append_column("image", pa.array(images))
    labels, families = pc.if_else(renamed, "new", table["label"]).to_pylist(), table["family"].to_pylist()

    def predictions(size, labels):
        online, results = OnlineModel(model), []
        for at in range(0, len(table), size):
            rows = slice(at, at + size)
            results += online.learn(load_crops(table[rows]), labels[rows], families[rows]).as_results()
        return [(result.label, result.status) for result in results], online

    untaught = model.classify_table(table).select(["predicted_label", "status"]).to_pylist()
    assert predictions(1000, [None] * len(table))[0] == [tuple(row.values()) for row in untaught]
    taught, online = predictions(1000, labels)
    assert taught == predictions(7, labels)[0]
    guesses = [guess for (guess, _), label in zip(taught, labels, strict=True) if label == "new"]
    assert guesses[0] != "new"
    assert guesses[len(guesses) // 2 :].count("new") > len(guesses) / 4
    assert "new" in online.labels
    assert "new" not in model.labels
    online.remove("new")
    assert not any("new" in member.labels for member in online.members())


def test_other_classifiers_refuse_to_learn_online(model):
    assert not learns_online(model)
    with pytest.raises(SignbeamError, match="hog-rgb-larank"):
        OnlineModel(model)
