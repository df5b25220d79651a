"""An inventory's inputs, checked before any work starts, and the reading that they call for."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import accumulate, groupby

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from signbeam import storage
from signbeam.catalogue import Catalogue, read_catalogue
from signbeam.decisions import read_decisions
from signbeam.errors import SignbeamError
from signbeam.inventory.coverage import MAX_BYTES, read_coverage
from signbeam.inventory.evidence import suspect_labels
from signbeam.inventory.folder import KIND, Inventory, open_inventory
from signbeam.inventory.settings import Settings
from signbeam.inventory.views import NO_BEARING, NO_POSITION
from signbeam.outputs import MANIFEST, Output
from signbeam.runs import Run, open_run
from signbeam.spreadsheets import read_limited
from signbeam.storage import Location

ROWS_IN_TASK = 100_000
# For recipes that accept a result by some other rule than its confidence.
_THRESHOLD = 0.99
_REMEDIES = {
    NO_BEARING: "has camera positions but no `bearing`. A camera's position does not say where the sign stands, so "
    "each view would become a sign of its own. Add `bearing` (the compass direction from the camera to the sign), or "
    "`sign_id`, or the sign's own `latitude` and `longitude`, and classify again.",
    NO_POSITION: "has nothing that says which detections show one sign. Add `sign_id`, or the sign's `latitude` and "
    "`longitude`, or `camera_latitude`, `camera_longitude` and `bearing`, and classify again.",
}


@dataclass(frozen=True)
class Request:
    """What the user asked for. With `refresh`, an inventory in the output folder is replaced if it is out of date."""

    runs: Sequence[Location]
    output: Location
    previous: Location | None = None
    decisions: Location | None = None
    surveyed: Location | None = None
    catalogue: Location | None = None
    settings: Settings = Settings()  # noqa: RUF009 (frozen)
    overwrite: bool = False
    refresh: bool = False

    def check(self) -> None:
        """Raise what can be known without the runs."""
        _Extras.read(self)


@dataclass(frozen=True)
class Reading:
    """One task: files of a run, or row groups of the previous inventory, whose `run` is None."""

    number: int
    run: int | None
    files: tuple[str, ...] = ()
    row_groups: tuple[int, ...] = ()


@dataclass(frozen=True)
class Plan:
    """All that a worker needs to know. Decisions are a copy in scratch, since a review may be going on."""

    output: Output
    runs: list[str]
    thresholds: list[float]
    suspects: list[list[str]]
    previous: str | None
    generation: int
    decisions: str | None
    surveyed: str | None
    catalogue: Catalogue
    settings: Settings
    buckets: int
    readings: list[Reading]


@dataclass(frozen=True)
class _Extras:
    previous: Inventory | None
    row_groups: list[int]
    decisions: pa.Table | None
    surveyed: str | None
    catalogue: Catalogue

    @classmethod
    def read(cls, request: Request) -> _Extras:
        previous = open_inventory(request.previous) if request.previous else None
        if previous and previous.folder == storage.absolute(request.output):
            raise SignbeamError(f"{previous.folder}: is also the previous inventory. Write this one to a new folder.")
        if request.surveyed:
            if not previous:
                raise SignbeamError(f"{request.surveyed}: is of use only in a comparison. Add --previous.")
            read_coverage(request.surveyed, request.settings.track_width)
        return cls(
            previous,
            _row_groups(previous) if previous else [],
            read_decisions(request.decisions) if request.decisions else None,
            xxhash.xxh3_128_hexdigest(read_limited(request.surveyed, MAX_BYTES)) if request.surveyed else None,
            read_catalogue(request.catalogue) if request.catalogue else {},
        )


def make_plan(request: Request) -> Plan | None:
    """Check the inputs and claim the output. None when this very inventory is already there."""
    runs = [open_run(folder) for folder in sorted({storage.absolute(folder) for folder in request.runs})]
    extras = _Extras.read(request)
    previous, decisions = extras.previous, extras.decisions
    for run in runs:
        check_columns(run.folder, run.dataset.schema.names, compared=bool(previous))
        if (storage.absolute(request.output) + "/").startswith(run.folder + "/"):
            raise SignbeamError(f"{request.output}: is part of the run. Give the inventory a folder of its own.")
    catalogue: Catalogue = {}
    for source in (*(each.manifest["catalogue"] for each in (previous, *runs) if each), extras.catalogue):
        for label, details in source.items():
            catalogue[label] = catalogue.get(label, {}) | details
    verdicts = "" if decisions is None else repr(decisions.to_pydict())
    job = {
        "inputs": [(each.folder, each.manifest["job"]) for each in (previous, *runs) if each],
        "decisions": xxhash.xxh3_128_hexdigest(verdicts.encode()),
        "surveyed": extras.surveyed,
        "catalogue": catalogue,
        "settings": asdict(request.settings),
    }
    output = Output.of(request.output, KIND, job)
    outdated = request.refresh and storage.exists(f"{output.folder}/{MANIFEST}") and not output.is_whole()
    if not output.claim(request.overwrite or (outdated and bool(open_inventory(output.folder)))):
        return None
    copy = output.scratch("decisions") if decisions else None
    if copy:
        with storage.writing(copy) as file:
            pq.write_table(decisions, file)
    rows = sum(run.manifest["rows"] for run in runs) + sum(extras.row_groups)
    return Plan(
        output=output,
        runs=[run.folder for run in runs],
        thresholds=[run.manifest.get("threshold") or _THRESHOLD for run in runs],
        suspects=[suspect_labels(run.manifest) for run in runs],
        previous=previous.folder if previous else None,
        generation=previous.manifest["generation"] + 1 if previous else 0,
        decisions=copy,
        surveyed=storage.absolute(request.surveyed) if request.surveyed else None,
        catalogue=catalogue,
        settings=request.settings,
        buckets=max(1, math.ceil(rows / ROWS_IN_TASK)),
        readings=_readings(runs, extras.row_groups),
    )


def ungroupable(run: str, cause: str) -> SignbeamError:
    return SignbeamError(f"{run}: {_REMEDIES[cause]}")


def check_columns(place: str, columns: Sequence[str], compared: bool) -> None:
    names = set(columns)
    own, camera = {"latitude", "longitude"} <= names, {"camera_latitude", "camera_longitude"} <= names
    if not (own or "sign_id" in names or (camera and "bearing" in names)):
        raise ungroupable(place, NO_BEARING if camera else NO_POSITION)
    if compared and not (own or camera):
        raise SignbeamError(
            f"{place}: has no positions, and a sign_id holds within one survey only, so its signs cannot be found "
            "in the previous inventory. Add positions to the records, or leave out --previous."
        )


def _row_groups(previous: Inventory) -> list[int]:
    filesystem, path = storage.locate(previous.file)
    metadata = pq.read_metadata(path, filesystem=filesystem)
    if previous.manifest["signs"] and not previous.manifest["bounds"]:
        raise SignbeamError(f"{previous.folder}: has no positions to compare with. Leave out --previous.")
    return [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]


def _readings(runs: list[Run], row_groups: list[int]) -> list[Reading]:
    """Each reading writes a piece for every bucket, so small files are read together."""
    readings: list[Reading] = []
    for index, run in enumerate(runs):
        files = run.files
        count = min(len(files), max(1, math.ceil(run.manifest["rows"] / ROWS_IN_TASK)))
        readings += [Reading(len(readings) + at, index, tuple(files[at::count])) for at in range(count)]
    for _, members in groupby(enumerate(accumulate(row_groups)), lambda end: (end[1] - 1) // ROWS_IN_TASK):
        readings.append(Reading(len(readings), None, row_groups=tuple(group for group, _ in members)))
    return readings
