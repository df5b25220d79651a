"""The same commands on Flink, whose workers are other processes and share only a bucket with the launcher."""

import json
import os
import uuid
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from whole_jobs import counters_of, rows_of

from signbeam import storage, synthetic
from signbeam.inventory import open_inventory
from signbeam.model import load_model
from signbeam.pipeline import jobs
from signbeam.pipeline.runner import Runner
from signbeam.reading.inputs import open_inputs
from signbeam.transforms import ClassifyFiles

FLINK = os.environ.get("SIGNBEAM_FLINK", "").split()
pytestmark = pytest.mark.skipif(not FLINK, reason="needs the servers of tests/services/serve.py")


@pytest.fixture
def bucket():
    return f"gs://signs/{uuid.uuid4().hex}"


def upload(path, url):
    storage.write_bytes(url, Path(path).read_bytes())
    return url


def splits_by_subtask():
    """From Flink's own account of its latest job."""
    latest = max(Path(os.environ["SIGNBEAM_LOGS"], "jobs").iterdir(), key=os.path.getmtime)
    pages = (
        json.loads(page["json"])
        for page in json.loads(latest.read_text())["archive"]
        if page["path"].split("/")[-2] == "vertices"
    )
    [step] = [page for page in pages if "Classify," in page["name"]]
    return [subtask["metrics"]["read-records"] for subtask in step["subtasks"]]


def test_flink_gives_the_rows_of_the_local_runner(shared, model, bucket, tmp_path):
    for path in (shared / "data/btsc/test").glob("*.parquet"):
        upload(path, f"{bucket}/btsc/{path.name}")
    inputs = open_inputs(f"{bucket}/btsc")
    job = ClassifyFiles(inputs, model, f"{bucket}/run")
    job.output.claim()
    counters = counters_of(Runner(FLINK).run(lambda pipeline: pipeline | job))
    local = jobs.classify(inputs, model, tmp_path)
    assert rows_of(f"{bucket}/run") == rows_of(local.folder)
    assert counters["rows_read"] == 2520
    assert {status: counters[f"rows_{status}"] for status in local.manifest["counts"]} == local.manifest["counts"]
    shares = splits_by_subtask()
    assert sum(shares) == len(inputs.splits())
    assert len(shares) == 2
    assert min(shares) >= sum(shares) // 3


def test_a_model_trained_on_flink_is_the_one_trained_locally(cli, labelled, model, bucket):
    source = upload(labelled, f"{bucket}/labelled.parquet")
    cli("train", source, "--model", f"{bucket}/model", "--recipe", model.recipe.name, *FLINK)
    assert load_model(f"{bucket}/model").id == model.id


def test_an_evaluation_on_flink_gives_the_local_figures(cli, survey, model, bucket, tmp_path):
    source = upload(survey, f"{bucket}/survey.parquet")
    cli("evaluate", source, "--model", model.folder, "--output", f"{bucket}/report", *FLINK)
    cli("evaluate", source, "--model", model.folder, "--output", tmp_path)
    assert storage.read_json(f"{bucket}/report/metrics.json") == storage.read_json(f"{tmp_path}/metrics.json")


def test_the_yearly_job_runs_from_bucket_to_bucket(cli, model, bucket, tmp_path):
    for name in storage.list_files(model.folder):
        upload(f"{model.folder}/{name}", f"{bucket}/model/{name}")
    config = f"model = '{bucket}/model'\ninputs = ['{bucket}/surveys/{{year}}']\noutput = 'signs'\n".encode()
    for year in (0, 1):
        with storage.writing(f"{bucket}/surveys/{2030 + year}/all.parquet") as file:
            pq.write_table(synthetic.draw_survey(40, 3, year=year), file)
    storage.write_bytes(f"{bucket}/yearly.toml", config)
    cli("yearly", f"{bucket}/yearly.toml", "--year=2030")
    cli("yearly", f"{bucket}/yearly.toml", "--year=2031", *FLINK, "--number_of_execution_retries=1")
    cli("inventory", f"{bucket}/signs/2031/run", "--previous", f"{bucket}/signs/2030/inventory", "--output", tmp_path)
    signs = open_inventory(f"{bucket}/signs/2031/inventory").signs().sort_by("inventory_id")
    assert signs == open_inventory(tmp_path).signs().sort_by("inventory_id")
    assert pc.sum(pc.equal(signs["change"], "unchanged")).as_py() >= 20


def test_a_mistake_that_a_worker_meets_is_one_message(cli, survey, model, tmp_path):
    pq.write_table(
        pq.read_table(survey)
        .drop_columns("image")
        .append_column("image", [[b"?"] * pq.read_metadata(survey).num_rows]),
        tmp_path / "bad.parquet",
    )
    done = cli(
        "classify", tmp_path / "bad.parquet", "--model", model.folder, "--output", tmp_path / "run", *FLINK, status=2
    )
    assert done.stderr.startswith(f"Error: {tmp_path}/bad.parquet:")
    assert done.stderr.endswith("(--image-root).\n")


def test_a_flag_that_flink_does_not_know_is_refused(cli, survey, model, tmp_path):
    done = cli("classify", survey, "--model", model.folder, "--output", tmp_path, *FLINK, "--paralelism=2", status=2)
    assert "--paralelism" in done.stderr
