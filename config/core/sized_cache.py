"""A least-recently-used cache that is bounded by the total size of its values."""

import threading
from collections import OrderedDict
from collections.abc import Hashable


class SizedCache[Key: Hashable, Value]:
    """Thread-safe. The newest `min_count` values are retained even if they exceed `max_size`."""

    def __init__(self, max_size: int, min_count: int = 1) -> None:
        self._max_size, self._min_count, self._size = max_size, min_count, 0
        self._entries: OrderedDict[Key, tuple[Value, int]] = OrderedDict()
        self._lock = threading.RLock()

    def get_value(self, key: Key) -> Value | None:
        with self._lock:
            if (entry := self._entries.get(key)) is None:
                return None
            self._entries.move_to_end(key)
            return entry[0]

    def put_value(self, key: Key, value: Value, size: int) -> None:
        with self._lock:
            self.delete_value(key)
            self._entries[key] = value, size
            self._size += size
            while self._size > self._max_size and len(self._entries) > self._min_count:
                self.delete_value(next(iter(self._entries)))

    def delete_value(self, key: Key) -> None:
        with self._lock:
            if entry := self._entries.pop(key, None):
                self._size -= entry[1]
