"""One survey's views as physical signs."""

import random
from collections import Counter

import numpy as np
import pyarrow.parquet as pq
import pytest
from pyproj import Geod
from surveys import Years, as_run, column, degrees, run_stages, sign, view

from signbeam.errors import SignbeamError
from signbeam.inventory import plan
from signbeam.inventory.plan import Request
from signbeam.inventory.settings import Settings
from signbeam.synthetic.placing import invent_results, place_views, write_run

GEOD = Geod(ellps="WGS84")


@pytest.fixture
def take(tmp_path):
    return Years(tmp_path)


def sighting(label, camera, target, origin=(52.2, 5.4), **columns):
    (latitude, longitude), there = degrees(*camera, origin), degrees(*target, origin)
    bearing = GEOD.inv(longitude, latitude, there[1], there[0])[0]
    return view(label, camera_latitude=latitude, camera_longitude=longitude, bearing=bearing, **columns)


def metres_from(row, *place):
    latitude, longitude = degrees(*place)
    return GEOD.inv(row["longitude"], row["latitude"], longitude, latitude)[2]


def left_out(take):
    return pq.read_table(f"{take.inventories[-1].folder}/left_out.parquet").to_pydict()


def test_sign_ids_group_views_that_have_no_position(take):
    views = [view("stop", sign_id=7), view("yield", sign_id=8), view("stop", sign_id=7, sure=False)]
    stop, other = take(views)
    assert (stop["label"], stop["status"], stop["views"], stop["latitude"]) == ("stop", "classified", 2, None)
    assert stop["detection_ids"] == [views[0]["detection_id"], views[2]["detection_id"]]
    assert other["sign_id"] == "8"
    assert "change" not in stop


def test_a_sign_id_that_was_used_twice_is_not_averaged_into_a_place_between(take):
    (row,) = take(sign("stop", 0, sign_id="1"), sign("stop", 5000, sign_id="1"))
    assert row["status"] == "unreliable"
    assert min(metres_from(row, 0, 0), metres_from(row, 5000, 0)) < 1


def test_two_signs_on_a_pole_stay_two(take):
    assert column(take(sign("stop", 0), sign("yield", 0)), "label", "views") == [("stop", 3), ("yield", 3)]


def test_two_signs_on_a_pole_stay_two_without_photographs(take):
    rows = take([view(label, 0) for label in ("stop", "yield") * 3])
    assert column(rows, "label", "views", "status") == [("stop", 3, "classified"), ("yield", 3, "classified")]


def test_like_signs_back_to_back_stay_two(take):
    rows = take([view("stop", 0, heading=heading) for heading in (359, 2, 1, 178, 181)])
    assert sorted(column(rows, "views")) == [2, 3]


def test_cameras_tell_the_facing_when_there_is_no_heading(take):
    views = [sighting("stop", (side * along, 4), (0, 0)) for side in (1, -1) for along in (6, 11, 16)]
    assert column(take(views), "views") == [3, 3]


def test_detections_in_one_photograph_are_never_one_sign(take):
    rows = take(sign("stop", 0), sign("stop", 0))
    assert column(rows, "views") == [3, 3]


@pytest.mark.parametrize("origin", [(52.2, 5.4), (-16.8, 180), (0.0001, 0), (74, -20)])
def test_bearings_meet_at_the_sign(take, origin):
    views = [sighting("stop", (along, -4), (3, 1), origin) for along in (-17, -12, -7, -2)]
    (row,) = take(views, position_error=0.1)
    assert row["views"] == 4
    assert metres_from(row, 3, 1, origin) < 0.02
    assert 0.1 < row["position_error"] < 1


def test_a_shared_camera_position_stands_in_for_the_photograph(take):
    pole = [
        sighting(label, (along, -4), (0, 0), sure=label == "stop")
        for label in ("stop", "yield")
        for along in (-15, -10, -5)
    ]
    standing = [sighting("stop", (90, -4), (100, 0)) for _ in range(5)]
    assert column(take(pole, standing), "label", "views") == [("stop", 3), ("yield", 3), ("stop", 5)]


def test_a_panorama_may_pass_right_by_a_sign(take):
    assert column(take([sighting("stop", (along, -4), (0, 0)) for along in range(-13, 14, 5)]), "views") == [6]


def test_a_standing_vehicle_does_not_put_the_sign_at_its_camera(take):
    views = [sighting("stop", (0.01 * at, 0), (10, 5 + 0.05 * (-1) ** at)) for at in range(12)]
    (row,) = take(views)
    assert metres_from(row, 10, 5) < row["position_error"]


def test_cameras_without_bearings_are_refused(take):
    camera = {"camera_latitude": 52.0, "camera_longitude": 5.0}
    for bearing in ({}, {"bearing": float("nan")}):
        with pytest.raises(SignbeamError, match="each view would become a sign of its own"):
            take([view("stop", **camera, **bearing)])


def test_a_few_views_without_a_position_are_listed(take):
    lost = [view("stop"), view("stop", latitude=0.0, longitude=0.0)]
    assert len(take(sign("stop", 0), lost)) == 1
    assert left_out(take)["detection_id"] == column(lost, "detection_id")


def test_projected_coordinates_are_refused(take):
    with pytest.raises(SignbeamError, match="latitude is 463000"):
        take([view("stop", latitude=463000.0, longitude=155000.0)])


@pytest.mark.parametrize(
    ("views", "expected"),
    [
        ([{"a": 0.999}, {"b": 0.5, "a": 0.3}, {"c": 0.01}], ("a", "classified")),
        ([{"a": 0.999}, None, {"false_detection": 0.6}], ("a", "classified")),
        ([{"a": 0.9995}, {"b": 0.999}], ("a", "unreliable")),
        ([{"a": 0.985, "b": 0.015}] * 3, ("a", "classified")),
        # However many there are, views that share a doubt do not become certain, whether of a rival or of any type.
        ([{"a": 0.7, "b": 0.3}] * 40, ("a", "unreliable")),
        ([{"a": 0.7}] * 40, ("a", "unreliable")),
        ([{"false_detection": 0.7, "a": 0.3}], ("a", "unreliable")),
        # An unknown type can nearly pass for clutter in every view, and quite pass in one.
        ([{"false_detection": 0.985, "a": 0.001}] * 4, ("a", "unreliable")),
        ([{"false_detection": 0.999}, *[{"false_detection": 0.8, "a": 0.01}] * 2], ("a", "unreliable")),
    ],
)
def test_fusion(take, views, expected):
    assert column(take([view(chances, sign_id="s") for chances in views]), "label", "status") == [expected]


@pytest.mark.parametrize(
    ("clear", "doubtful", "status"), [(20, 4, "classified"), (4, 4, "unreliable"), (1, 2, "classified")]
)
def test_nearly_clear_views_do_not_add_up_under_a_guess_that_the_run_often_doubts(take, clear, doubtful, status):
    labels = ["a"] * clear + [{"a": 0.985}] * doubtful + [{"b": 0.985}]
    rows = take(*(sign(label, 50 * at) for at, label in enumerate(labels)))
    assert column(rows, "status") == ["classified"] * clear + [status] * doubtful + ["classified"]


def test_one_view_keeps_its_probabilities(take):
    (row,) = take([view({"a": 0.6, "b": 0.25}, 0)])
    assert column(row["candidates"], "probability") == pytest.approx([0.6, 0.25])
    assert (row["confidence"], row["needs_review"]) == (pytest.approx(0.6), True)


def test_false_and_rejected_detections_are_no_signs(take):
    assert take(sign("false_detection", 0), sign(None, 50)) == []
    assert Counter(left_out(take)["reason"]) == {"false_detection": 3, "rejected": 3}


def test_one_doubtful_view_does_not_keep_clutter(take):
    assert take([*sign("false_detection", 0, views=2), view({"false_detection": 0.8, "a": 0.1}, 0)]) == []


def test_a_misread_view_is_no_second_sign_and_joins_once_corrected(take):
    views = [*sign("stop", 0), view("yield", 0, image_id="last")]
    assert column(take(views), "label", "status") == [("stop", "classified"), ("yield", "unreliable")]
    take.decide(views[3:], "stop")
    assert column(take(views, compare=False), "label", "views") == [("stop", 4)]


@pytest.mark.parametrize("named", [{}, {"sign_id": "s"}])
def test_a_decision_on_one_view_wins_and_brings_its_flag(take, named):
    views = sign("stop", 0, **named)
    (before,) = take(views)
    take.decide(views[:1], "brand new", "damaged")
    (row,) = take(views, compare=False)
    assert column([row], "label", "confidence", "verified", "flag") == [("brand new", 1, True, "damaged")]
    assert row["inventory_id"] == before["inventory_id"]


def test_a_decision_needs_both_id_and_content(take):
    views = sign("stop", 0)
    take.decide([views[0] | {"content_hash": "other"}, views[1] | {"detection_id": "other"}], "yield")
    assert column(take(views), "label") == ["stop"]


def test_dismissing_a_poor_view_spares_the_sign_but_dismissing_a_clear_one_does_not(take):
    poor, poster = view("stop", 0, sure=False), sign("stop", 50)
    take.decide([poor, poster[0]], "false_detection")
    assert column(take(sign("stop", 0), [poor], poster), "views") == [3]
    assert left_out(take)["reason"] == ["dismissed by a person"] * 4


def test_runs_share_signs_and_a_repeated_detection_counts_once(tmp_path):
    views = sign("stop", 0, views=4)
    runs = [as_run(views[:3], tmp_path / "a"), as_run(views[2:], tmp_path / "b")]
    assert run_stages(Request([*runs, runs[0]], tmp_path / "out")).signs()["views"].to_pylist() == [4]


@pytest.mark.parametrize("withheld", [["camera_latitude", "bearing"], ["latitude"]])
def test_tiles_buckets_and_repeated_deliveries_change_nothing(tmp_path, monkeypatch, withheld):
    """The town is 2.5 km across. One tile holds it all, or borders cross it every few hundred metres."""
    pool = invent_results(300)
    surveys = [place_views(pool, 3000, year=year).drop_columns(withheld) for year in (0, 1)]
    runs = [write_run([survey], tmp_path / f"run-{year}").folder for year, survey in enumerate(surveys)]
    results = []
    for tile, rows, shuffle in (
        (0.4, 10**6, list),
        (0.015, 4000, lambda each: random.Random(0).sample(each * 2, 2 * len(each))),
    ):
        monkeypatch.setattr(Settings, "tile_degrees", tile)
        monkeypatch.setattr(plan, "ROWS_IN_TASK", rows)
        first = run_stages(Request(runs[:1], tmp_path / f"{tile}-0", settings=Settings(0.3)), shuffle)
        second = run_stages(Request(runs[1:], tmp_path / f"{tile}-1", first.folder, settings=Settings(0.3)), shuffle)
        results.append(second.signs().to_pandas().set_index("inventory_id").sort_index())
    whole, tiled = results
    assert whole.detection_ids.map(list).to_dict() == tiled.detection_ids.map(list).to_dict()
    assert whole[["label", "status", "change"]].equals(tiled[["label", "status", "change"]])
    assert np.allclose(whole.latitude, tiled.latitude, atol=1e-6, rtol=0)

    # Against the truth: signs are found once, whole, and no detection is lost or counted twice.
    truth = surveys[1].to_pandas().set_index("detection_id").true_sign
    signs = {frozenset(ids) for ids in truth[truth >= 0].groupby(truth).groups.values()}
    assert len(signs & set(map(frozenset, tiled.detection_ids))) > 0.96 * len(signs)
    in_signs = (
        tiled.detection_ids[tiled.reason != "only false or rejected detections were found here"].explode().dropna()
    )
    others = pq.read_table(f"{second.folder}/left_out.parquet")["detection_id"].to_pylist()
    assert sorted([*in_signs, *others]) == sorted(truth.index)
