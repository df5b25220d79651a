"""A job's output folder: whole or plainly unfinished, and never a mix of two jobs.

A job stages its files under `_work/`, where they survive a crash for the next attempt. Publishing moves them into
place one by one and writes `_manifest.json` last, so it needs no atomic rename of a folder. An earlier result stays
whole until the new one is fully staged, and a publishing that was cut short is finished by the next attempt.
"""

import json
import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import xxhash

from signbeam import storage
from signbeam.errors import SignbeamError
from signbeam.storage import Location

MANIFEST = "_manifest.json"
WORK = "_work"
JOB = f"{WORK}/_job.json"
_READY = f"{WORK}/_ready.json"
# A suffix that no glob for Parquet files matches.
_STAGED = ".staged"
_RETRIES = 3
FORMAT_VERSION = 1

_log = logging.getLogger(__name__)


def fingerprint(value: Any) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(value, sort_keys=True).encode())


@dataclass(frozen=True)
class Output:
    """`kind` says what the folder holds, and `job` is a fingerprint of all that decides its content."""

    folder: str
    kind: str
    job: str

    @classmethod
    def of(cls, location: Location, kind: str, job: Any) -> Output:
        return cls(storage.absolute(location), kind, fingerprint([kind, version("signbeam"), job]))

    def claim(self, overwrite: bool = False) -> bool:
        """Check that the job may write here. False when this very job is already whole, and need not run."""
        filesystem, path = storage.locate(self.folder)
        if filesystem.isfile(path):
            raise SignbeamError(f"{self.folder}: is a file. Name a folder for the {self.kind}.")
        if self._finish_publishing() == self.job:
            return False
        names = storage.list_files(self.folder)
        if MANIFEST in names and not overwrite:
            earlier = _read_manifest(self.folder)
            if earlier["job"] == self.job:
                check_files(self.folder, earlier)
                if self.is_in_progress():
                    self.abandon()
                return False
            raise SignbeamError(
                f"{self.folder}: holds the {earlier['kind']} of a job with other inputs or settings. "
                "Choose another folder, or replace it with --overwrite."
            )
        others = [name for name in names if not name.startswith((f"{WORK}/", "."))]
        if others and not overwrite:
            raise SignbeamError(
                f"{self.folder}: already holds other files, such as {others[0]}. "
                "Choose an empty folder, or add --overwrite to write beside them."
            )
        if not self.is_in_progress():
            if any(name.startswith(f"{WORK}/") and name.count("/") > 1 for name in names):
                _log.warning(
                    "%s: the inputs, model or settings changed since the last attempt. Starting over.", self.folder
                )
            self.abandon()
            storage.write_json(f"{self.folder}/{JOB}", {"kind": self.kind, "job": self.job})
        return True

    def scratch(self, name: str) -> str:
        """A place for work that is kept for a later attempt at this job, and removed when it is whole."""
        return f"{self.folder}/{WORK}/{self.job}/scratch/{name}"

    def staged(self, name: str, attempt: str = "") -> str:
        """Where to write the file that will be published as `name`. Workers that may race each name their attempt."""
        return f"{self.folder}/{self._staged_name(name, attempt)}"

    def is_in_progress(self) -> bool:
        mark = read_mark(f"{self.folder}/{JOB}")
        return mark is not None and mark.get("job") == self.job

    def is_whole(self) -> bool:
        """True once this job has been published, as a step that a runner repeats may find."""
        published = storage.exists(f"{self.folder}/{MANIFEST}") and _read_manifest(self.folder)["job"] == self.job
        return published and not self.is_in_progress()

    def needs_work(self) -> bool:
        """For a worker of a job that has claimed the folder. False once the job is published."""
        if self.is_in_progress():
            return True
        if not self.is_whole():
            raise SignbeamError(f"{self.folder}: another job took over this folder. Give each job its own.")
        return False

    def publish(self, details: Mapping[str, Any], attempts: Mapping[str, str] | None = None) -> None:
        """Move the staged files into place and write a manifest. It is safe to repeat, even at the same time.

        `attempts` names the only files to publish, each with the attempt whose copy is wanted.
        """
        for _ in range(_RETRIES):
            # A worker that publishes at the same time may take a file or a folder from under this one.
            with suppress(FileNotFoundError, FileExistsError):
                return self._publish(details, attempts)
        return self._publish(details, attempts)

    def _publish(self, details: Mapping[str, Any], attempts: Mapping[str, str] | None) -> None:
        # Listed before the marks are read: if they show that no publishing has begun, the listing is from before it.
        present = storage.file_sizes(self.folder)
        if self._finish_publishing() == self.job or not self.needs_work():
            return
        if attempts is None:
            staged = (name for name in present if name.startswith(self._stage) and name.endswith(_STAGED))
            attempts = {name.removeprefix(self._stage).removesuffix(_STAGED): "" for name in staged}
            attempts.pop(MANIFEST, None)
        sources = {name: self._staged_name(name, attempt) for name, attempt in sorted(attempts.items())}
        for name in set(sources.values()).difference(present):
            raise SignbeamError(f"{self.folder}/{name}: was removed while the job ran. Run the command again.")
        earlier = set(_read_manifest(self.folder)["files"] if MANIFEST in present else [])
        for name in (sources.keys() & present.keys()) - earlier:
            raise SignbeamError(f"{self.folder}/{name}: was not written by signbeam. Move it, and run again.")
        manifest = {
            "kind": self.kind,
            "format_version": FORMAT_VERSION,
            "signbeam_version": version("signbeam"),
            "job": self.job,
            "finished_at": datetime.now(UTC).isoformat(timespec="seconds"),
            **details,
            "files": list(sources),
            "sizes": {name: present[source] for name, source in sources.items()},
        }
        # All that needs space is written before the earlier result is touched.
        storage.write_json(self.staged(MANIFEST), manifest)
        if earlier:
            storage.flush([self.staged(MANIFEST), *(f"{self.folder}/{source}" for source in sources.values())])
        moves = {source: name for name, source in sources.items()}
        stale = sorted(earlier.intersection(present).difference(sources))
        storage.write_json(f"{self.folder}/{_READY}", {"job": self.job, "moves": moves, "stale": stale})
        self._finish_publishing()

    def abandon(self) -> None:
        """Remove unfinished work. The marks of a job go last, so that what is left is always known for what it is."""
        names = [f"{WORK}/{name}" for name in storage.list_files(f"{self.folder}/{WORK}")]
        storage.remove(self.folder, [name for name in names if name not in (JOB, _READY)])
        storage.remove(self.folder, [JOB])
        storage.remove(self.folder, [_READY])

    @property
    def _stage(self) -> str:
        return f"{WORK}/{self.job}/files/"

    def _staged_name(self, name: str, attempt: str = "") -> str:
        return f"{self._stage}{name}{attempt and '.'}{attempt}{_STAGED}"

    def _finish_publishing(self) -> str | None:
        """Complete any job's publishing that has begun here, and return that job."""
        if (ready := read_mark(f"{self.folder}/{_READY}")) is None:
            return None
        job: str = ready["job"]
        if not all(map(_is_inside, [job, *ready["stale"], *ready["moves"], *ready["moves"].values()])):
            raise SignbeamError(f"{self.folder}/{_READY}: is not signbeam's. Remove it, or use another folder.")
        manifest = Output(self.folder, self.kind, job)._staged_name(MANIFEST)
        if (described := read_mark(f"{self.folder}/{manifest}")) is not None:
            if read_mark(f"{self.folder}/{MANIFEST}") != described:
                storage.remove(self.folder, [MANIFEST])
            storage.remove(self.folder, ready["stale"])
            storage.move(self.folder, ready["moves"])
            storage.move(self.folder, {manifest: MANIFEST})
            # A worker that publishes at the same time may have moved it just before it was removed above.
            if not storage.exists(f"{self.folder}/{MANIFEST}"):
                storage.write_json(f"{self.folder}/{MANIFEST}", described)
        self.abandon()
        return job


def read_mark(location: str) -> dict[str, Any] | None:
    """A small record of progress. None when it is not there, or a power cut left it empty."""
    try:
        mark: dict[str, Any] = storage.read_json(location)
    except FileNotFoundError, NotADirectoryError, json.JSONDecodeError:
        return None
    return mark


def check_files(folder: str, manifest: Mapping[str, Any], prefix: str = "") -> None:
    """Refuse a result whose files are not as they were written, as after a copy that was cut short."""
    present = storage.file_sizes(folder)
    for name, size in manifest.get("sizes", {}).items():
        if name.startswith(prefix) and present.get(name) != size:
            cause = "was cut short or changed" if name in present else f"is missing from the {manifest['kind']}"
            raise SignbeamError(f"{folder}/{name}: {cause}. Restore it, or write it again with --overwrite.")


def check_whole(folder: Location) -> None:
    if not storage.exists(f"{folder}/{MANIFEST}"):
        if storage.exists(f"{folder}/{JOB}"):
            raise SignbeamError(f"{folder}: is unfinished. Run the command that was writing it again, to finish it.")
        cause = f"has no {MANIFEST}, so it is not a finished result" if storage.exists(folder) else "no such folder"
        raise SignbeamError(f"{folder}: {cause}. Check the path.")


def read_manifest(folder: Location, kind: str) -> dict[str, Any]:
    """The manifest of a whole result of this kind."""
    check_whole(folder)
    manifest = _read_manifest(folder)
    if manifest["kind"] != kind:
        raise SignbeamError(f"{folder}: holds signbeam's {manifest['kind']} files, not the {kind}. Check the path.")
    if manifest["format_version"] > FORMAT_VERSION:
        raise SignbeamError(f"{folder}: was written by a newer signbeam. Upgrade signbeam to open it.")
    return manifest


def _read_manifest(folder: Location) -> dict[str, Any]:
    shape = {"kind": str, "format_version": int, "job": str, "files": list}
    try:
        manifest: dict[str, Any] = storage.read_json(f"{folder}/{MANIFEST}")
        sound = all(isinstance(manifest[key], kind) for key, kind in shape.items())
        sound &= all(map(_is_inside, manifest["files"]))
    except AttributeError, KeyError, TypeError, ValueError:
        sound = False
    if not sound:
        raise SignbeamError(f"{folder}/{MANIFEST}: is damaged or not signbeam's. Restore it, or use another folder.")
    return manifest


def _is_inside(name: str) -> bool:
    return not name.startswith("/") and ".." not in name.split("/")
