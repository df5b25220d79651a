"""An inventory as a fixed chain of stages, each a set of tasks that share nothing but storage.

    read -> group (3 rounds) -> compare (3 rounds) -> export -> publish

A task takes the pieces addressed to one bucket of one stage, and addresses new pieces to later stages. A runner has
only to gather pieces by address between stages. Any task may be repeated.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from signbeam import storage
from signbeam.arrays import Array
from signbeam.columns import build, codes, hashes, is_one_of, present, values
from signbeam.errors import SignbeamError
from signbeam.inventory import changes, folder
from signbeam.inventory.coverage import read_coverage
from signbeam.inventory.exports import Exporter, write_parquet
from signbeam.inventory.ground import ROUNDS, Tiles
from signbeam.inventory.matching import match
from signbeam.inventory.plan import ROWS_IN_TASK, Plan, Reading, ungroupable
from signbeam.inventory.schemas import LEFT_OUT, SIGN, VIEW
from signbeam.inventory.shuffle import Piece, gather, spill
from signbeam.inventory.signs import describe, distinct, group_in_tiles, leave_out
from signbeam.inventory.summary import summarise
from signbeam.inventory.views import COLUMNS, NO_BEARING, NO_POSITION, is_located, to_views, with_decisions
from signbeam.records import CLASSIFIED, UNRELIABLE

GROUP, COMPARE, EXPORT, PUBLISH = 0, ROUNDS, 2 * ROUNDS, 2 * ROUNDS + 1

Address = tuple[int, int]  # stage and bucket
Parcel = tuple[Address, Piece]

_NAMED, _LOCATED, _EARLIER, _CURRENT, _SIGNS, _LEFT_OUT = "named", "located", "earlier", "current", "signs", "left_out"
_EXPORTS = (folder.SIGNS, folder.GEOJSON, folder.CSV, folder.LEFT_OUT_FILE)
# A piece with no rows, which only makes its task run.
_NUDGE = Piece("", "", 0, 0)
_TALLY = pa.schema([("run", pa.int32()), ("cause", pa.string()), ("rows", pa.int64())])


class _Task:
    """Collects what one task sends on."""

    def __init__(self, plan: Plan, name: str) -> None:
        self.plan, self.name = plan, name
        self.parcels: list[Parcel] = []

    def send(self, stage: int, kind: str, table: pa.Table, buckets: Array | None = None) -> list[Piece]:
        file = self.plan.output.scratch(f"{self.name}-{len(self.parcels):06}.arrow")
        pieces = spill(file, kind, table, np.zeros(len(table), int) if buckets is None else buckets)
        self.parcels += [((stage, bucket), piece) for bucket, piece in pieces]
        return [piece for _, piece in pieces]

    def send_to_tiles(self, stage: int, kind: str, table: pa.Table) -> None:
        if len(table):
            position = values(table["latitude"]), values(table["longitude"])
            tiles = Tiles.of(*position, self.plan.settings.tile_degrees, stage % ROUNDS).number.astype(np.uint64)
            scattered = tiles * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)
            self.send(stage, kind, table, scattered % self.plan.buckets)

    def export(self, kind: str, table: pa.Table) -> None:
        """Each file is written by a task of its own."""
        for piece in self.send(PUBLISH, kind, table):
            names = [folder.LEFT_OUT_FILE] if kind == _LEFT_OUT else [folder.SIGNS, folder.GEOJSON, folder.CSV]
            self.parcels += [((EXPORT, _EXPORTS.index(name)), piece) for name in names]


def read(plan: Plan, reading: Reading) -> list[Parcel]:
    task = _Task(plan, f"read-{reading.number:06}")
    decisions = pq.read_table(pa.BufferReader(storage.read_bytes(plan.decisions))) if plan.decisions else None
    if reading.run is None:
        earlier = _read_earlier(f"{plan.previous}/{folder.SIGNS}", reading.row_groups)
        earlier = changes.with_late_decisions(earlier, decisions) if decisions else earlier
        placed = present(earlier["latitude"])
        task.send_to_tiles(COMPARE, _EARLIER, earlier.filter(placed))
        task.export(_SIGNS, changes.earlier_without_position(earlier.filter(~placed)))
        return task.parcels
    tally: Counter[str] = Counter()
    for rows in _read_rows(reading.files):
        views = to_views(
            rows, reading.run, plan.thresholds[reading.run], plan.suspects[reading.run], plan.runs[reading.run]
        )
        views = with_decisions(views, decisions) if decisions else views
        is_named, located = present(views["sign_id"]), is_located(views)
        named, lost = views.filter(is_named), views.filter(~is_named & ~located)
        task.send(GROUP, _NAMED, named, hashes(named["sign_id"]) % plan.buckets)
        task.send_to_tiles(GROUP, _LOCATED, views.filter(~is_named & located))
        causes = pc.if_else(lost["at_camera"], NO_BEARING, NO_POSITION)
        task.export(_LEFT_OUT, leave_out(lost, causes))
        real = is_one_of(lost["status"], CLASSIFIED, UNRELIABLE)
        tally += Counter(causes.filter(real).to_pylist()) + Counter({"": len(views) - len(lost)})
    counts = [{"run": reading.run, "cause": cause, "rows": rows} for cause, rows in tally.items()]
    task.send(PUBLISH, "tally", pa.Table.from_pylist(counts, _TALLY))
    # Every file is written, even of a survey with no signs.
    return [*task.parcels, *(((EXPORT, at), _NUDGE) for at in range(len(_EXPORTS)))]


def work(plan: Plan, address: Address, pieces: Iterable[Piece]) -> list[Parcel]:
    """Run the task at an address, for any stage before `PUBLISH`."""
    (stage, bucket), pieces = address, sorted(set(pieces))
    task = _Task(plan, f"stage-{stage}-{bucket:06}")
    if stage < COMPARE:
        _group(task, stage, pieces)
    elif stage < EXPORT:
        _compare(task, stage, pieces)
    else:
        _export(plan, _EXPORTS[bucket], pieces)
        return [((PUBLISH, 0), _NUDGE)]
    return task.parcels


def _group(task: _Task, stage: int, pieces: list[Piece]) -> None:
    plan, batches = task.plan, []
    if len(named := distinct(gather(pieces, _NAMED, VIEW))):
        batches.append((named, codes(named["sign_id"])))
    if len(located := distinct(gather(pieces, _LOCATED, VIEW))):
        located, group, settled = group_in_tiles(located, stage - GROUP, plan.settings)
        task.send_to_tiles(stage + 1, _LOCATED, located.filter(~settled))
        if settled.any():
            batches.append((located.filter(settled), group[settled]))
    for views, group in batches:
        found = describe(views, group, plan.settings, plan.runs, plan.generation)
        task.export(_LEFT_OUT, found.left_out)
        if plan.previous:
            current = pa.concat_tables([found.signs, found.traces])
            task.send_to_tiles(COMPARE, _CURRENT, current.filter(present(current["latitude"])))
            task.export(_SIGNS, changes.without_position(found.signs.filter(~present(found.signs["latitude"]))))
        else:
            task.export(_SIGNS, found.signs)


def _compare(task: _Task, stage: int, pieces: list[Piece]) -> None:
    plan = task.plan
    earlier, current = (gather(pieces, kind, SIGN).sort_by("inventory_id") for kind in (_EARLIER, _CURRENT))
    matches = match(earlier, current, stage - COMPARE, plan.settings)
    coverage = read_coverage(plan.surveyed, plan.settings.track_width) if plan.surveyed else None
    task.export(_SIGNS, changes.compare(earlier, current, matches, coverage))
    task.send_to_tiles(stage + 1, _EARLIER, earlier.filter(~matches.earlier_settled))
    task.send_to_tiles(stage + 1, _CURRENT, current.filter(~matches.current_settled))


def _export(plan: Plan, name: str, pieces: list[Piece]) -> None:
    exporter, file = Exporter(plan.catalogue, bool(plan.previous)), plan.output.staged(name)
    tables = (piece.read() for piece in pieces if piece.kind)
    if name == folder.LEFT_OUT_FILE:
        write_parquet(file, LEFT_OUT, tables)
    elif name == folder.SIGNS:
        exporter.write_geoparquet(file, tables)
    elif name == folder.GEOJSON:
        exporter.write_geojson(file, tables)
    else:
        exporter.write_csv(file, tables)


def conclude(plan: Plan, pieces: Iterable[Piece]) -> dict[str, Any]:
    """The manifest's details, from the pieces addressed to `PUBLISH`. Refuses a run that is mostly of no use."""
    pieces = sorted(set(pieces))
    tallies = [Counter[str]() for _ in plan.runs]
    for row in gather(pieces, "tally", _TALLY).to_pylist():
        tallies[row["run"]][row["cause"]] += row["rows"]
    for run, tally in zip(plan.runs, tallies, strict=True):
        if tally[NO_BEARING] + tally[NO_POSITION] > tally[""]:
            plan.output.abandon()
            raise ungroupable(run, max(NO_BEARING, NO_POSITION, key=tally.__getitem__))
    left_out = (piece.read() for piece in pieces if piece.kind == _LEFT_OUT)
    return {
        "runs": plan.runs,
        "previous": plan.previous,
        "generation": plan.generation,
        "surveyed": plan.surveyed,
        "settings": asdict(plan.settings),
        **summarise(signs_in(pieces), left_out, bool(plan.previous)),
        "catalogue": plan.catalogue,
    }


def signs_in(pieces: Iterable[Piece]) -> Iterator[pa.Table]:
    return (piece.read() for piece in sorted(set(pieces)) if piece.kind == _SIGNS)


def activity(work_files: Iterable[str]) -> str:
    """What a job is doing, told from the files that it has written so far."""
    names = [file.rpartition("/")[2].split("-") for file in work_files]
    stage = max((int(name[1]) for name in names if name[0] == "stage"), default=-1)
    if any(".staged" in name[-1] for name in names):
        return "Writing the inventory"
    return "Comparing signs" if stage >= COMPARE else "Grouping views" if stage >= GROUP else "Reading detections"


def _read_rows(files: Iterable[str]) -> Iterator[pa.Table]:
    waiting: list[pa.Table] = []
    for file in files:
        status = file.rpartition("/status=")[2].partition("/")[0]
        filesystem, path = storage.locate(file)
        try:
            with pq.ParquetFile(path, filesystem=filesystem) as parquet:
                names = [name for name in COLUMNS if name in parquet.schema_arrow.names]
                for batch in parquet.iter_batches(ROWS_IN_TASK // 4, columns=names, use_threads=False):
                    waiting.append(pa.table(batch).append_column("status", pa.repeat(status, len(batch))))
                    if sum(map(len, waiting)) >= ROWS_IN_TASK:
                        yield pa.concat_tables(waiting)
                        waiting = []
        except pa.ArrowInvalid as error:
            raise SignbeamError(f"{file}: is damaged. Restore it, or classify again.") from error
    if waiting:
        yield pa.concat_tables(waiting)


def _read_earlier(file: str, row_groups: tuple[int, ...]) -> pa.Table:
    filesystem, path = storage.locate(file)
    with pq.ParquetFile(path, filesystem=filesystem) as parquet:
        names = [name for name in SIGN.names if name in parquet.schema_arrow.names]
        table = parquet.read_row_groups(row_groups, names, use_threads=False)
    return build(SIGN, len(table), **{name: table[name] for name in names})
