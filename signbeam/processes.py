"""Further Python processes for a local job, whose threads would otherwise queue for one interpreter lock.

They only lend speed. Work that one of them fails at is done again by the caller, which meets any error at first hand.
`multiprocessing` would leave its workers running after `kill -9`; these end when their pipe closes.
"""

import gc
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

_started: list[subprocess.Popen[bytes]] = []
_idle: list[subprocess.Popen[bytes]] = []


@contextmanager
def further_processes(count: int, module: str) -> Iterator[None]:
    """They import `module` while they wait for work."""
    command, pipe = [sys.executable, "-P", "-m", __name__, module], subprocess.PIPE
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    try:
        with suppress(OSError):
            for _ in range(count):
                _started.append(
                    subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=variables)
                )
        _idle[:] = _started
        yield
    finally:
        stop_processes()
        while _started:
            _started.pop().communicate()


def stop_processes() -> None:
    _idle.clear()
    for process in _started:
        process.kill()


def in_a_free_process[Outcome](work: Callable[..., Outcome], *arguments: Any) -> Outcome:
    """In this one when no other is idle. The work must be safe to repeat."""
    with suppress(IndexError, EOFError, OSError, pickle.UnpicklingError):
        process = _idle.pop()
        assert process.stdin and process.stdout
        pickle.dump((work, arguments), process.stdin)
        process.stdin.flush()
        outcome: Outcome = pickle.load(process.stdout)
        _idle.append(process)
        return outcome
    return work(*arguments)


def _serve(module: str) -> None:
    # What libraries print must not mix with the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def answer(work: Callable[..., object], arguments: tuple[Any, ...]) -> None:
        pickle.dump(work(*arguments), answers)
        answers.flush()

    threading.excepthook = lambda _: os._exit(1)
    gc.set_threshold(100_000)
    try:
        import_module(module)
        while True:
            threading.Thread(target=answer, args=pickle.load(sys.stdin.buffer)).start()
    finally:
        os._exit(0)


if __name__ == "__main__":
    _serve(sys.argv[1])
