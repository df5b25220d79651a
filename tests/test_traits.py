"""A known figure with a bar through it, on another plate or in other colours, is not the known sign."""

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from signbeam.pipeline import jobs
from signbeam.reading.inputs import open_inputs
from signbeam.recipes import load_recipe
from signbeam.synthetic.crops import photograph
from signbeam.synthetic.faces import TYPES, face

RED, BLACK = (200, 32, 43, 255), (24, 24, 24, 255)
GREEN_FOR_BLUE, BLUE_FOR_RED = (0, 2, 1), (2, 1, 0)


def barred(label, colour, left=76):
    return cv2.line(face(label, 96).copy(), (20, left), (76, 96 - left), colour, 5, cv2.LINE_AA)


def on_a_square(label):
    square = face("parking", 96).copy()
    square[6:90, 6:90] = square[8, 8]
    figure = cv2.circle(np.zeros((96, 96), np.uint8), (48, 48), 42, 1, -1) > 0
    square[figure] = face(label, 96)[figure]
    return square


def recoloured(label, channels):
    return np.ascontiguousarray(face(label, 96)[..., [*channels, 3]])


def views(picture, count=40, seed=0):
    random = np.random.default_rng(seed)
    return [photograph(picture, 48, random) for _ in range(count)]


def statuses(model, picture):
    return np.array([result.status for result in model.classify(*zip(*views(picture), strict=True))])


@pytest.fixture(scope="module")
def trained(labelled, quick_recipe, tmp_path_factory):
    """It knows no square sign, one type both with a bar and without, and one both blue and green."""
    variants = {"turn_left": barred("turn_left", RED), "ahead_only": recoloured("ahead_only", GREEN_FOR_BLUE)}
    rows = [
        {"image": image, "label": label, "sign_id": f"other-{label}-{index // 3}"}
        | dict(zip(("x_min", "y_min", "x_max", "y_max"), box, strict=True))
        for label, picture in variants.items()
        for index, (image, box) in enumerate(views(picture, 15, seed=1))
    ]
    squares = [label for label, kind in TYPES.items() if kind.family == "blue_rectangle"]
    table = pq.read_table(labelled, columns=list(rows[0]), filters=[("label", "not in", squares)])
    path = tmp_path_factory.mktemp("traits") / "crops.parquet"
    pq.write_table(pa.concat_tables([table, pa.Table.from_pylist(rows, table.schema)]), path)
    return jobs.train(open_inputs(path), path.with_name("model"), load_recipe(quick_recipe))


@pytest.mark.parametrize(
    ("label", "twin"),
    [
        ("keep_right", barred("keep_right", RED)),
        ("give_way", barred("give_way", BLACK, left=20)),
        ("roundabout", on_a_square("roundabout")),
        ("keep_right", recoloured("keep_right", GREEN_FOR_BLUE)),
        ("give_way", recoloured("give_way", BLUE_FOR_RED)),
    ],
)
def test_a_twin_goes_to_review(trained, label, twin):
    assert (statuses(trained, face(label, 96)) == "classified").mean() > 0.8
    assert (statuses(trained, twin) == "unreliable").mean() > 0.8


def test_a_type_may_come_with_and_without_a_bar(trained):
    for picture in (barred("turn_left", RED), face("turn_left", 96)):
        assert (statuses(trained, picture) == "classified").mean() > 0.8


def test_a_type_may_come_in_two_colours(trained):
    for picture in (recoloured("ahead_only", GREEN_FOR_BLUE), face("ahead_only", 96)):
        assert (statuses(trained, picture) == "classified").mean() > 0.8


def test_a_sign_that_has_lost_its_colour_is_still_known(trained):
    picture = face("give_way", 96).copy()
    picture[..., :3] = picture[..., :3].mean(axis=2, keepdims=True)
    assert (statuses(trained, picture) == "classified").mean() > 0.8
