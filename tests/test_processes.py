"""Further processes make a local job quicker, and change nothing else."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from whole_jobs import rows_of

from signbeam.model import Model
from signbeam.pipeline import jobs
from signbeam.pipeline.runner import split_flags
from signbeam.processes import further_processes, in_a_free_process
from signbeam.reading.inputs import open_inputs

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def children():
    return {pid for file in Path("/proc/self/task").glob("*/children") for pid in file.read_text().split()}


def test_work_comes_back_from_another_process_whatever_it_prints():
    with further_processes(1, "os"):
        assert in_a_free_process(os.write, 1, b"noise") == 5
        assert str(in_a_free_process(os.getpid)) in children()
    assert in_a_free_process(os.getpid) == os.getpid()


def test_the_caller_takes_over_from_a_process_that_fails_or_is_killed(tmp_path):
    with further_processes(2, "os"):
        os.kill(in_a_free_process(os.getpid), signal.SIGKILL)
        assert in_a_free_process(os.getpid) == os.getpid()
        with pytest.raises(FileNotFoundError, match="absent"):
            in_a_free_process(os.stat, tmp_path / "absent")


def test_a_busy_process_ends_with_a_parent_that_is_killed(tmp_path):
    program = """
from signbeam.processes import further_processes, in_a_free_process
with further_processes(1, "os"):
    in_a_free_process(exec, "import time; pipe = open('pipe', 'wb', 0); time.sleep(40); pipe.write(b'x')", {})
"""
    os.mkfifo(tmp_path / "pipe")
    with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path) as parent, open(tmp_path / "pipe") as pipe:
        parent.kill()
        assert pipe.read() == ""


@pytest.mark.parametrize(
    ("flag", "rows", "count"),
    [
        ("--direct_num_workers=3", 1000, 0),
        ("--direct_num_workers=3", 10**7, 2),
        ("--direct_num_workers=1", 10**7, 0),
        ("--runner=FlinkRunner", 10**7, 0),
    ],
)
def test_only_large_local_jobs_start_processes(flag, rows, count):
    before = children()
    with split_flags([flag])[1].processes_for(rows):
        assert len(children() - before) == count
    assert children() == before


def test_a_shared_job_gives_the_same_rows(survey, default_model, tmp_path, monkeypatch):
    table = pq.read_table(survey)
    pq.write_table(table.take([row % len(table) for row in range(2000)]), tmp_path / "in.parquet", row_group_size=250)
    inputs, runner = open_inputs(tmp_path / "in.parquet"), split_flags(["--direct_num_workers=2"])[1]
    alone, classify, here = jobs.classify(inputs, default_model, tmp_path / "alone"), Model.classify_records, []
    monkeypatch.setattr(Model, "classify_records", lambda *given: here.append(len(given[1])) or classify(*given))
    with runner.processes_for(10**6):
        shared = jobs.classify(inputs, default_model, tmp_path / "shared", runner=runner)
    assert sum(here) < inputs.rows
    assert rows_of(shared.folder) == rows_of(alone.folder)
