"""What people decided about detections: a folder of Parquet records that is training input as it stands.

A detection's decision lives in exactly one small file. Changing or undoing it replaces that file in one step, so no
reader ever meets a stale row, and the cost of a decision does not grow with the folder.
"""

import os
import uuid
from collections import defaultdict
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from signbeam import storage
from signbeam.errors import SignbeamError
from signbeam.records import BOX
from signbeam.storage import Location

FORMAT_VERSION = 1
FLAGS = ("damaged", "hidden")
VERDICT = pa.schema(
    [(name, pa.string()) for name in ("detection_id", "content_hash", "label", "flag")]
    + [("decided_at", pa.timestamp("us", "UTC"))]
)
RECORD = pa.schema(
    [*VERDICT, ("image", pa.binary())]
    + [(edge, pa.float64()) for edge in BOX]
    + [(name, pa.string()) for name in ("sign_id", "family", "queue", "model_guess")]
)

_MARK, _LOCK = "_decisions.json", "_lock"
_PART_ROWS, _PART_BYTES = 256, 2_000_000

Key = tuple[str, str]  # detection_id and content_hash: ids alone come round again in later surveys
Record = dict[str, Any]


class Verdict(NamedTuple):
    label: str | None
    flag: str | None


def read_decisions(folder: Location) -> pa.Table:
    """The current decision for each detection, with the columns of `VERDICT`. `label` is null when only flagged."""
    return _scan(storage.absolute(folder))[0].select(VERDICT.names)


class DecisionStore:
    """The one writer of a decisions folder, which it makes if need be. Use it from one thread at a time."""

    def __init__(self, folder: Location) -> None:
        self.folder = storage.absolute(folder)
        self._is_local = "://" not in self.folder
        self._lock = FileLock(f"{self.folder}/{_LOCK}", thread_local=False)
        # Each writer starts its own files, so that folders merge by copying.
        self._open_part: str | None = None
        try:
            self._claim()
            current, superseded = _scan(self.folder)
            for part, keys in _keys_by_part(superseded).items():
                self._write(part, {key: row for key, row in self._read(part).items() if key not in keys})
        except BaseException:
            self.close()
            raise
        keys_in_order = keys_of(current)
        self._parts: dict[Key, str] = dict(zip(keys_in_order, current["part"].to_pylist(), strict=True))
        verdicts = map(Verdict, current["label"].to_pylist(), current["flag"].to_pylist(), strict=True)
        self.verdicts: dict[Key, Verdict] = dict(zip(keys_in_order, verdicts, strict=True))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._lock.release()

    def record(self, key: Key) -> Record:
        return self._read(self._parts[key])[key]

    def save(self, changes: Mapping[Key, Record | None]) -> dict[Key, Record | None]:
        """Put records on disk, or remove those given as None. Saving what this returns undoes it."""
        earlier: dict[Key, Record | None] = dict.fromkeys(changes)
        stamp = {"decided_at": datetime.now(UTC)}
        records = {
            key: {**stamp, **record, "detection_id": key[0], "content_hash": key[1]}
            for key, record in changes.items()
            if record is not None
        }
        known = defaultdict(list)
        for key in changes:
            if key in self._parts:
                known[self._parts[key]].append(key)
        fresh = [key for key in records if key not in self._parts]
        for part, keys in known.items():
            rows = self._read(part)
            earlier |= {key: rows.pop(key, None) for key in keys}
            self._write(part, rows | {key: records[key] for key in keys if key in records})
            self._note(part, keys, records)
        while fresh:
            rows = self._read(self._open_part) if self._open_part else {}
            if self._open_part is None or len(rows) >= _PART_ROWS or _size(rows.values()) >= _PART_BYTES:
                self._open_part, rows = f"{stamp['decided_at']:%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:12]}.parquet", {}
            keys = []
            room = _PART_BYTES - _size(rows.values())
            while fresh and room > 0 and len(rows) + len(keys) < _PART_ROWS:
                keys.append(fresh.pop())
                room -= _size([records[keys[-1]]])
            self._write(self._open_part, rows | {key: records[key] for key in keys})
            self._note(self._open_part, keys, records)
        return earlier

    def _note(self, part: str, keys: list[Key], records: Mapping[Key, Record]) -> None:
        for key in keys:
            if key in records:
                self._parts[key], self.verdicts[key] = part, Verdict(records[key]["label"], records[key]["flag"])
            else:
                del self._parts[key], self.verdicts[key]

    def _claim(self) -> None:
        filesystem, path = storage.locate(self.folder)
        if filesystem.isfile(path):
            raise SignbeamError(f"{self.folder}: is a file. Name a folder for the decisions.")
        names = storage.list_files(self.folder)
        drafts = [name for name in names if name.startswith("_") and name.endswith(".draft")]
        if _MARK not in names:
            for name in names:
                if name != _LOCK and name not in drafts and not name.startswith("."):
                    raise SignbeamError(
                        f"{self.folder}: already holds other files, such as {name}. "
                        "Choose an empty folder for the decisions."
                    )
        try:
            if self._is_local:
                os.makedirs(self.folder, exist_ok=True)
                self._lock.acquire(timeout=0)
                storage.remove(self.folder, drafts)
            if _MARK not in names:
                self._put(_MARK, b'{"kind": "decisions", "format_version": %d}\n' % FORMAT_VERSION)
        except Timeout as error:
            raise SignbeamError(
                f"{self.folder}: another review is writing decisions here. Stop it, or use a folder of your own."
            ) from error
        except OSError as error:
            raise self._unwritable(error) from error

    def _read(self, part: str) -> dict[Key, Record]:
        table = _read_part(f"{self.folder}/{part}", RECORD)
        return dict(zip(keys_of(table), table.to_pylist(), strict=True))

    def _write(self, part: str, rows: Mapping[Key, Record]) -> None:
        try:
            if rows:
                table, buffer = pa.Table.from_pylist(list(rows.values()), RECORD), pa.BufferOutputStream()
                pq.write_table(table, buffer, use_dictionary=False, write_statistics=False, write_page_checksum=True)
                self._put(part, buffer.getvalue())
            else:
                storage.remove(self.folder, [part])
                self._sync_folder()
        except OSError as error:
            raise self._unwritable(error) from error

    def _put(self, name: str, data: bytes) -> None:
        with storage.writing(f"{self.folder}/{name}") as file:
            file.write(data)
            if self._is_local:
                file.flush()
                os.fsync(file.fileno())
        self._sync_folder()

    def _sync_folder(self) -> None:
        """A new name survives a power cut only once its folder is on disk too."""
        if self._is_local and os.name == "posix":
            descriptor = os.open(self.folder, os.O_RDONLY)
            try:
                with suppress(OSError):  # Some network file systems cannot sync a folder.
                    os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def _unwritable(self, error: OSError) -> SignbeamError:
        return SignbeamError(
            f"{self.folder}: decisions cannot be saved ({error.strerror or error}). "
            "Check the folder's permissions and free space."
        )


def keys_of(table: pa.Table) -> list[Key]:
    return list(zip(table["detection_id"].to_pylist(), table["content_hash"].to_pylist(), strict=True))


def _size(records: Iterable[Record]) -> int:
    return sum(len(record.get("image") or b"") for record in records)


def _keys_by_part(table: pa.Table) -> dict[str, set[Key]]:
    keys = defaultdict(set)
    for part, key in zip(table["part"].to_pylist(), keys_of(table), strict=True):
        keys[part].add(key)
    return keys


def _scan(folder: str) -> tuple[pa.Table, pa.Table]:
    """The latest verdict on each detection with its file, and the earlier ones that merged folders can hold."""
    _check_version(folder)
    parts = [name for name in storage.list_files(folder) if name.endswith(".parquet") and name[0] not in "_."]

    def read(part: str) -> pa.Table:
        table = _read_part(f"{folder}/{part}", VERDICT)
        return table.append_column("part", pa.repeat(part, len(table)))

    with ThreadPoolExecutor(16 if "://" in folder else 1) as pool:
        tables = [VERDICT.append(pa.field("part", pa.string())).empty_table(), *pool.map(read, parts)]
    table = pa.concat_tables(tables).combine_chunks().sort_by("decided_at")
    numbered = table.append_column("row", pa.array(np.arange(len(table))))
    is_latest = np.zeros(len(table), bool)
    is_latest[numbered.group_by(["detection_id", "content_hash"]).aggregate([("row", "max")])["row_max"]] = True
    return table.filter(is_latest), table.filter(~is_latest)


def _check_version(folder: str) -> None:
    if not storage.exists(f"{folder}/{_MARK}"):
        cause = f"has no {_MARK}, so it is not a decisions folder" if storage.exists(folder) else "no such folder"
        raise SignbeamError(f"{folder}: {cause}. Name the folder that `signbeam review --decisions` wrote.")
    try:
        is_newer = storage.read_json(f"{folder}/{_MARK}")["format_version"] > FORMAT_VERSION
    except (KeyError, TypeError, ValueError) as error:
        raise SignbeamError(f"{folder}/{_MARK}: is damaged. Restore it from a copy.") from error
    if is_newer:
        raise SignbeamError(f"{folder}: was written by a newer signbeam. Upgrade signbeam to open it.")


def _read_part(url: str, schema: pa.Schema) -> pa.Table:
    try:
        file = pq.ParquetFile(pa.BufferReader(storage.read_bytes(url)), page_checksum_verification=True)
        return file.read(schema.names, use_threads=False).select(schema.names).cast(schema)
    except FileNotFoundError:  # Its last decision was undone.
        return schema.empty_table()
    except (KeyError, OSError, ValueError, pa.ArrowException) as error:
        raise SignbeamError(
            f"{url}: is damaged, may not be read, or holds no decisions. Restore it, or move it out of the folder."
        ) from error
