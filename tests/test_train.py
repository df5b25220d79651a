"""Training on data as it comes, and knowing what the model does not know."""

import io
import subprocess
import sys
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from PIL import Image

import signbeam
from signbeam.pipeline import jobs
from signbeam.pipeline.runner import Runner
from signbeam.reading.inputs import open_inputs
from signbeam.recipes import load_recipe
from signbeam.records import FALSE_DETECTION, with_column
from signbeam.synthetic import draw_survey
from signbeam.synthetic.faces import TYPES
from signbeam.training.sampling import Sampler, limits_of, merge_samples
from signbeam.transforms import ReadDetections, TrainModel

LABEL = pc.field("label")


@pytest.fixture(scope="module")
def table(labelled):
    return pq.read_table(labelled)


@pytest.fixture
def train(tmp_path, quick_recipe):
    def run(table, recipe=None, name="model", **options):
        pq.write_table(table, path := tmp_path / f"{name}.parquet")
        return jobs.train(open_inputs(path), tmp_path / name, recipe or load_recipe(quick_recipe), **options)

    return run


def scored(model, survey, wanted=None):
    table = pq.read_table(survey, filters=wanted)
    results = model.classify_table(table)
    return results["status"].to_numpy(), pc.equal(results["label"], results["predicted_label"]).to_numpy()


def test_a_model_knows_whose_words_are_whose(model, table):
    owners = Counter(np.array(model.labels)[model.members[0].codebook["word_types"]])
    assert owners == dict.fromkeys(model.labels, 50) | {FALSE_DETECTION: 250}
    counts = {label: each["rows"] for label, each in model.description["counts"]["types"].items()}
    assert counts == Counter(table["label"].to_pylist())


@pytest.mark.parametrize("name", ["model", "default_model"])
def test_order_batches_repeats_and_workers_change_nothing(name, request, table, tmp_path):
    first = request.getfixturevalue(name)
    shuffled = table.take(np.random.default_rng(0).permutation(len(table) + 50) % len(table))
    pq.write_table(shuffled, path := tmp_path / "shuffled.parquet", row_group_size=37)
    Runner(["--direct_num_workers=3"]).run(
        lambda p: p | ReadDetections(path) | TrainModel(tmp_path / "m", first.recipe)
    )
    one, other = (model.classify_table(table) for model in (first, signbeam.load_model(tmp_path / "m")))
    assert one["predicted_label"] == other["predicted_label"]
    assert np.allclose(one["confidence"], other["confidence"], atol=1e-3, rtol=0)


def test_the_first_training_of_a_python_process_gives_the_same_model(labelled, quick_recipe, cli, tmp_path):
    script = (
        "import sys, signbeam; from signbeam.pipeline import jobs; from signbeam.reading.inputs import open_inputs\n"
        "jobs.train(open_inputs(sys.argv[1]), sys.argv[2], signbeam.load_recipe(sys.argv[3]))"
    )
    subprocess.run([sys.executable, "-c", script, labelled, tmp_path / "python", quick_recipe], check=True)
    cli("train", labelled, "--model", tmp_path / "command", "--recipe", quick_recipe)
    assert signbeam.load_model(tmp_path / "python").id == signbeam.load_model(tmp_path / "command").id


def test_the_sample_is_bounded_fair_and_the_same_in_any_order(table):
    rare = table["label"][0].as_py()
    table = pa.concat_tables([table[:1], table.filter(~LABEL.isin([rare]))])
    sampler, samples = Sampler(budget=205), []
    for seed in range(3):
        parts = [table.take(rows) for rows in np.array_split(np.random.default_rng(seed).permutation(len(table)), 9)]
        census = sampler.add([])
        for part in parts:
            census = sampler.add([census, sampler.count(part)])
        samples.append(merge_samples(s for part in parts for s in sampler.take(part, limits_of(census))).examples)
    assert samples[0] == samples[1] == samples[2]
    counts = Counter(samples[0]["label"].to_pylist())
    assert counts.pop(rare) == 1 and set(counts.values()) == {10}


def test_accepted_results_are_right_and_clutter_is_set_aside(default_model, survey):
    statuses, right = scored(default_model, survey)
    accepted = statuses != "unreliable"
    assert accepted.mean() > 0.85 and right[accepted].mean() > 0.99
    assert (scored(default_model, survey, pc.equal(LABEL, FALSE_DETECTION))[0] == FALSE_DETECTION).mean() > 0.6
    assert "too few to show" in " ".join(default_model.description["warnings"])


def test_unknown_types_and_untaught_clutter_go_to_review(train, table, model, survey):
    unknown = [*(label for label in model.labels[::5] if label != FALSE_DETECTION), FALSE_DETECTION]
    trained = train(table.filter(~LABEL.isin(unknown)))
    assert (scored(trained, survey, LABEL.isin(unknown[:-1]))[0] == "unreliable").mean() > 0.8
    assert (scored(trained, survey, LABEL.isin(unknown[-1:]))[0] == "unreliable").mean() > 0.95
    assert (scored(trained, survey, ~LABEL.isin(unknown))[0] == "classified").mean() > 0.85


def test_signs_like_no_known_type_are_not_set_aside_as_clutter(train, table, survey):
    known = [label for label, kind in TYPES.items() if kind.family.startswith("red")] + [FALSE_DETECTION]
    trained = train(table.filter(LABEL.isin(known)))
    strangers, clutter = (
        scored(trained, survey, rows)[0] == FALSE_DETECTION for rows in (~LABEL.isin(known), LABEL.isin(known[-1:]))
    )
    assert strangers.mean() < 0.25 and clutter.mean() > 0.6


def test_much_clutter_and_one_crop_of_each_type_lose_few_signs(train, table, survey):
    firsts = np.unique(table["label"].to_numpy(), return_index=True)[1]
    clutter = draw_survey(20, 7, false_share=0.85).filter(LABEL == FALSE_DETECTION)
    trained = train(pa.concat_tables([table.take(firsts), clutter]))
    assert (scored(trained, survey, LABEL != FALSE_DETECTION)[0] == FALSE_DETECTION).mean() < 0.01
    assert "accuracy" not in trained.members[0].expected


def test_one_sliver_of_clutter_is_enough_to_train(train, table, survey):
    clutter = table.filter(LABEL.isin([FALSE_DETECTION]))[:1]
    sliver = with_column(clutter, "y_max", pc.add(clutter["y_min"], 1).cast(clutter["y_max"].type))
    trained = train(pa.concat_tables([table.filter(~LABEL.isin([FALSE_DETECTION])), sliver]))
    assert FALSE_DETECTION in trained.labels
    assert (scored(trained, survey, ~LABEL.isin([FALSE_DETECTION]))[0] == "classified").mean() > 0.85


def test_alignment_recovers_signs_in_misplaced_boxes(train, table, survey, quick_recipe, default_model):
    as_boxed = train(table, load_recipe(quick_recipe).model_copy(update={"alignment_steps": 0}))
    moved = pq.read_table(survey).filter(~LABEL.isin([FALSE_DETECTION]))
    step = 0.17 * (moved["x_max"].to_numpy() - moved["x_min"].to_numpy())
    for edge in ("x_min", "x_max"):
        moved = with_column(moved, edge, pa.array(moved[edge].to_numpy() + step))
    mistaken = pc.not_equal(pc.field("predicted_label"), LABEL)
    plain, aligned = (len(model.classify_table(moved).filter(mistaken)) for model in (as_boxed, default_model))
    assert aligned < 0.6 * plain


def test_a_higher_target_raises_the_threshold(train, table, quick_recipe, default_model):
    strict = train(table, load_recipe(quick_recipe, target_precision=0.99999))
    assert strict.threshold > default_model.threshold


def test_one_crop_of_a_type_wrong_labels_and_no_boxes_or_signs(train, table, survey):
    rare = next(label for label in table["label"].to_pylist() if label != FALSE_DETECTION)
    common = table.filter(~LABEL.isin([rare]))
    labels = common["label"].to_numpy()
    labels[::40] = np.roll(labels[::40], 1)
    table = pa.concat_tables([table.filter(LABEL.isin([rare]))[:1], with_column(common, "label", pa.array(labels))])
    trained = train(table.select(["image", "label"]))
    assert rare in trained.labels and any(rare in warning for warning in trained.description["warnings"])
    results = trained.classify_table(pq.read_table(survey, columns=["image", "label"]).filter(~LABEL.isin([rare])))
    assert pc.equal(results["label"], results["predicted_label"]).to_numpy().mean() > 0.93


def test_wrong_labels_are_reported_and_cost_little_review(train, table, survey, default_model):
    labels = table["label"].to_numpy()
    wrong = np.flatnonzero(labels != FALSE_DETECTION)[::20]
    labels[wrong] = np.random.default_rng(0).permutation(labels[wrong])
    trained = train(with_column(table, "label", pa.array(labels)))
    assert trained.members[0].expected["wrong_labels"] == pytest.approx(len(wrong), rel=0.3)
    assert any("wrongly labelled" in warning for warning in trained.description["warnings"])
    assert not any("wrongly labelled" in warning for warning in default_model.description["warnings"])
    (statuses, right), (usual, _) = (
        scored(each, survey, LABEL != FALSE_DETECTION) for each in (trained, default_model)
    )
    assert (statuses == "classified").mean() > (usual == "classified").mean() - 0.15
    assert right[statuses == "classified"].mean() > 0.99


def test_signs_with_wrong_labels_are_not_learned(train, table):
    labels, signs = table["label"].to_numpy(), table["sign_id"].to_numpy()
    random, real = np.random.default_rng(0), labels != FALSE_DETECTION
    wrong = np.isin(signs, random.permutation(np.unique(signs[real]))[:8])
    types = np.unique(labels[real])
    labels[wrong] = types[np.searchsorted(types, labels[wrong]) - 7]
    results = train(with_column(table, "label", pa.array(labels))).classify_table(table.filter(wrong))
    named = results.filter((pc.field("status") == "classified") & (pc.field("predicted_label") == LABEL))
    assert len(named) > 0.7 * len(results)


def test_labels_swapped_between_signs_and_clutter_do_not_stop_it_being_set_aside(train, table, survey):
    labels = table["label"].to_numpy()
    clutter = np.flatnonzero(labels == FALSE_DETECTION)[::12]
    signs = np.random.default_rng(0).permutation(np.flatnonzero(labels != FALSE_DETECTION))[: len(clutter)]
    labels[clutter], labels[signs] = labels[signs], labels[clutter]
    trained = train(with_column(table, "label", pa.array(labels)))
    assert (scored(trained, survey, LABEL == FALSE_DETECTION)[0] == FALSE_DETECTION).mean() > 0.45
    assert (scored(trained, survey, LABEL != FALSE_DETECTION)[0] == FALSE_DETECTION).mean() < 0.005


def test_signs_knocked_askew_are_seldom_set_aside(default_model, survey):
    table = pq.read_table(survey, filters=LABEL != FALSE_DETECTION)
    images = []
    for data in table["image"].to_pylist():
        images.append(buffer := io.BytesIO())
        Image.open(io.BytesIO(data)).rotate(35, fillcolor="gray").save(buffer, "PNG")
    results = default_model.classify_table(with_column(table, "image", pa.array(each.getvalue() for each in images)))
    assert (results["status"].to_numpy() == FALSE_DETECTION).mean() < 0.05


@pytest.mark.parametrize("crops", [1, 30])
def test_two_types_are_enough(train, table, model, survey, crops):
    two = [label for label in model.labels if label != FALSE_DETECTION][:2]
    trained = train(pa.concat_tables(table.filter(LABEL.isin([label]))[:crops] for label in two))
    statuses, right = scored(trained, survey, LABEL.isin(two))
    assert right.mean() > 0.9 and (statuses == "classified").mean() > 0.5


def test_each_family_gets_its_own_member(train, table, survey):
    trained = train(table, load_recipe("modular-bow"), per_family=True)
    assert [member.family for member in trained.members] == sorted(set(table["family"].to_pylist()))
    assert scored(trained, survey)[1].mean() > 0.9
    stray = trained.classify([table["image"][0].as_py()], families=["green_star"])[0]
    assert stray.status == "unreliable" and "family" in stray.reason


def test_a_standard_codebook_is_as_large_as_a_modular_one(train, table, model, survey):
    trained = train(table, load_recipe("standard-bow"))
    assert trained.members[0].codebook["words"].shape == model.members[0].codebook["words"].shape
    assert scored(trained, survey)[1].mean() > 0.85
