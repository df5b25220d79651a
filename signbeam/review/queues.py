"""What a person is asked to look at: a run's doubtful detections, or an inventory's doubtful signs."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import logit

from signbeam import outputs, records, storage
from signbeam.arrays import Array
from signbeam.columns import codes, is_one_of, values
from signbeam.decisions import Key
from signbeam.errors import SignbeamError
from signbeam.inventory import open_inventory
from signbeam.records import CLASSIFIED, FALSE_DETECTION, UNRELIABLE
from signbeam.review.audit import draw_sample
from signbeam.review.detections import Detections
from signbeam.runs import Run, open_run
from signbeam.storage import Location

AUDIT, UNCONFIRMED = "audit", "unconfirmed"
AUDIT_SIZE = 100
_AUDIT_REASON = "accepted result, sampled at random"

_KEY = ["detection_id", "content_hash"]
_VIEW = pa.schema([*((name, pa.string()) for name in (*_KEY, "sign_id")), ("confidence", pa.float32())])
_RESULT = pa.schema([*_VIEW, *map(records.RESULT.field, ("predicted_label", "candidates", "reason"))])
_OF_SIGNS = ("inventory_id", "reason", "guess", "confidence", "candidates", "latitude", "longitude")


@dataclass(frozen=True)
class Queue:
    """Items in the order they are offered. Each has a group of views, clearest first, and one of them leads."""

    folder: str
    runs: list[Run]
    detections: Detections
    by_sign: bool
    items: pa.Table  # name, kind, reason, guess, confidence, candidates; by sign also its place and previous_label
    views: pa.Table  # address, detection_id, content_hash, sign_id
    leads: Array
    starts: Array
    stops: Array

    def __len__(self) -> int:
        return len(self.items)

    @property
    def kinds(self) -> tuple[str, ...]:
        return (UNRELIABLE, UNCONFIRMED) if self.by_sign else (UNRELIABLE, FALSE_DETECTION, AUDIT)

    def decided_views(self, item: int) -> list[int]:
        """The views that a decision on this item is about."""
        return list(range(self.starts[item], self.stops[item])) if self.by_sign else [int(self.leads[item])]

    def shown_views(self, item: int, most: int) -> list[int]:
        lead = int(self.leads[item])
        return [lead, *(view for view in range(self.starts[item], self.stops[item])[:most] if view != lead)][:most]

    def in_file_order(self, items: Array) -> Array:
        """Positions in `items`, in the order that reads each part of the runs once."""
        return np.argsort(values(self.views["address"])[self.leads[items]])

    def items_with(self, keys: Collection[Key]) -> Array:
        """The items whose decided views include any of these detections."""
        wanted = pa.table(list(zip(*keys, strict=True)) or [(), ()], pa.schema(map(_VIEW.field, _KEY)))
        found = values(pc.is_in(_joined_key(self.views), _joined_key(wanted).combine_chunks()))
        if not self.by_sign:
            return np.flatnonzero(found[self.leads])
        before = np.append(0, np.cumsum(found))
        return np.flatnonzero(before[self.stops] > before[self.starts])


def open_queue(
    folder: Location, audit: int = AUDIT_SIZE, seed: int = 0, hashes: Collection[str] | None = None
) -> Queue:
    """The queue of a run or an inventory. With `hashes`, it is whatever has those views, doubtful or not."""
    outputs.check_whole(folder)
    try:
        is_inventory = storage.read_json(f"{folder}/{outputs.MANIFEST}")["kind"] == "inventory"
    except KeyError, TypeError, ValueError:
        is_inventory = False  # Opening it as a run says what is wrong.
    wanted = None if hashes is None else pa.array(list(hashes), pa.string())
    return _sign_queue(folder, wanted) if is_inventory else _run_queue(open_run(folder), audit, seed, wanted)


def _run_queue(run: Run, audit: int, seed: int, hashes: pa.Array | None) -> Queue:
    detections = Detections([run])

    def results(kind: str, status: str, only: Array | None = None) -> pa.Table:
        batches = detections.scan(_RESULT, [status], only)
        rows = pa.concat_tables(rows if hashes is None else _having(rows, "content_hash", hashes) for rows in batches)
        return rows.append_column("kind", pa.repeat(kind, len(rows)))

    if hashes is None:
        sample = draw_sample(detections.spans(CLASSIFIED), audit, seed, run.manifest["model_id"])
        sampled = results(AUDIT, CLASSIFIED, np.sort(sample)).take(np.argsort(np.argsort(sample)))
    else:
        sampled = results(AUDIT, CLASSIFIED)
    rows = pa.concat_tables(
        [
            # Like crops come together, so that the eye keeps one type in mind and a grid fills.
            _ordered(results(UNRELIABLE, UNRELIABLE), "descending"),
            # A real sign is likeliest among those that the model was least sure to drop.
            _ordered(results(FALSE_DETECTION, FALSE_DETECTION), "ascending"),
            records.with_column(sampled, "reason", pa.repeat(_AUDIT_REASON, len(sampled))),
        ]
    ).combine_chunks()

    signs = pc.unique(rows["sign_id"]).drop_null()
    columns = [*_VIEW.names, "address"]
    related = [_having(batch, "sign_id", signs) for batch in detections.scan(_VIEW)] if len(signs) else []
    views = pa.concat_tables([*related, rows.select(columns).filter(pc.is_null(rows["sign_id"]))])
    groups = codes(views["sign_id"], signs)
    groups = np.where(groups < 0, len(signs) + np.arange(len(groups)), groups)
    order = np.lexsort((-values(views["confidence"]), groups))
    views, groups = views.take(order).combine_chunks(), groups[order]
    leads = codes(rows["address"], views["address"].combine_chunks())
    starts, stops = np.searchsorted(groups, groups[leads]), np.searchsorted(groups, groups[leads], "right")
    items = rows.drop_columns(["content_hash", "sign_id", "address"])
    items = items.rename_columns({"detection_id": "name", "predicted_label": "guess"})
    return Queue(run.folder, [run], detections, False, items, views, leads, starts, stops)


def _sign_queue(folder: Location, hashes: pa.Array | None) -> Queue:
    inventory = open_inventory(folder)
    runs = [open_run(run) for run in inventory.manifest["runs"]]
    if hashes is None:
        wanted = pc.field("needs_review")
    else:
        signs = inventory.signs(["inventory_id", "content_hashes"])
        seen = signs["content_hashes"].combine_chunks()
        holders = pc.list_parent_indices(seen).filter(pc.is_in(seen.flatten(), hashes))
        wanted = pc.field("inventory_id").isin(signs["inventory_id"].take(holders))
    signs = inventory.signs(filter=wanted)
    is_unconfirmed = is_one_of(records.text(signs, "change"), UNCONFIRMED)
    signs = signs.append_column("kind", pa.array(np.where(is_unconfirmed, UNCONFIRMED, UNRELIABLE), pa.string()))
    signs = signs.sort_by([("kind", "descending"), ("guess", "ascending"), ("confidence", "descending")])

    ids, seen = signs["detection_ids"].combine_chunks(), signs["content_hashes"].combine_chunks()
    owners = values(pc.list_parent_indices(ids))
    # Training keeps a sign's views in one fold by this id.
    sign_ids = records.text(signs, "inventory_id").take(owners)
    views = pa.table({"detection_id": ids.flatten(), "content_hash": seen.flatten(), "sign_id": sign_ids})
    detections = Detections(runs)
    batches = detections.scan(pa.schema(map(_VIEW.field, _KEY)))
    found = pa.concat_tables(_having(batch, "content_hash", seen.flatten()) for batch in batches)
    matches = codes(_joined_key(views), _joined_key(found).combine_chunks())
    if (matches < 0).any():
        raise SignbeamError(
            f"{inventory.folder}: its runs no longer hold detection {views['detection_id'][np.argmin(matches)]}. "
            "Run `signbeam inventory` again on the present runs."
        )
    views = views.append_column("address", found["address"].take(matches)).combine_chunks()
    items = signs.select([*_OF_SIGNS, "kind"]).rename_columns({"inventory_id": "name"})
    items = items.append_column("previous_label", records.text(signs, "previous_label")).combine_chunks()
    stops = np.cumsum(counts := np.bincount(owners, minlength=len(signs)))
    return Queue(inventory.folder, runs, detections, True, items, views, stops - counts, stops - counts, stops)


def _ordered(rows: pa.Table, direction: str) -> pa.Table:
    """By guess, then by band of confidence. Within a band the run's order stays, so a page is read from few files."""
    bands = np.floor(logit(np.clip(records.numbers(rows, "confidence"), 0, 1)))
    keys = pa.table({"guess": rows["predicted_label"], "band": bands})
    return rows.take(pc.sort_indices(keys, [("guess", "ascending"), ("band", direction)]))


def _having(table: pa.Table, column: str, wanted: pa.Array) -> pa.Table:
    return table.filter(pc.is_in(table[column], wanted))


def _joined_key(views: pa.Table) -> Any:
    return pc.binary_join_element_wise(views["content_hash"], views["detection_id"], " ", null_handling="replace")
