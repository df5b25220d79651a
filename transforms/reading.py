"""Read detection records."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import apache_beam as beam
import pyarrow as pa

from signbeam.reading.inputs import as_records, open_inputs
from signbeam.reading.splits import Split
from signbeam.records import IMAGE_ROOT
from signbeam.storage import Location
from signbeam.transforms.workers import count, timed_items

type Batch = Split | pa.Table | pa.RecordBatch


@dataclass(eq=False)
class ReadDetections(beam.PTransform):
    """Parquet files, folders or globs to Arrow tables. Paths and schemas are checked when the pipeline is built."""

    inputs: Location | Sequence[Location]
    columns: Mapping[str, str] | None = None
    image_root: Location | None = None

    def expand(self, pipeline: beam.Pipeline) -> beam.PCollection:
        splits = open_inputs(self.inputs, self.columns, self.image_root).splits()
        return pipeline | ShareSplits(splits) | beam.FlatMap(tables_in)


@dataclass(eq=False)
class ShareSplits(beam.PTransform):
    """Deal splits out to the workers. Only their numbers are shuffled, and what they share is in the graph once."""

    splits: list[Split]

    def expand(self, pipeline: beam.Pipeline) -> beam.PCollection:
        return pipeline | beam.Create(range(len(self.splits))) | beam.Map(_split_at, self.splits)


def _split_at(index: int, splits: list[Split]) -> Split:
    return splits[index]


def tables_in(batch: Batch) -> Iterator[pa.Table]:
    """The records of a split, of a table that the reader gave, or of a caller's own table."""
    if isinstance(batch, Split):
        for table in timed_items("read", batch.read()):
            count("rows_read", len(table))
            count("bytes_read", table.get_total_buffer_size())
            yield table
    elif IMAGE_ROOT in batch.column_names:
        yield pa.table(batch)
    else:
        yield from as_records(batch)
