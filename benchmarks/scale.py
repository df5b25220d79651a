"""Time and memory of whole commands on large and awkward inputs, and recovery from kill -9. Linux only.

    python benchmarks/scale.py prepare ../shared/data WORK_DIR
    python benchmarks/scale.py sizes|throughput|layouts|kills MODEL WORK_DIR
    python benchmarks/scale.py training WORK_DIR

`prepare` is a command of its own because a child's peak memory starts from its parent's.
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

SIGNBEAM = [sys.executable, "-m", "signbeam"]
FILE_ROWS, LAYOUT_ROWS, TINY_FILES = 50_000, 200_000, 5_000


def prepare(data, work):
    """Classifying repeats gtsrb/test. Training repeats gtsrb/train with shifted boxes, so that no two crops are one."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    def place(folder, number):
        (work / folder).mkdir(parents=True, exist_ok=True)
        return work / folder / f"{number:04}.parquet"

    test = pq.read_table(data / "gtsrb/test")
    rows = test.take(np.arange(LAYOUT_ROWS) % len(test))
    pq.write_table(rows[:FILE_ROWS], original := place("one-file", 0), row_group_size=10_000)
    for folder, total in {"500000": 500_000, "5000000": 5_000_000, "well-sized": LAYOUT_ROWS}.items():
        for number in range(total // FILE_ROWS):
            os.link(original, place(folder, number))
    pq.write_table(rows, place("one-row-group", 0), row_group_size=LAYOUT_ROWS)
    for number, some in enumerate(rows.combine_chunks().to_batches(LAYOUT_ROWS // TINY_FILES)):
        pq.write_table(pa.table(some), place("tiny-files", number))
    pq.write_table(rows[:FILE_ROWS], place("kills", 0), row_group_size=1000)

    train = pq.read_table(data / "gtsrb/train")
    for number in range(10):
        copy = train
        for edge, shift in {"x_min": number % 4 - 1, "y_min": number // 4 - 1}.items():
            copy = copy.set_column(copy.column_names.index(edge), edge, pc.add(copy[edge], shift))
        pq.write_table(copy, place("training", number), row_group_size=10_000)


def measure(name, *arguments):
    """The peak is the sum of each process's own."""
    start, job = time.monotonic(), subprocess.Popen([*SIGNBEAM, *arguments], stdout=subprocess.DEVNULL)
    peaks = {}
    while not (ended := os.wait4(job.pid, os.WNOHANG))[0]:
        with suppress(OSError, IndexError):
            for pid in [job.pid, *Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()]:
                peaks[pid] = int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0])
        time.sleep(0.05)
    _, status, usage = ended
    if status:
        sys.exit(f"{name} failed.")
    seconds, busy = time.monotonic() - start, usage.ru_utime + usage.ru_stime
    peak = max(usage.ru_maxrss, sum(peaks.values())) * 1024 / 1e9
    print(f"{name}: {seconds:.1f} s, {busy / seconds:.2f} cores busy, peak {peak:.2f} GB", flush=True)
    return seconds


def classify_each(names, model, work):
    for name in names:
        shutil.rmtree(run := work / "run", ignore_errors=True)
        measure(name, "classify", work / name, "--model", model, "--output", run)
        print(f"  wrote {sum(file.stat().st_size for file in run.rglob('*.parquet')) / 1e6:,.0f} MB")


def kills(model, work, count=20):
    """Every other job replaces an earlier run, whose rows differ."""
    import pyarrow.dataset as ds

    def rows_in(folder):
        return ds.dataset(folder, partitioning="hive").to_table().sort_by("source_row")

    def command(folder):
        shutil.rmtree(folder, ignore_errors=True)
        return ["classify", work / "kills", "--model", model, "--output", folder]

    measure("earlier", *command(work / "earlier"), "--min-size=1000")
    seconds = measure("uninterrupted", *command(work / "whole"))
    earlier, whole = rows_in(work / "earlier"), rows_in(work / "whole")
    moments, outcomes, run = random.Random(0), Counter(), work / "run"
    while outcomes.total() < count:
        same = [*SIGNBEAM, *command(run)]
        if replacing := outcomes.total() % 2:
            shutil.copytree(work / "earlier", run)
            same.append("--overwrite")
        with subprocess.Popen(same, stdout=subprocess.DEVNULL) as job:
            time.sleep(moments.uniform(0, seconds))
            job.kill()
        if job.returncode == 0:
            continue
        finished = (run / "_manifest.json").exists() and rows_in(run) == whole
        if replacing and not finished and not (run / "_work/_ready.json").exists():
            assert rows_in(run) == earlier
        again = subprocess.run(same, capture_output=True, text=True, check=True)
        state = "once it was whole" if finished else "resumed" if "Resuming" in again.stderr else "before any split"
        outcomes[state, "same rows" if rows_in(run) == whole else "OTHER ROWS"] += 1
    print(dict(outcomes))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("figure", choices=["prepare", "sizes", "throughput", "layouts", "kills", "training"])
    parser.add_argument("folders", nargs="+", type=Path)
    given = parser.parse_args()
    {
        "prepare": prepare,
        "sizes": lambda *folders: classify_each(["500000", "5000000"], *folders),
        "throughput": lambda *folders: classify_each(["500000"], *folders),
        "layouts": lambda *folders: classify_each(["well-sized", "one-row-group", "tiny-files"], *folders),
        "kills": kills,
        "training": lambda work: measure("10x", "train", work / "training", "--model", work / "model", "--overwrite"),
    }[given.figure](*given.folders)
