"""Replies to model requests, kept from one run to the next."""

import sqlite3
from pathlib import Path
from typing import Any

from .._text import digest
from .protocol import Request

FILE_NAME = "replies-v1.sqlite"  # Another format gets another file: a cache may be dropped.


class ReplyCache:
    """A broken cache costs money but changes no score, so it sets ``problem`` and never raises."""

    def __init__(self, folder: Path) -> None:
        self.problem: str | None = None
        self._path = folder / FILE_NAME
        self._connection: sqlite3.Connection | None = None

    @staticmethod
    def key(request: Request) -> str:
        return digest([request.endpoint.url, request.path, request.body, request.sample])

    def get(self, key: str) -> tuple[str, tuple[str, ...]] | None:
        row = self._execute("SELECT reply, refused FROM replies WHERE key = ?", key)
        return (row[0], tuple(row[1].split())) if row else None

    def put(self, key: str, reply: str, refused: tuple[str, ...]) -> None:
        self._execute("REPLACE INTO replies VALUES (?, ?, ?)", key, reply, " ".join(refused))

    def discard(self, key: str) -> None:
        self._execute("DELETE FROM replies WHERE key = ?", key)

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def _execute(self, statement: str, *values: str) -> Any:
        if self.problem:
            return None
        try:
            if self._connection is None:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._connection = sqlite3.connect(
                    self._path, isolation_level=None, check_same_thread=False
                )
                self._connection.executescript(
                    "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                    "PRAGMA wal_autocheckpoint = 10000;"
                    "CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, reply, refused)"
                )
            return self._connection.execute(statement, values).fetchone()
        except (OSError, sqlite3.Error) as error:
            self.problem = f"The reply cache was not usable ({error}). --cache-clear renews it."
            return None
