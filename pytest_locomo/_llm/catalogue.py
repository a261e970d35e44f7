"""Which models a server serves. pytest's header waits for the answer, so time-outs are short."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Any

from .._errors import SetupError
from .._notes import Note
from .._text import brief
from . import faults
from .model import DEFAULT_MODEL, NEXT_DEFAULT_MODEL
from .protocol import MODELS, Endpoint, Request, Response, check_request
from .sender import open_connection

_CONNECT_SECONDS = 3
_REPLY_SECONDS = 10


class Catalogue:
    """A model counts as served unless the server says otherwise. The run checks it again later."""

    def __init__(self) -> None:
        self.probes: list[tuple[Request, dict[str, Any]]] = []
        """The requests that succeeded and their replies, for ``ModelPool.adopt`` to bill."""
        self._listings: dict[Endpoint, dict[str, str]] = {}
        self._gone: dict[tuple[Endpoint, str], bool] = {}
        self._unusable: set[Endpoint] = set()

    def default_model(self, endpoint: Endpoint) -> str:
        successor_listed = self._is_listed(endpoint, NEXT_DEFAULT_MODEL)
        if successor_listed and DEFAULT_MODEL not in self._listing(endpoint):
            return NEXT_DEFAULT_MODEL
        if self.is_gone(endpoint, DEFAULT_MODEL) and not self.is_gone(endpoint, NEXT_DEFAULT_MODEL):
            return NEXT_DEFAULT_MODEL
        return DEFAULT_MODEL

    def is_gone(self, endpoint: Endpoint, model: str) -> bool:
        """An unlisted model is called, since many servers take names that they do not list."""
        if self._is_listed(endpoint, model):
            return False
        if (endpoint, model) not in self._gone:
            response = self._send(check_request(endpoint, model, {}, "answer"))
            self._gone[endpoint, model] = faults.lacks_model(response)
        return self._gone[endpoint, model]

    def notes(self, endpoint: Endpoint, model: str, *, named: bool) -> Iterator[Note]:
        """What the header and the report say of a model. ``named`` is False for a default."""
        if not named and model == NEXT_DEFAULT_MODEL:
            yield Note.remark(
                f"No model was named and the server does not serve {DEFAULT_MODEL}, so {model} "
                f"is used. Its scores are not on the scale of those from {DEFAULT_MODEL}."
            )
        if day := self._listing(endpoint).get(model):
            yield Note.warning(
                "model retiring",
                f"the server gives {brief(day, 40)} as the shutdown date of {model}. "
                "After that, this run cannot be repeated or used as a baseline for its judge.",
            )

    def _is_listed(self, endpoint: Endpoint, model: str) -> bool:
        listing = self._listing(endpoint)
        return model in listing and not _has_come(listing[model])

    def _listing(self, endpoint: Endpoint) -> dict[str, str]:
        """Each listed model, with its shutdown date or an empty text."""
        if endpoint not in self._listings:
            data = self._send(Request(endpoint, "check", {}, MODELS)).json().get("data")
            entries = data if isinstance(data, list) else []
            self._listings[endpoint] = {
                str(entry.get("id")): str(entry.get("shutdown_date") or "")
                for entry in entries
                if isinstance(entry, dict)
            }
        return self._listings[endpoint]

    def _send(self, request: Request) -> Response:
        if request.endpoint in self._unusable:
            return Response(0, "")
        response = faults.unwrapped(_fetch(request))
        if response.ok and (reply := response.json()):
            self.probes.append((request, reply))
        elif response.status == 0:
            self._unusable.add(request.endpoint)
        return response


def _fetch(request: Request) -> Response:
    async def fetch() -> Response:
        request.endpoint.require_key()
        connection = open_connection(request.endpoint, _REPLY_SECONDS, _CONNECT_SECONDS)
        try:
            response = await connection.send(request.path, request.body or None)
        finally:
            await connection.close()
        return Response(0, "") if response.timed_out else response

    # On a thread of its own, since this one may be running an event loop.
    with ThreadPoolExecutor(1) as thread, suppress(SetupError, OSError, ValueError):
        return thread.submit(asyncio.run, fetch()).result()
    return Response(0, "")


def _has_come(day: str) -> bool:
    try:
        return date.fromisoformat(day[:10]) <= datetime.now(UTC).date()
    except ValueError:
        return False
