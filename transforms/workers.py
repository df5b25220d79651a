"""What a worker process sets up once, and the metrics it reports."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache

import cv2
from apache_beam.metrics import Metrics
from threadpoolctl import ThreadpoolController

from signbeam.errors import SignbeamError
from signbeam.interruption import interrupted
from signbeam.memo import Memo
from signbeam.model import Model
from signbeam.processes import stop_processes

_models = Memo(limit=4)


class _LocalRun:
    """What has stopped a pipeline that runs in this process, and how many pieces of its work are under way."""

    def __init__(self) -> None:
        self.faults: list[BaseException] = []
        self.busy, self.changed = 0, threading.Condition()

    def count(self, change: int) -> None:
        with self.changed:
            self.busy += change
            self.changed.notify_all()

    def check(self) -> None:
        if self.faults or interrupted():
            raise InterruptedError("the job is stopping")


_runs: list[_LocalRun] = []


def one_thread_each() -> None:
    """The runner gives each core a bundle, so libraries that start threads of their own only get in the way."""
    cv2.setNumThreads(1)
    _thread_pools(len(sys.modules)).limit(limits=1)


@lru_cache(1)
def _thread_pools(module_count: int) -> ThreadpoolController:
    """Finding them is slow, and only an import can add one."""
    return ThreadpoolController()


def shared_model(folder: str, model_id: str) -> Model:
    def load() -> Model:
        one_thread_each()
        if (model := Model(folder)).id != model_id:
            raise SignbeamError(f"{folder}: the model was replaced while the job ran. Run the job again.")
        return model

    return _models.get((folder, model_id), load)


def count(name: str, amount: int) -> None:
    Metrics.counter("signbeam", name).inc(amount)


@contextmanager
def running_locally() -> Iterator[None]:
    """Around a local pipeline. Beam would let the other threads finish their whole share after one has failed."""
    _runs.append(run := _LocalRun())
    try:
        yield
    except BaseException as error:
        run.faults.append(error)
        # Only an interrupt is in a hurry. Otherwise no thread may outlive the job, and write into the next attempt.
        if isinstance(error, Exception) and not interrupted():
            with run.changed:
                run.changed.wait_for(lambda: not run.busy)
        # The first, as it was before Beam rewrapped it.
        raise run.faults[0] from run.faults[0].__cause__
    finally:
        _runs.remove(run)


@contextmanager
def failing_together() -> Iterator[None]:
    run = _runs[-1] if _runs else _LocalRun()
    run.count(1)
    try:
        run.check()
        yield
        run.check()
    except Exception as error:
        run.faults.append(error)
        stop_processes()
        raise
    finally:
        run.count(-1)


@contextmanager
def timed(stage: str) -> Iterator[None]:
    start = time.perf_counter()
    with failing_together():
        yield
    count(f"{stage}_microseconds", round(1e6 * (time.perf_counter() - start)))


def timed_items[Item](stage: str, items: Iterable[Item]) -> Iterator[Item]:
    """Counts the time spent making the items, without the time spent using them."""
    remaining = iter(items)
    while True:
        with timed(stage):
            item = next(remaining, None)
        if item is None:
            return
        yield item
