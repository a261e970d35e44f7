"""Keeps only a few stores open, since a run may have hundreds of conversations."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Lock
from typing import Any, Generic, TypeVar

T = TypeVar("T")
_IDLE = 20  # All of LoCoMo, at two stores a conversation.
# Kuzu reserves 8 TB of addresses for each database by default, so about 15 fit in a process.
KUZU_LIMITS: dict[str, Any] = {"max_db_size": 1 << 32, "buffer_pool_size": 1 << 28}


@dataclass
class _Entry(Generic[T]):
    store: T | None = None
    users: int = 0
    opening: Lock = field(default_factory=Lock)


class OpenStores(Generic[T]):
    """Opens each store on demand. Of those not in use, only the most recent stay open."""

    def __init__(
        self,
        open_store: Callable[[str], T],
        close_store: Callable[[T], object] = lambda store: None,
        is_alive: Callable[[T], bool] = lambda store: True,
        idle: int | None = None,
    ) -> None:
        self._open = open_store
        self._close = close_store
        self._is_alive = is_alive
        self._idle = idle or _IDLE
        self._entries: dict[str, _Entry[T]] = {}
        self._lock = Lock()

    @contextmanager
    def use(self, name: str) -> Iterator[T]:
        with self._lock:
            entry = self._entries[name] = self._entries.pop(name, _Entry())
            entry.users += 1
            unused = [other for other, each in self._entries.items() if not each.users]
            for other in unused[: -self._idle]:
                self._remove(other)
        try:
            with entry.opening:
                if entry.store is not None and not self._is_alive(entry.store):
                    self._close(entry.store)
                    entry.store = None
                if entry.store is None:
                    entry.store = self._open(name)
                store = entry.store
            yield store
        finally:
            with self._lock:
                entry.users -= 1

    def close(self, name: str) -> None:
        with self._lock:
            self._remove(name)

    def close_all(self) -> None:
        for name in list(self._entries):
            self.close(name)

    def _remove(self, name: str) -> None:
        # Under the lock, because an embedded store cannot be opened again until it has closed.
        if (entry := self._entries.pop(name, None)) and entry.store is not None:
            self._close(entry.store)
