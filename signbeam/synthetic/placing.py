"""Surveys of any size without drawing or classifying: given views are dealt out to a synthetic town's signs."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from signbeam import records
from signbeam.columns import codes, is_one_of, rank_in_run
from signbeam.outputs import Output
from signbeam.records import FALSE_DETECTION
from signbeam.results import Verdicts
from signbeam.runs import PartWriter, Receipt, Run, open_run
from signbeam.storage import Location
from signbeam.synthetic.roads import drive, lay_out, with_decoys

_MOST_VIEWS = 4
_ROWS_IN_PART = 20_000


def place_views(
    views: pa.Table, signs: int, seed: int = 0, year: int = 0, false_share: float = 0.15, **driving: float
) -> pa.Table:
    """A survey made of `views`, which have a `label` and a `sign_id`, and are records or a run's results.

    Each year, each of the town's signs shows the views of one real sign of its type, drawn anew. Views labelled as
    false detections become clutter. The truth is in `true_sign`, `true_latitude` and `true_longitude`; `true_sign`
    is kept over the years and is negative for clutter. `driving` goes to `drive`.
    """
    random = np.random.default_rng([seed, 3, year])
    is_false = is_one_of(views["label"], FALSE_DETECTION)
    real = np.flatnonzero(~is_false)
    owner = codes(records.text(views, "sign_id"))
    real = real[np.argsort(owner[real], kind="stable")]
    _, starts, sizes = np.unique(owner[real], return_index=True, return_counts=True)
    types = codes(views["label"].take(real[starts]))
    town = lay_out(signs, np.random.default_rng(seed).permutation(types), seed, year)

    wanted, counts = town.signs["type"], np.bincount(types)
    shown = np.argsort(types, kind="stable")[(np.cumsum(counts) - counts)[wanted] + random.integers(counts[wanted])]
    seen = np.minimum(sizes[shown], _MOST_VIEWS)
    sign = np.repeat(np.arange(signs), seen)
    rows = real[starts[shown][sign] + rank_in_run(sign) * sizes[shown][sign] // seen[sign]]
    decoys = round(len(rows) * false_share / (1 - false_share)) if is_false.any() else 0
    rows = np.concatenate([rows, random.choice(np.flatnonzero(is_false), decoys)])
    town = with_decoys(town, decoys, random)
    places = drive(town, np.concatenate([seen, np.ones(decoys, int)]), random, year, **driving)

    standing = town.signs[places["sign"].to_numpy()]
    latitude, longitude = town.degrees(standing)
    numbers = pa.array(np.arange(len(rows))).cast(pa.string())
    survey = views.drop_columns("sign_id").take(rows)
    for name, column in {
        "detection_id": pc.binary_join_element_wise(f"{seed}-{year}", numbers, "-"),
        **{name: places[name] for name in places.drop_columns(["sign", "distance"]).column_names},
        "true_sign": pa.array(standing["number"]),
        "true_latitude": pa.array(latitude),
        "true_longitude": pa.array(longitude),
    }.items():
        survey = records.with_column(survey, name, column)
    return survey


def invent_results(signs: int = 2000, types: int = 40, doubtful_share: float = 0.05, seed: int = 0) -> pa.Table:
    """Results as a model might give them, for three or four views of each sign and one false detection a sign.
    Clear views are right. Doubtful ones share their probability between the truth and another type."""
    random = np.random.default_rng([seed, 4])
    labels = [FALSE_DETECTION, *(f"type_{number}" for number in range(types))]
    sign = np.repeat(np.arange(2 * signs), np.concatenate([random.integers(3, 5, signs), np.ones(signs, int)]))
    truth, rows = np.where(sign < signs, 1 + sign % types, 0), np.arange(len(sign))
    doubtful = random.random(len(sign)) < doubtful_share
    share = np.where(doubtful, random.uniform(0.2, 0.9, len(sign)), 0.9995)
    probabilities = np.zeros((len(sign), len(labels)), np.float32)
    probabilities[rows, (truth + random.integers(1, len(labels), len(sign))) % len(labels)] = 1 - share
    probabilities[rows, truth] = share
    verdicts = Verdicts.of(labels, probabilities, np.array([None, "low confidence"])[doubtful * 1], rows)
    table = pa.table({"label": pa.array(labels).take(truth), "sign_id": sign})
    return verdicts.add_to(table, [random.bytes(16).hex() for _ in rows], "invented")


def write_run(results: Iterable[pa.Table], folder: Location, details: Mapping[str, Any] | None = None) -> Run:
    """A run that holds these results and no pictures. `details` go into its manifest."""
    output, rows = Output.of(folder, "run", np.random.default_rng().bytes(16).hex()), 0
    output.claim(overwrite=True)
    total = Receipt()
    for table in results:
        for start in range(0, max(len(table), 1), _ROWS_IN_PART):
            with PartWriter(output, f"{rows + start:09}", every_status=rows + start == 0) as writer:
                writer.write(table.slice(start, _ROWS_IN_PART))
            total.add(writer.receipt)
        rows += len(table)
    output.publish({"rows": rows, "catalogue": {}, "sources": {}, **total.label_counts(), **(details or {})})
    return open_run(folder)
