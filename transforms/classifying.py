"""Classify detection records."""

import uuid
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc

from signbeam import storage
from signbeam.model import Model
from signbeam.outputs import Output
from signbeam.processes import in_a_free_process
from signbeam.reading.inputs import Inputs
from signbeam.reading.splits import Split
from signbeam.runs import PartWriter, Receipt, find_receipt, finished_parts, save_receipt
from signbeam.storage import Location
from signbeam.transforms.reading import Batch, ShareSplits, tables_in
from signbeam.transforms.workers import count, failing_together, shared_model, timed
from signbeam.transforms.writing import PublishRun


@dataclass(eq=False)
class Classify(beam.PTransform):
    """Tables of records to the same tables with the result columns. Each worker process loads the model once."""

    model: Location
    min_size: float = 0
    image_root: Location | None = None

    def expand(self, tables: beam.PCollection) -> beam.PCollection:
        model, root = Model(self.model), self.image_root and storage.absolute(self.image_root)
        return tables | beam.FlatMap(_classify, model.folder, model.id, self.min_size, root)


class ClassifyFiles(beam.PTransform):
    """Checked inputs to a published run, whose folder it emits. Run again, it skips the splits that are done.

    Reading, classifying and writing a split are one step, so that its receipt proves the whole of it.
    """

    def __init__(self, inputs: Inputs, model: Model, output: Location, min_size: float = 0) -> None:
        super().__init__()
        if model.per_family:
            inputs.require("family", "a model trained with --per-family")
        self.output = Output.of(output, "run", [inputs.fingerprint, model.id, float(min_size)])
        self._splits, self._model, self._min_size = inputs.splits(), (model.folder, model.id), min_size
        self._details = {"inputs": inputs.locations, "min_size": min_size, "sources": inputs.sources()}

    def rows_done(self) -> int:
        return sum(self._splits[int(part)].rows for part in finished_parts(self.output))

    def expand(self, pipeline: beam.Pipeline) -> beam.PCollection:
        if not self.output.is_in_progress():
            self.output.claim()
        rows = sum(split.rows for split in self._splits)
        return (
            pipeline
            | ShareSplits(self._splits)
            | "Classify" >> beam.Map(_hand_out, self.output, *self._model, self._min_size)
            | PublishRun(self.output, *self._model, self._details, rows)
        )


def _classify(batch: Batch, folder: str, model_id: str, min_size: float, root: str | None) -> Iterator[pa.Table]:
    model = shared_model(folder, model_id)
    for table in tables_in(batch):
        with timed("classify"):
            results = model.classify_records(table, min_size, root)
        for tally in pc.value_counts(results["status"]).to_pylist():
            count(f"rows_{tally['values']}", tally["counts"])
        yield results


def _hand_out(split: Split, *job: object) -> Receipt:
    with failing_together():
        return in_a_free_process(_classify_split, split, *job)


def _classify_split(split: Split, output: Output, folder: str, model_id: str, min_size: float) -> Receipt:
    part = f"{split.index:05}"
    with failing_together(), ExitStack() as stack:
        # Flink may start again from the top when a later stage fails.
        if not output.needs_work():
            return Receipt(part)
        if receipt := find_receipt(output, part):
            count("rows_resumed", split.rows)
            return receipt
        writer = stack.enter_context(PartWriter(output, part, every_status=split.index == 0, attempt=uuid.uuid4().hex))
        for results in _classify(split if split.rows else split.schema.empty_table(), folder, model_id, min_size, None):
            with timed("write"):
                writer.write(results)
        with timed("write"):
            stack.close()
            save_receipt(output, writer.receipt)
    count("bytes_written", sum(writer.receipt.files.values()))
    return writer.receipt
