"""A run: the results of one classification, as a Parquet data set with a partition for each status."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from signbeam import outputs, storage
from signbeam.errors import SignbeamError
from signbeam.model import Model
from signbeam.reading.inputs import origins_in
from signbeam.reading.pointers import with_images
from signbeam.records import CLASSIFIED, REJECTED, STATUSES, UNRELIABLE, with_column
from signbeam.reports.digest import Digest, Digester, merge_digests
from signbeam.reports.run import REPORT, stage_report
from signbeam.storage import Location
from signbeam.training.sampling import check_readable

_ROWS_IN_GROUP = 20_000
_BYTES_IN_GROUP = 8_000_000


@dataclass
class Receipt:
    """What was written: files, and rows by status, by best guess and by reason."""

    part: str = ""
    attempt: str = ""
    files: dict[str, int] = field(default_factory=dict)  # with their bytes
    counts: dict[str, int] = field(default_factory=dict)
    labels: dict[str, int] = field(default_factory=dict)
    doubted_labels: dict[str, int] = field(default_factory=dict)
    doubts: dict[str, int] = field(default_factory=dict)
    problems: dict[str, int] = field(default_factory=dict)
    digest: Digest = field(default_factory=dict)  # for the report

    def add(self, other: Receipt) -> None:
        self.files |= other.files
        for name in ("counts", "labels", "doubted_labels", "doubts", "problems"):
            setattr(self, name, dict(Counter(getattr(self, name)) + Counter(getattr(other, name))))

    def label_counts(self) -> dict[str, dict[str, int]]:
        """A manifest's counts of the classified and of the unreliable rows, by their best guess."""
        return {
            "counts_by_label": dict(sorted(self.labels.items())),
            "doubts_by_label": dict(sorted(self.doubted_labels.items())),
        }


class PartWriter:
    """Stages one file for each status, and each appears whole.

    Two attempts at a part can disagree on a row's status, so where they may meet, each has files of its own.
    """

    def __init__(
        self,
        output: outputs.Output,
        part: str,
        keep_images: bool = False,
        every_status: bool = False,
        attempt: str = "",
    ) -> None:
        self._output, self._keep_images = output, keep_images
        self._unwritten = set(STATUSES if every_status else ())
        self._stack = ExitStack()
        self._writers: dict[str, pq.ParquetWriter] = {}
        self._waiting: dict[str, list[pa.Table]] = {status: [] for status in STATUSES}
        self._digester = Digester()
        self.receipt = Receipt(part, attempt)

    def __enter__(self) -> PartWriter:
        return self

    def __exit__(self, *failure: Any) -> None:
        if failure[0] is not None:
            self._stack.__exit__(*failure)
            return
        with self._stack:
            for status in STATUSES:
                self._flush(status)
        self.receipt.digest = self._digester.finish(self._output, self.receipt.part)

    def write(self, results: pa.Table) -> None:
        self._digester.observe(results)
        statuses, results = results["status"], results.drop_columns("status")
        for status in STATUSES:
            wanted, table = pc.equal(statuses, status), results
            if status == CLASSIFIED and "image" in table.column_names and not self._keep_images:
                table = with_column(table, "image", pa.nulls(len(table), pa.binary()))
            table = table.filter(wanted)
            if not len(table) and status not in self._unwritten:
                continue
            self._unwritten.discard(status)
            self.receipt.add(
                Receipt(
                    counts={status: len(table)},
                    labels=_tally(table["predicted_label"]) if status == CLASSIFIED else {},
                    doubted_labels=_tally(table["predicted_label"]) if status == UNRELIABLE else {},
                    doubts=_tally(table["reason"]) if status == UNRELIABLE else {},
                    problems=_tally(table["reason"]) if status == REJECTED else {},
                )
            )
            waiting = self._waiting[status]
            waiting.append(table)
            size = sum(each.get_total_buffer_size() for each in waiting)
            if sum(map(len, waiting)) >= _ROWS_IN_GROUP or size >= _BYTES_IN_GROUP:
                self._flush(status)

    def _flush(self, status: str) -> None:
        if not self._waiting[status]:
            return
        table, self._waiting[status] = pa.concat_tables(self._waiting[status]), []
        if status not in self._writers:
            file = self._stack.enter_context(self._file(f"status={status}/part-{self.receipt.part}.parquet"))
            repetitive = [
                column for column in table.column_names if column not in ("image", "content_hash", "detection_id")
            ]
            self._writers[status] = self._stack.enter_context(
                pq.ParquetWriter(
                    file,
                    table.schema,
                    use_dictionary=[*repetitive, "candidates.list.element.label"],
                    write_statistics=[column for column in table.column_names if column != "image"],
                )
            )
        self._writers[status].write_table(table)

    @contextmanager
    def _file(self, name: str) -> Iterator[IO[bytes]]:
        with storage.writing(self._output.staged(name, self.receipt.attempt)) as file:
            yield file
            self.receipt.files[name] = file.tell()


def save_receipt(output: outputs.Output, receipt: Receipt) -> None:
    storage.write_json(output.scratch(f"receipts/{receipt.part}"), asdict(receipt))


def finished_parts(output: outputs.Output) -> list[str]:
    return [name for name in storage.list_files(output.scratch("receipts")) if not name.startswith("_")]


def find_receipt(output: outputs.Output, part: str) -> Receipt | None:
    """The receipt of an earlier attempt at this part, if its files are still as it left them."""
    if (fields := outputs.read_mark(output.scratch(f"receipts/{part}"))) is None:
        return None
    receipt = Receipt(**fields)
    intact = all(storage.size(output.staged(name, receipt.attempt)) == size for name, size in receipt.files.items())
    return receipt if intact else None


def publish_run(
    output: outputs.Output, receipts: Iterable[Receipt], model: Model, details: Mapping[str, Any], rows_in: int | None
) -> str:
    """Check the counts, and make the run whole. `details` holds `inputs` and `sources`."""
    if not output.needs_work():
        return output.folder
    total, attempts = Receipt(), dict[str, str]()
    # A runner may deliver a part twice.
    distinct = {receipt.part: receipt for receipt in receipts}.values()
    for receipt in distinct:
        total.add(receipt)
        attempts |= dict.fromkeys(receipt.files, receipt.attempt)
    rows = sum(total.counts.values())
    if rows_in is not None and rows != rows_in:
        raise RuntimeError(f"{output.folder}: {rows_in:,} rows were read, but {rows:,} were written.")
    try:
        source = ", ".join(details["inputs"]) or "the input"
        check_readable(rows - total.counts.get(REJECTED, 0), Counter(total.problems), source)
    except SignbeamError:
        # The cause often lies outside the input files, so another attempt must read the images again.
        output.abandon()
        # A runner that retries this step should meet this error again, not a folder that is no longer its own.
        output.claim(overwrite=True)
        raise
    summary = {
        "model": model.folder,
        "model_id": model.id,
        "rows": rows,
        "counts": {status: total.counts.get(status, 0) for status in STATUSES},
        **total.label_counts(),
        "doubts": dict(sorted(total.doubts.items())),
        "problems": dict(sorted(total.problems.items())),
        "labels": model.labels,
        "threshold": model.threshold,
        "catalogue": model.catalogue,
        **details,
    }
    stage_report(output, summary, merge_digests(receipt.digest for receipt in distinct), model)
    output.publish(summary, attempts | {REPORT: ""})
    return output.folder


@dataclass(frozen=True)
class Run:
    folder: str
    manifest: dict[str, Any]

    @property
    def files(self) -> list[str]:
        return [f"{self.folder}/{name}" for name in self.manifest["files"] if name.startswith("status=")]

    @cached_property
    def dataset(self) -> Any:
        """A pyarrow data set of every row, with its `status`."""
        import pyarrow.dataset as ds

        filesystem, path = storage.locate(self.folder)
        paths = [path + file.removeprefix(self.folder) for file in self.files]
        return ds.dataset(paths, format="parquet", filesystem=filesystem, partitioning="hive", partition_base_dir=path)

    def with_images(self, rows: pa.Table) -> pa.Table:
        """Rows of this run, ready for `load_crops`. They need their image, id, box and pointer columns."""
        return with_images(rows, origins_in(self.manifest)) if "source_file" in rows.column_names else rows


def open_run(folder: Location) -> Run:
    folder = storage.absolute(folder)
    run = Run(folder, outputs.read_manifest(folder, "run"))
    outputs.check_files(folder, run.manifest, "status=")
    return run


def _tally(values: pa.ChunkedArray) -> dict[str, int]:
    return {entry["values"]: entry["counts"] for entry in pc.value_counts(values).to_pylist()}
