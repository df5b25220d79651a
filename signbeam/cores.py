"""The processors that this process may use."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor


def core_count() -> int:
    return os.process_cpu_count() or 1


def on_all_cores[Item, Outcome](work: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
    """For work that releases the GIL. A single item stays on the calling thread."""
    if len(items) < 2:
        return list(map(work, items))
    with ThreadPoolExecutor(core_count()) as pool:
        return list(pool.map(work, items))
