"""What the run lends a backend, and the record of each call that the backend is in."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property, partial
from logging import LogRecord
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._errors import Outage, StepFailed
from .._notes import Note
from .._text import brief, digest
from .messages import ModelCall

if TYPE_CHECKING:
    from openai import OpenAI

    from .._llm.pool import Reply

_LOG_LINES_KEPT = 200


@dataclass
class _Wait:
    began: float
    ended: float = math.inf


@dataclass(eq=False)
class BackendCall:
    phase: str
    key: str = ""
    began: float = field(default_factory=time.perf_counter)
    waits: list[_Wait] = field(default_factory=list)
    paid: set[str] = field(default_factory=set)
    cached: set[str] = field(default_factory=set)
    logs: deque[LogRecord] = field(default_factory=lambda: deque(maxlen=_LOG_LINES_KEPT))
    error: BaseException | None = None
    interruption: Exception | None = None
    """The stop or outage that one of its model calls met."""
    refusals: list[str] = field(default_factory=list)
    """Why each of its other failed model calls failed."""

    @property
    def used_cache(self) -> bool:
        # Two stores may embed the same query. The second call is a cache hit, but the search
        # still waited for the first, so its time counts.
        return bool(self.cached - self.paid)

    def seconds(self) -> float:
        """Its time so far, without its waits. Waits that overlap are taken off only once."""
        now, waited, reached = time.perf_counter(), 0.0, self.began
        for began, ended in sorted((wait.began, min(wait.ended, now)) for wait in self.waits):
            waited += max(ended - max(began, reached), 0)
            reached = max(reached, ended)
        return now - self.began - waited


current_call: ContextVar[BackendCall] = ContextVar("call")


class RunWorkspace:
    def __init__(
        self,
        directory: Path,
        model: Callable[[], str],
        relay: Callable[[ModelCall], Future["Reply[dict[str, Any]]"]],
    ) -> None:
        self._model = model
        self.used_directory = False
        self._directory = directory
        self._relay = relay
        self.calls: list[BackendCall] = []
        self._warnings: dict[Note, None] = {}
        self._clients: dict[bool, OpenAI] = {}
        self._refused_between_calls: list[str] = []

    @cached_property
    def model(self) -> str:
        # Only on request, since the run then records that the backend depends on this model.
        return self._model()

    @property
    def directory(self) -> Path:
        self.used_directory = True
        self._directory.mkdir(parents=True, exist_ok=True)
        return self._directory

    def openai(self, *, cached: bool = True) -> "OpenAI":
        if cached not in self._clients:
            from .._llm.sdk import relay_client

            self._clients[cached] = relay_client(partial(self._forward, cached))
        return self._clients[cached]

    def warn(self, text: str) -> None:
        self._warnings[Note.warning("backend warned", brief(text, 1000))] = None

    @property
    def warnings(self) -> tuple[Note, ...]:
        return tuple(self._warnings)

    @contextmanager
    def during(self, call: BackendCall) -> Iterator[None]:
        """Libraries often catch a model's exception and carry on with half of their work.

        So a call that met a stop or an outage ends with that, whatever the backend made of it.
        """
        token = current_call.set(call)
        self.calls.append(call)
        try:
            yield
        finally:
            self.calls.remove(call)
            current_call.reset(token)
            if call.interruption:
                raise call.interruption
        late, self._refused_between_calls = self._refused_between_calls, []
        call.refusals += late

    @contextmanager
    def _untimed(self) -> Iterator[None]:
        self._current().waits.append(wait := _Wait(time.perf_counter()))
        try:
            yield
        finally:
            wait.ended = time.perf_counter()

    def _forward(self, cached: bool, path: str, body: Any) -> dict[str, Any]:
        call, worked = self._current(), 0.0
        if call.interruption and call is current_call.get(None):
            raise call.interruption  # Its work is lost, so each further wait would be wasted.
        # The run has its own time-out for a model, and may hold the request back for a rate limit.
        # So the backend is charged only for the request that succeeded, once that is known.
        call.waits.append(wait := _Wait(time.perf_counter()))
        try:
            if not isinstance(body, dict) or body.get("stream"):
                raise StepFailed("the workspace's client takes JSON posts, unstreamed")
            reply = self._relay(ModelCall(call.phase, call.key, path, body, cached)).result()
            worked = reply.seconds or 0.0
        except Exception as error:
            self._note_failure(error)
            raise
        finally:
            wait.ended = time.perf_counter() - worked
        (call.cached if reply.seconds is None else call.paid).add(digest(body))
        return reply.value

    def _note_failure(self, error: Exception) -> None:
        under_way, own = self.calls.copy(), current_call.get(None)
        # On an SDK's own thread the request may belong to any call, so none can be trusted.
        suspects = [call for call in under_way if call is own] or under_way
        if not suspects:
            self._refused_between_calls.append(str(error))
        elif isinstance(error, StepFailed) and not isinstance(error, Outage):
            suspects[0].refusals.append(str(error))
        else:
            for call in suspects:
                call.interruption = call.interruption or error

    def _current(self) -> BackendCall:
        # An SDK's own threads lose the context. Their work goes to the oldest call under way.
        return current_call.get(None) or next(iter(self.calls), BackendCall("search"))
