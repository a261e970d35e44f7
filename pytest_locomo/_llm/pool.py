"""Every model call of a run goes through one pool, in one process.

The pool answers from the cache if it can. Else the model's ``Sender`` makes the call, once the
``Pacer`` and the ``Budget`` admit it. So those limits hold over all workers, with no shared file.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

from .._errors import SetupError, StepFailed
from .._text import guard_secrets
from . import replies, tokens
from .budget import Budget
from .cache import ReplyCache
from .local import LocalConnection
from .pacing import Pacer
from .protocol import (
    EMBEDDINGS,
    IN_PROCESS,
    LOCAL_MODEL,
    MODELS,
    Call,
    Connection,
    Document,
    Endpoint,
    Request,
    UnusableReply,
)
from .retries import ServerState
from .sender import Sender, without_keys

T = TypeVar("T")


@dataclass(frozen=True)
class Limits:
    concurrency: int = 32
    timeout: float = 600.0
    """As in openai's own client, since a reasoning model may think for minutes."""
    retry_for: float = 60.0


@dataclass(frozen=True, slots=True)
class Reply(Generic[T]):
    value: T
    seconds: float | None
    """None if it came from the cache."""
    key: str | None = None
    """Its key in the cache, for ``ModelPool.discard``."""


def open_connection(endpoint: Endpoint, timeout: float) -> Connection:
    if endpoint == IN_PROCESS:
        return LocalConnection()
    from .sdk import OpenAIConnection  # Late, since an offline run has no use for openai.

    return OpenAIConnection(endpoint, timeout)


class ModelPool:
    def __init__(
        self,
        limits: Limits,
        budget: Budget,
        cache: ReplyCache | None = None,
        bill: Callable[[Call], None] = lambda call: None,
        connect: Callable[[Endpoint, float], Connection] = open_connection,
    ) -> None:
        self._limits = limits
        self._budget = budget
        self._cache = cache
        self._bill = bill
        self._connect = connect
        self._slots = asyncio.Semaphore(limits.concurrency)
        self._servers: dict[Endpoint, ServerState] = {}
        self._senders: dict[tuple[Endpoint, str], Sender] = {}
        self._same_requests: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._checked: list[Request] = []

    @property
    def is_limited(self) -> bool:
        """Whether a rate limit is holding calls back."""
        return any(sender.pacer.is_limited for sender in self._senders.values())

    async def ask(
        self,
        request: Request,
        read: Callable[[Document], T],
        *,
        keep: Callable[[Document], bool] = lambda reply: True,
        fresh: bool = False,
    ) -> Reply[T]:
        """Get a reply, and return ``read(reply)``.

        A reply is cached only if ``read`` does not raise and ``keep`` is true of it. With
        ``fresh``, the model is asked again, and its reply replaces the cached one.
        """
        if self._cache is None:
            response = await self._sender(request).fetch(request, read)
            return Reply(read(response.document), response.seconds)
        key = self._cache.key(request)
        # A request waits for an identical one in flight, so that both get the same reply.
        async with self._same_requests.setdefault(key, asyncio.Lock()):
            if stored := self._cache.get(key, request):
                response = without_keys(stored, request)  # The keys may have changed since.
                with suppress(UnusableReply, StepFailed):
                    value = read(response.document)
                    if not fresh and keep(response.document):
                        if response.text != stored.text:
                            self._cache.put(key, request, response)
                        self._bill(tokens.line(request, response, cached=True))
                        return Reply(value, None, key)
                self._cache.discard(key)
            response = await self._sender(request).fetch(request, read)
            if keep(response.document):
                self._cache.put(key, request, response)
            return Reply(read(response.document), response.seconds, key)

    async def relay(self, phase: str, path: str, body: Document, cached: bool) -> Reply[Document]:
        """Make a backend's own call. Unless ``cached``, its reply replaces the cached one."""
        endpoint = Endpoint.of("EMBEDDING" if path == EMBEDDINGS else None)
        if path == EMBEDDINGS and (endpoint == IN_PROCESS or body.get("model") == "local"):
            endpoint, body = IN_PROCESS, body | {"model": LOCAL_MODEL}
        request = Request(endpoint, phase, body, path)
        keep = partial(replies.is_worth_keeping, request)
        read = partial(replies.for_backend, request)
        return await self.ask(request, read, keep=keep, fresh=not cached)

    def discard(self, key: str | None) -> None:
        """Drop a cached reply that turned out to be of no use."""
        if self._cache and key:
            self._cache.discard(key)

    async def check(self, request: Request) -> None:
        """Raise ``SetupError`` if the request fails. Two roles that share a model make it once."""
        if request in self._checked:
            return
        self._checked.append(request)
        try:
            reply = await self.ask(request, dict)
            if reply.seconds is None and not await self._is_listed(request):
                await self.ask(request, dict, fresh=True)
        except StepFailed as error:
            advice = "" if "--locomo-" in str(error) else " Check its address."
            raise SetupError(f"Cannot use {request.endpoint}: {error}.{advice}") from None

    async def close(self) -> None:
        for server in self._servers.values():
            await server.connection.close()
        if self._cache:
            self._cache.close()

    async def _is_listed(self, request: Request) -> bool:
        """Listing the models is free, and shows a revoked key or a retired model."""
        listing = await self._server(request.endpoint).connection.send(MODELS)
        return listing.ok and f'"{request.model}"' in listing.text

    def _server(self, endpoint: Endpoint) -> ServerState:
        if endpoint not in self._servers:
            endpoint.require_key()
            guard_secrets({"key": endpoint.key})
            connection = self._connect(endpoint, self._limits.timeout)
            self._servers[endpoint] = ServerState(connection, self._limits.retry_for)
        return self._servers[endpoint]

    def _sender(self, request: Request) -> Sender:
        if (model := (request.endpoint, request.model)) not in self._senders:
            server = self._server(request.endpoint)
            self._senders[model] = Sender(server, Pacer(self._slots), self._budget, self._bill)
        return self._senders[model]
