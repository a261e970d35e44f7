"""Which models a server serves. pytest's header waits for the answer, so time-outs are short."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, date, datetime

from .._errors import SetupError
from .._notes import Note
from .._text import brief
from . import faults
from .model import DEFAULT_MODEL, NEXT_DEFAULT_MODEL, Model
from .pool import open_connection
from .protocol import MODELS, Endpoint, Request, Response

_CONNECT_SECONDS = 3
_REPLY_SECONDS = 10


class Catalogue:
    """A model counts as served unless the server says otherwise. The run checks it again later."""

    def __init__(self) -> None:
        self.probes: list[tuple[Request, Response]] = []
        """Every request so far, for ``ModelPool.adopt`` to bill."""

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
        return faults.lacks_model(self._send(Model(endpoint, model).check_request()))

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
        """Whether it is listed, and its shutdown date has not come."""
        if (day := self._listing(endpoint).get(model)) is None:
            return False
        with suppress(ValueError):
            return date.fromisoformat(day[:10]) > datetime.now(UTC).date()
        return True

    def _listing(self, endpoint: Endpoint) -> dict[str, str]:
        """Each listed model, with its shutdown date or an empty text."""
        data = self._send(Request(endpoint, "check", {}, MODELS)).document.get("data")
        return {
            str(entry.get("id")): str(entry.get("shutdown_date") or "")
            for entry in (data if isinstance(data, list) else [])
            if isinstance(entry, dict)
        }

    def _send(self, request: Request) -> Response:
        """Nothing is asked twice, and a server that gave no response is asked no more."""
        for asked, response in self.probes:
            if asked == request or (asked.endpoint == request.endpoint and response.status == 0):
                return response
        self.probes.append((request, response := faults.unwrapped(_fetch(request))))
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
