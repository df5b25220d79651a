"""A classification that is killed, interrupted, repeated or starved of space loses no row and doubles none."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import apache_beam as beam
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from whole_jobs import counters_of, rows_of

from signbeam.errors import SignbeamError
from signbeam.model import Model
from signbeam.pipeline import jobs
from signbeam.pipeline.runner import Runner, split_flags
from signbeam.reading.inputs import open_inputs
from signbeam.runs import open_run
from signbeam.transforms import ClassifyFiles, classifying

ROWS = 3000
HUNG = 120  # seconds
ONE_WORKER = Runner(["--direct_num_workers=1"])


@pytest.fixture(scope="module")
def source(tmp_path_factory, survey):
    """Enough rows for a dozen splits."""
    table, path = pq.read_table(survey), tmp_path_factory.mktemp("source") / "many.parquet"
    pq.write_table(table.take([row % len(table) for row in range(ROWS)]), path, row_group_size=250)
    return path


@pytest.fixture(scope="module")
def expected(tmp_path_factory, source, model):
    return rows_of(jobs.classify(open_inputs(source), model, tmp_path_factory.mktemp("expected")).folder)


def finish(source, model, folder):
    job = ClassifyFiles(open_inputs(source), model, folder)
    assert job.output.claim()
    return counters_of(Runner().run(lambda pipeline: pipeline | job))


def fail_after(batches, source, model, folder, runner=ONE_WORKER, **options):
    """Run a job in which one batch fails. Returns how many batches were begun."""
    classify, calls = Model.classify_records, []

    def failing(*arguments):
        calls.append(own := object())
        if calls.index(own) == batches:
            raise SignbeamError("a passing fault")
        return classify(*arguments)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(SignbeamError, match=r"^a passing fault$"):
        patch.setattr(Model, "classify_records", failing)
        jobs.classify(open_inputs(source), model, folder, runner=runner, **options)
    return len(calls)


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGTERM, 130)])
def test_a_stopped_job_resumes_where_it_was(stop, status, source, model, expected, tmp_path):
    command = [sys.executable, "-m", "signbeam", "classify", source, "--model", model.folder, "--output", tmp_path]
    # A shell without a terminal has its background jobs ignore Ctrl-C.
    listen = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen([*command, *ONE_WORKER.flags], stderr=subprocess.PIPE, text=True, preexec_fn=listen) as job:
        while not any(tmp_path.glob("_work/*/scratch/receipts/0*")):
            assert job.poll() is None
            time.sleep(0.002)
        job.send_signal(stop)
        message = job.stderr.read()
    assert job.returncode == status, message
    assert stop == signal.SIGKILL or message.startswith("Interrupted.")
    with pytest.raises(SignbeamError, match="is unfinished"):
        open_run(tmp_path)
    with pytest.raises(SignbeamError, match="is unfinished"):
        open_inputs(tmp_path)
    assert ds.dataset(tmp_path).files == []

    counters = finish(source, model, tmp_path)
    assert counters["rows_resumed"] > 0
    assert counters["rows_resumed"] + counters["rows_read"] == ROWS
    assert rows_of(tmp_path) == expected
    assert not (tmp_path / "_work").exists()


def test_ctrl_c_inside_a_finaliser_still_stops_the_command():
    program = """
import signal, time
from signbeam.pipeline import cli

class Doomed:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

@cli.app.command()
def wait():
    Doomed()
    time.sleep(20)

cli.main()
"""
    done = subprocess.run([sys.executable, "-c", program, "wait"], capture_output=True, text=True)
    assert done.returncode == 130 and done.stderr.startswith("Interrupted.")


@pytest.mark.parametrize("landing", ["suppress(KeyboardInterrupt)", "nullcontext(step.__enter__())"])
def test_ctrl_c_that_is_swallowed_or_cuts_a_step_short_still_stops_the_job(landing, source, model, tmp_path):
    program = f"""
import signal
from contextlib import nullcontext, suppress
from signbeam.model import Model
from signbeam.pipeline import cli
from signbeam.transforms.workers import failing_together

classify, step = Model.classify_records, failing_together()

def interrupted(*arguments):
    with {landing}:
        signal.raise_signal(signal.SIGTERM)
    return classify(*arguments)

Model.classify_records = interrupted
cli.main()
"""
    job = ["classify", source, "--model", model.folder, "--output", tmp_path, *ONE_WORKER.flags]
    done = subprocess.run([sys.executable, "-c", program, *job], capture_output=True, text=True, timeout=HUNG)
    assert done.returncode == 130 and "Interrupted." in done.stderr


def test_metrics_count_rows_bytes_and_time(source, model, tmp_path):
    counters, run = finish(source, model, tmp_path), open_run(tmp_path)
    statuses = run.dataset.to_table(["status"])["status"].to_pylist()
    for status in run.manifest["counts"]:
        assert counters[f"rows_{status}"] == statuses.count(status)
    assert counters["bytes_read"] > sum(map(len, pq.read_table(source)["image"].to_pylist()))
    assert counters["bytes_written"] == sum(map(os.path.getsize, run.files))
    assert all(counters[f"{stage}_microseconds"] > 0 for stage in ("read", "classify", "write", "publish"))


def test_bundles_that_run_twice_and_disagree_give_each_row_once(source, model, tmp_path, monkeypatch):
    """Each split runs twice, unaware of its twin, and one of the two rejects every row."""
    once = classifying._classify_split
    monkeypatch.setattr(classifying, "find_receipt", lambda *_: None)
    job = ClassifyFiles(inputs := open_inputs(source), model, tmp_path)
    job.output.claim()
    receipts = []
    for split in inputs.splits():
        twins = [once(split, job.output, model.folder, model.id, size) for size in (0, 10_000)]
        receipts += twins if split.index % 2 else twins[::-1]
    publish = classifying.PublishRun(job.output, model.folder, model.id, {"inputs": [], "sources": {}}, ROWS)
    for _ in range(2):
        Runner().run(lambda pipeline: pipeline | beam.Create(receipts) | publish)
    rows = ds.dataset(tmp_path, partitioning="hive").to_table()
    assert sorted(rows["source_row"].to_pylist()) == list(range(ROWS))


def test_a_job_that_starts_again_after_publishing_does_nothing(survey, model, run):
    before = sorted(Path(run.folder).rglob("*"))
    job = ClassifyFiles(open_inputs(survey), model, run.folder)
    assert counters_of(Runner().run(lambda pipeline: pipeline | job))["rows_read"] == 0
    assert sorted(Path(run.folder).rglob("*")) == before


def test_one_failure_stops_the_other_workers(source, model, tmp_path):
    assert fail_after(1, source, model, tmp_path, Runner(["--direct_num_workers=2"])) < 6


def test_parts_that_a_power_cut_emptied_are_written_again(source, model, expected, tmp_path):
    fail_after(10, source, model, tmp_path)
    first, second, *_ = sorted(tmp_path.glob("_work/*/scratch/receipts/*"))
    first.write_bytes(b"")
    next(tmp_path.glob(f"_work/*/files/*/part-{second.name}.*")).write_bytes(b"")
    assert finish(source, model, tmp_path)["rows_resumed"] == 8 * 250
    assert rows_of(tmp_path) == expected


def test_work_on_an_input_that_has_since_changed_is_not_used(source, model, tmp_path, caplog):
    path = Path(shutil.copy(source, tmp_path))
    fail_after(2, path, model, tmp_path / "run")
    table = pq.read_table(path)
    changed = table.set_column(table.column_names.index("label"), "label", pa.repeat("changed", len(table)))
    pq.write_table(changed, path, row_group_size=250)
    assert finish(path, model, tmp_path / "run")["rows_resumed"] == 0
    assert "Starting over" in caplog.text
    assert rows_of(tmp_path / "run")["label"].unique().to_pylist() == ["changed"]


def test_a_failed_overwrite_leaves_the_earlier_run(source, survey, model, run, tmp_path):
    shutil.copytree(run.folder, folder := tmp_path / "run")
    with pytest.raises(SignbeamError, match="--overwrite"):
        jobs.classify(open_inputs(source), model, folder)
    fail_after(2, source, model, folder, overwrite=True)
    assert rows_of(folder) == rows_of(run.folder)
    assert ds.dataset(folder).count_rows() == pq.read_metadata(survey).num_rows


def test_a_disk_that_takes_no_more_is_explained(cli, source, model, expected, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))

    done = cli("classify", source, "--model", model.folder, "--output", tmp_path, status=2, preexec_fn=limit)
    assert str(tmp_path) in done.stderr
    assert "Free some space" in done.stderr
    finish(source, model, tmp_path)
    assert rows_of(tmp_path) == expected


def test_a_file_damaged_past_its_footer_is_named(source, model, tmp_path):
    data = bytearray(source.read_bytes())
    start = pq.read_metadata(source).row_group(1).column(0).dictionary_page_offset
    data[start : start + 100] = bytes(100)
    (path := tmp_path / "damaged.parquet").write_bytes(data)
    with pytest.raises(SignbeamError, match=rf"^{path}: is truncated, damaged.*formats\.$"):
        jobs.classify(open_inputs(path), model, tmp_path / "run")


def test_a_run_that_was_half_copied_is_refused(run, tmp_path):
    shutil.copytree(run.folder, folder := tmp_path / "run")
    part = next(folder.glob("status=classified/*"))
    part.write_bytes(part.read_bytes()[:100])
    with pytest.raises(SignbeamError, match="was cut short"):
        open_run(folder)
    part.unlink()
    with pytest.raises(SignbeamError, match="is missing"):
        open_run(folder)


def test_flags_that_beam_cannot_use_are_a_mistake():
    with pytest.raises(SignbeamError, match="NoSuchRunner"):
        split_flags(["--runner=NoSuchRunner"])[1].run(print)
