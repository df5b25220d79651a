"""Values that are costly to make, and that the threads of a worker share."""

import threading
from collections.abc import Callable, Hashable
from typing import Any


class Memo:
    """Makes each value once, even when several threads ask at the same time. Past `limit`, the oldest go."""

    def __init__(self, limit: int | None = None) -> None:
        self._limit = limit
        self._values: dict[Hashable, Any] = {}
        self._lock = threading.RLock()

    def get[Value](self, key: Hashable, make: Callable[[], Value]) -> Value:
        with self._lock:
            if key not in self._values:
                if len(self._values) == self._limit:
                    del self._values[next(iter(self._values))]
                self._values[key] = make()
            value: Value = self._values[key]
            return value

    def clear(self) -> None:
        with self._lock:
            self._values.clear()
