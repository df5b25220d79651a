"""A run's rows as views: just what the inventory needs of each detection, with what a person decided about it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from signbeam import records
from signbeam.arrays import Array
from signbeam.columns import build, codes, hashes, is_one_of, present, replace, take, values
from signbeam.errors import SignbeamError
from signbeam.inventory.ground import compass, to_metres
from signbeam.inventory.schemas import VIEW

COLUMNS = (
    *("detection_id", "content_hash", "status", "predicted_label", "confidence", "candidates"),
    *("sign_id", "image_id", "image_uri", "captured_at"),
    *("latitude", "longitude", "heading", "camera_latitude", "camera_longitude", "bearing"),
)
NO_BEARING, NO_POSITION = "camera position without a bearing", "no sign_id and no position"


def to_views(rows: pa.Table, run: int, threshold: float, suspects: list[str], place: str) -> pa.Table:
    """`threshold` is the confidence that the run's model accepts. Doubtful views of the `suspects` never add up to it.

    `place` names the run in messages.
    """
    sign, camera = _position(rows, "", place), _position(rows, "camera_", place)
    at_camera = np.isnan(sign[0]) & ~np.isnan(camera[0])
    latitude, longitude = np.where(at_camera, camera, sign)
    bearing, heading = _angles(rows, "bearing"), _angles(rows, "heading")
    # With both positions known, the direction between them serves as a bearing, to tell which way the sign faces.
    between = compass(to_metres(sign[0], sign[1], camera[0], camera[1]))
    ids, sign_ids = records.text(rows, "detection_id"), records.text(rows, "sign_id")
    identity = pc.binary_join_element_wise(ids, rows["content_hash"], sign_ids, "\0", null_handling="replace")
    spot = np.nan_to_num(latitude).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return build(
        VIEW,
        len(rows),
        **{name: rows[name] for name in ("content_hash", "status", "predicted_label", "confidence", "candidates")},
        key=hashes(identity) + spot + np.nan_to_num(longitude).view(np.uint64),
        detection_id=ids,
        run=run,
        threshold=np.where(is_one_of(rows["predicted_label"], *suspects), np.inf, threshold).astype(np.float32),
        sign_id=sign_ids,
        photograph=pc.coalesce(records.text(rows, "image_id"), records.text(rows, "image_uri")),
        time=_seconds(rows),
        latitude=latitude,
        longitude=longitude,
        at_camera=at_camera,
        bearing=np.where(np.isnan(bearing), between, bearing),
        heading=heading,
        stray=False,
    )


def is_located(views: pa.Table) -> Array:
    """Whether a view has the sign's position, or a camera's with a bearing."""
    located: Array = present(views["latitude"]) & (~values(views["at_camera"]) | present(views["bearing"]))
    return located


def find_decisions(ids: pa.Array, content_hashes: pa.Array, decisions: pa.Table) -> pa.Table:
    """For each detection, its `decided_label`, `flag` and `decided_at` in seconds, which are null if it has none."""

    def keys(first: pa.Array, second: pa.Array) -> pa.Array:
        return pc.binary_join_element_wise(first, second, "\0")

    known = keys(decisions["detection_id"], decisions["content_hash"]).combine_chunks()
    found = take(decisions.select(["label", "flag", "decided_at"]), codes(keys(ids, content_hashes), known))
    seconds = pc.divide(found["decided_at"].cast(pa.int64()).cast(pa.float64(), safe=False), 1e6)
    return pa.table({"decided_label": found["label"], "flag": found["flag"], "decided_at": seconds})


def with_decisions(views: pa.Table, decisions: pa.Table) -> pa.Table:
    found = find_decisions(views["detection_id"], views["content_hash"], decisions)
    return replace(views, **{name: found[name] for name in found.column_names})


def _position(rows: pa.Table, prefix: str, place: str) -> Array:
    """Latitudes and longitudes as two rows. Both are NaN where either is unknown."""
    pair = np.array([records.numbers(rows, prefix + axis) for axis in ("latitude", "longitude")])
    for axis, degrees, limit in zip(("latitude", "longitude"), pair, (90, 180), strict=True):
        if len(wrong := degrees[abs(degrees) > limit]):
            raise SignbeamError(
                f"{place}: {prefix}{axis} is {wrong[0]:g}, which is not within {limit} degrees. "
                "Give positions in WGS 84 degrees, leave unknown ones empty, and classify again."
            )
    # Receivers report 0, 0 until they have a fix.
    return np.where(np.isnan(pair).any(axis=0) | (pair == 0).all(axis=0), np.nan, pair)


def _angles(rows: pa.Table, column: str) -> Array:
    degrees = records.numbers(rows, column)
    return np.where(np.isfinite(degrees), degrees, np.nan)


def _seconds(rows: pa.Table) -> Array:
    """Since 1970. Times only break ties, so a column of another type is passed over."""
    if "captured_at" not in rows.column_names or not pa.types.is_timestamp(rows["captured_at"].type):
        return np.full(len(rows), np.nan)
    moments = rows["captured_at"].cast(pa.timestamp("ms", "UTC"), safe=False)
    return values(moments.cast(pa.int64())) / 1000
