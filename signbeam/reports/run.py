"""The report of a run, which needs no labels."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from signbeam import records, storage
from signbeam.crops import load_crops
from signbeam.model import Model
from signbeam.outputs import Output
from signbeam.records import FALSE_DETECTION, IMAGE_ROOT, REJECTED, STATUSES, UNRELIABLE
from signbeam.reports import sizes
from signbeam.reports.digest import CONFIDENCE_EDGES, PICTURED, Digest, least_confident
from signbeam.reports.pages import render
from signbeam.reports.pictures import thumbnails

REPORT = "_report.html"

_CONFIDENCE_NAMES = (
    f"under {100 * CONFIDENCE_EDGES[0]:g}%",
    *(f"{100 * low:g}% to {100 * high:g}%" for low, high in pairwise(CONFIDENCE_EDGES)),
    f"{100 * CONFIDENCE_EDGES[-1]:g}% and up",
)


def stage_report(output: Output, manifest: Mapping[str, Any], digest: Digest, model: Model) -> None:
    """`digest` is the sum of every part's."""
    counts, accepted, doubted = manifest["counts"], manifest["counts_by_label"], manifest["doubts_by_label"]
    accepted = accepted | {FALSE_DETECTION: counts[FALSE_DETECTION]}
    types = [(label, accepted.get(label, 0), doubted.get(label, 0)) for label in model.labels]
    expected = [member.expected.get("review_share") for member in model.members]
    scored = manifest["rows"] - counts[REJECTED]
    page = render(
        "run.html",
        run=manifest,
        recipe=model.recipe.name,
        catalogue=model.catalogue,
        review_share=counts[UNRELIABLE] / scored if scored else None,
        expected=sorted(share for share in expected if share is not None),
        types=sorted(types, key=lambda row: -row[1] - row[2]),
        by_confidence=_bands(_CONFIDENCE_NAMES, digest["confidences"]),
        by_size=_bands(sizes.NAMES, digest["sizes"]),
        pictures={status: _pictures(least_confident(output, digest, status), manifest) for status in PICTURED},
    )
    storage.write_bytes(output.staged(REPORT), page)


def _bands(names: Sequence[str], counts: list[int]) -> list[tuple[str, list[int]]]:
    rows = np.reshape(counts, (-1, len(STATUSES))).tolist()
    return [(name, row) for name, row in zip(names, rows, strict=True) if any(row)]


def _pictures(rows: pa.Table | None, manifest: Mapping[str, Any]) -> list[dict[str, Any]]:
    if rows is None:
        return []
    origins = (manifest["sources"].get(file, {}) for file in records.text(rows, "source_file").to_pylist())
    roots = pa.array([origin.get("image_root") for origin in origins], pa.string())
    loaded = load_crops(rows.append_column(IMAGE_ROOT, roots))
    captions = rows.select(["detection_id", "predicted_label", "confidence"]).take(loaded.usable).to_pylist()
    return [row | {"picture": jpeg} for row, jpeg in zip(captions, thumbnails(loaded.crops), strict=True)]
