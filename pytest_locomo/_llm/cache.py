"""Replies to model requests, kept so that no request is paid for twice.

At a provider, a name with a list price always means the same weights, so its replies are kept from
one run to the next. Otherwise a server may load other weights at any time, so those replies are
kept only in the folder of one run or sweep.
"""

import re
import sqlite3
from pathlib import Path
from typing import Any

from .._text import digest
from .budget import has_price
from .protocol import Request, Response

FILE_NAME = "replies-v1.sqlite"  # Another format gets another file: a cache may be dropped.
_CLOSED_WEIGHTS = re.compile(r"gpt-\d|\bo\d|claude|gemini|grok|text-embedding-(3|ada)")


class ReplyCache:
    def __init__(self, lasting: Path, own: Path | None = None) -> None:
        """``own`` is the folder for models with no list price. Without one, all replies last."""
        self._lasting = _Replies(lasting)
        self._own = _Replies(own) if own else self._lasting

    @property
    def problem(self) -> str | None:
        return self._lasting.problem or self._own.problem

    @staticmethod
    def key(request: Request) -> str:
        return digest([request.endpoint.url, request.path, request.body, request.sample])

    def get(self, key: str, request: Request) -> Response | None:
        for replies in dict.fromkeys([self._own, self._lasting]):
            # A run with --locomo-cache puts every reply in the lasting file. This one may not
            # trust them all.
            if (response := replies.get(key)) and self._place(response, request) is replies:
                return response
        return None

    def put(self, key: str, request: Request, response: Response) -> None:
        self._place(response, request).put(key, response.text, response.without)

    def discard(self, key: str) -> None:
        self._lasting.discard(key)
        self._own.discard(key)

    def close(self) -> None:
        self._lasting.close()
        self._own.close()

    def _place(self, response: Response, request: Request) -> "_Replies":
        """The file for a reply, by the model that it names: local servers accept any name."""
        reported = str(response.document.get("model") or request.model)
        # Open weights such as Qwen's have a list price too, but no provider serves plain HTTP.
        is_own = request.endpoint.url.startswith("http://") and not _CLOSED_WEIGHTS.search(reported)
        return self._lasting if has_price(reported) and not is_own else self._own


class _Replies:
    """A broken cache costs money but changes no score, so it sets ``problem`` and never raises."""

    def __init__(self, folder: Path) -> None:
        self.problem: str | None = None
        self._path = folder / FILE_NAME
        self._connection: sqlite3.Connection | None = None

    def get(self, key: str) -> Response | None:
        row = self._execute("SELECT reply, refused FROM replies WHERE key = ?", key)
        return Response(200, row[0], without=tuple(row[1].split())) if row else None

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
