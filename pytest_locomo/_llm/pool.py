"""Every model call of a run goes through one pool, in one process."""

import asyncio
import json
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

from .._errors import SetupError, StepFailed
from .._text import brief
from . import faults, replies, tokens
from .budget import Budget
from .cache import ReplyCache
from .protocol import (
    EMBEDDINGS,
    MODELS,
    Call,
    EmptyReply,
    Endpoint,
    Request,
    Response,
    UnusableReply,
)
from .sender import Connection, Limits, Received, Sender, open_connection, without_keys

T = TypeVar("T")
Document = dict[str, Any]
_ASKS = 3
_EMPTY_CALLS_THAT_STOP_A_RUN = 5


@dataclass(frozen=True, slots=True)
class Reply(Generic[T]):
    value: T
    seconds: float | None
    """None if it came from the cache."""
    key: str | None = None
    """Its place in the cache, for ``ModelPool.discard``."""


class ModelPool:
    def __init__(
        self,
        limits: Limits,
        budget: Budget,
        cache: ReplyCache | None = None,
        bill: Callable[[Call], None] = lambda call: None,
        connect: Callable[[Endpoint, float], Connection] = open_connection,
    ) -> None:
        self._sender = Sender(limits, budget, bill, connect)
        self._cache = cache
        self._bill = bill
        self._same_requests: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._checks: dict[tuple[Endpoint, str], asyncio.Lock] = {}
        self._proven: set[tuple[Endpoint, str]] = set()
        self._accepted_keys: set[Endpoint] = set()
        self._empty_in_a_row: Counter[tuple[str, str]] = Counter()
        self._batch_sizes: dict[tuple[Endpoint, str], int] = {}

    @property
    def is_limited(self) -> bool:
        """Whether a rate limit is holding calls back."""
        return self._sender.is_limited

    async def ask(self, request: Request, read: Callable[[Document], T]) -> Reply[T]:
        """What ``read`` makes of the reply. One that it finds unusable is never cached."""
        return await self._through_cache(request, read, partial(self._insist, request, read))

    async def relay(self, phase: str, path: str, body: Document, cached: bool) -> Reply[Document]:
        """Make a backend's own call. Unless ``cached``, its reply replaces the cached one."""
        endpoint = Endpoint.of("EMBEDDING") if path == EMBEDDINGS else Endpoint.default()
        request = Request(endpoint, phase, body, path)
        return await self._through_cache(
            request,
            partial(replies.read, request),
            partial(self._in_parts, request),
            keep=partial(replies.is_worth_keeping, request),
            fresh=not cached,
        )

    def discard(self, key: str | None) -> None:
        """Drop a cached reply that turned out to be of no use."""
        if self._cache and key:
            self._cache.discard(key)

    def adopt(self, probes: Iterable[tuple[Request, Document]]) -> None:
        """Bill the calls that were made before the pool was there, and do not repeat them."""
        for request, reply in probes:
            if request.path == MODELS:
                self._accepted_keys.add(request.endpoint)
            else:
                self._sender.charge(request, reply, ())
                self._proven.add((request.endpoint, ReplyCache.key(request)))

    async def check(self, request: Request) -> None:
        """Make a ``check_request`` once, and raise ``SetupError`` if it fails."""
        endpoint = request.endpoint
        identity = (endpoint, ReplyCache.key(request))
        async with self._checks.setdefault(identity, asyncio.Lock()):
            if identity in self._proven:
                return
            try:
                reply = await self.ask(request, dict)
                if reply.seconds is None and not await self._takes_key(endpoint):
                    self.discard(reply.key)
                    await self.ask(request, dict)
            except StepFailed as error:
                advice = "" if "--locomo-" in str(error) else " Check its address."
                raise SetupError(f"Cannot use {endpoint}: {error}.{advice}") from None
            self._proven.add(identity)

    async def close(self) -> None:
        await self._sender.close()
        if self._cache:
            self._cache.close()

    async def _takes_key(self, endpoint: Endpoint) -> bool:
        """Listing the models is free, and shows a key that was revoked."""
        if endpoint in self._accepted_keys:
            return True
        return (await self._sender.connection(endpoint).send(MODELS)).status != 401

    async def _through_cache(
        self,
        request: Request,
        read: Callable[[Document], T],
        fetch: Callable[[], Awaitable[tuple[T, Received]]],
        *,
        keep: Callable[[Document], bool] = lambda reply: True,
        fresh: bool = False,
    ) -> Reply[T]:
        if self._cache is None:
            value, received = await fetch()
            return Reply(value, received.seconds)
        key = self._cache.key(request)
        # A request waits for an identical one in flight, so that both get the same reply.
        async with self._same_requests.setdefault(key, asyncio.Lock()):
            if hit := self._cache.get(key):
                stored, without = hit
                text = without_keys(stored)  # Older caches may hold a key that a reply quoted.
                document = Response(200, text).json()
                with suppress(UnusableReply, StepFailed):
                    value = read(document)
                    if not fresh and keep(document):
                        if text != stored:
                            self._cache.put(key, text, without)
                        self._bill(tokens.line(request, document, without, cached=True))
                        return Reply(value, None, key)
                self._cache.discard(key)
            value, received = await fetch()
            if keep(received.document):
                self._cache.put(key, received.text, received.without)
            return Reply(value, received.seconds, key)

    async def _insist(self, request: Request, read: Callable[[Document], T]) -> tuple[T, Received]:
        kind = (request.model, request.phase)
        for _ in range(_ASKS):
            try:
                received = await self._sender.send(request)
                if not received.document:
                    raise UnusableReply(f"the server sent no JSON: {brief(received.text, 200)}")
                value = read(received.document)
            except UnusableReply as error:
                problem = error
            else:
                self._empty_in_a_row[kind] = 0
                return value, received
        self._empty_in_a_row[kind] += isinstance(problem, EmptyReply)
        if self._empty_in_a_row[kind] >= _EMPTY_CALLS_THAT_STOP_A_RUN:
            raise SetupError(
                f"{request.model} gives only empty replies: {problem} for "
                f"{_EMPTY_CALLS_THAT_STOP_A_RUN} prompts in a row. Name another model, or see "
                f"whether it needs a field such as reasoning_effort from {request.params_flag}."
            )
        raise StepFailed(f"{request.model} was asked {_ASKS} times, and {problem}")

    async def _in_parts(self, request: Request) -> tuple[Document, Received]:
        """A batch of embeddings that the server rejects is sent in halves."""
        inputs, model = replies.batch(request), (request.endpoint, request.model)
        size = self._batch_sizes.get(model, len(inputs))
        if len(inputs) <= size:
            try:
                return await self._insist(request, partial(replies.read, request))
            except faults.Rejected:
                if len(inputs) < 2:
                    raise
                size = (len(inputs) + 1) // 2
        parts = []
        for start in range(0, len(inputs), size):
            body = request.body | {"input": inputs[start : start + size]}
            parts.append((await self._in_parts(replace(request, body=body)))[1])
        # Only now is it certain that the batch was at fault, and not one of its texts.
        self._batch_sizes[model] = min(size, self._batch_sizes.get(model, size))
        whole = replies.joined([part.document for part in parts])
        seconds = sum(part.seconds for part in parts)
        return whole, Received(json.dumps(whole), whole, seconds, parts[0].without)
