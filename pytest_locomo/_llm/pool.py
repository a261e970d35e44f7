"""Every model call of a run goes through one pool, in one process."""

import asyncio
import json
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeVar
from weakref import WeakValueDictionary

from .._errors import SetupError, StepFailed
from . import faults
from .budget import TokenBudget
from .cache import ReplyCache
from .protocol import Call, Endpoint, Request, Response, UnusableReply, chat, tokens

if TYPE_CHECKING:
    from .sdk import Connection

T = TypeVar("T")
_ASKS = 3
_TRIES_WHILE_OTHERS_SUCCEED = 8
_FAILURES_OF_AN_OUTAGE = 8
_LONGEST_RETRY_AFTER = 120  # As in openai's own client.
_CONNECT_PATIENCE = 3.0
_CHARACTERS_A_TOKEN = 4


@dataclass(frozen=True)
class Limits:
    concurrency: int = 32
    timeout: float = 60.0
    retry_for: float = 60.0


@dataclass(frozen=True, slots=True)
class Reply(Generic[T]):
    value: T
    seconds: float | None
    """None if it came from the cache."""


@dataclass
class _Server:
    connection: "Connection"
    resume_at: float = 0.0
    successes: int = 0
    failures_in_a_row: int = 0
    refused: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))


class ModelPool:
    def __init__(
        self,
        limits: Limits,
        budget: TokenBudget,
        cache: ReplyCache | None = None,
        bill: Callable[[Call], None] = lambda call: None,
    ) -> None:
        self._limits = limits
        self._budget = budget
        self._cache = cache
        self._bill = bill
        self._slots = asyncio.Semaphore(limits.concurrency)
        self._servers: dict[Endpoint, _Server] = {}
        self._twins: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def ask(
        self, request: Request, read: Callable[[dict[str, Any]], T], *, cached: bool = True
    ) -> Reply[T]:
        """What ``read`` makes of the reply. One that it finds unusable is never cached."""
        if self._cache is None:
            return await self._ask(request, read, None)
        key = self._cache.key(request)
        # An identical request waits for its twin, so that both get the same reply.
        async with self._twins.setdefault(key, asyncio.Lock()):
            if cached and (hit := self._cache.get(key)):
                try:
                    value = read(hit[0])
                except UnusableReply:
                    return await self._ask(request, read, key)
                self._bill(Call(request.phase, request.model, cached=True, without=hit[1]))
                return Reply(value, None)
            return await self._ask(request, read, key)

    async def check(self, endpoint: Endpoint, model: str) -> None:
        """Prove the key and the model with one tiny call."""
        request = Request(endpoint, "check", chat(model, "Reply with the one word OK."))
        try:
            if (await self.ask(request, dict)).seconds is None:
                # The model is proven. Listing models is free, and shows a revoked key.
                listing = await self._server(endpoint).connection.send("/models")
                if listing.status == 401:
                    await self.ask(request, dict, cached=False)
        except StepFailed as error:
            raise SetupError(f"Cannot use {endpoint}: {error}. Check its address.") from None

    async def close(self) -> None:
        for server in self._servers.values():
            await server.connection.close()
        if self._cache:
            self._cache.close()

    def _server(self, endpoint: Endpoint) -> _Server:
        if endpoint not in self._servers:
            from .sdk import Connection

            endpoint.require_key()
            self._servers[endpoint] = _Server(Connection(endpoint, self._limits.timeout))
        return self._servers[endpoint]

    async def _ask(
        self, request: Request, read: Callable[[dict[str, Any]], T], key: str | None
    ) -> Reply[T]:
        estimate = len(str(request.body)) // _CHARACTERS_A_TOKEN
        for _ in range(_ASKS):
            response, seconds, without = await self._send(request, estimate)
            reply = _parse(response)
            used = tokens(reply)
            self._budget.spend(sum(filter(None, used)) or estimate)
            self._bill(Call(request.phase, request.model, False, *used, without))
            try:
                if not reply or reply.get("error"):
                    raise UnusableReply(f"the server sent {faults.describe(response)}")
                value = read(reply)
            except UnusableReply as error:
                problem = str(error)
                continue
            if self._cache and key:
                self._cache.put(key, response.text, without)
            return Reply(value, seconds)
        raise StepFailed(f"{request.model} was asked {_ASKS} times, and {problem}")

    async def _send(
        self, request: Request, estimate: int
    ) -> tuple[Response, float, tuple[str, ...]]:
        server = self._server(request.endpoint)
        refused = server.refused[request.model]
        attempts = _Attempts(server, request, self._limits.retry_for)
        while True:
            async with self._slots:
                while (pause := server.resume_at - time.monotonic()) > 0:
                    await asyncio.sleep(pause)
                async with self._budget.paying(estimate):
                    body = {name: v for name, v in request.body.items() if name not in refused}
                    started = time.perf_counter()
                    response = await server.connection.send(request.path, body)
                    seconds = time.perf_counter() - started
            if 200 <= response.status < 300:
                server.successes += 1
                server.failures_in_a_row = 0
                return response, seconds, tuple(sorted(request.body.keys() - body.keys()))
            if parameters := faults.refused_parameters(response, body):
                refused |= parameters
            else:
                faults.raise_unless_passing(response, request)
                await asyncio.sleep(attempts.wait_after(response))


class _Attempts:
    """Decides when one request has failed for long enough."""

    def __init__(self, server: _Server, request: Request, patience: float) -> None:
        self._server = server
        self._request = request
        self._patience = patience
        self._failures = 0
        self._own_failures = 0.0
        self._successes_seen = server.successes
        self._failing_since: float | None = None

    def wait_after(self, response: Response) -> float:
        server, now = self._server, time.monotonic()
        self._failures += 1
        server.failures_in_a_row += 1
        if server.successes > self._successes_seen or self._failing_since is None:
            # While others succeed this is no outage, and a rate limit is not this call's fault.
            self._own_failures += 0.25 if response.status == 429 else 1
            self._successes_seen, self._failing_since = server.successes, now

        never_reached = response.status == 0 and not server.successes
        patience = min(self._patience, _CONNECT_PATIENCE) if never_reached else self._patience
        outlasted = now - self._failing_since >= patience and self._failures > 2
        if outlasted and never_reached:
            raise SetupError(
                f"Cannot reach {self._request.endpoint} ({faults.describe(response)}). "
                "Start the server, or check its address."
            )
        if outlasted or self._own_failures >= _TRIES_WHILE_OTHERS_SUCCEED:
            raise StepFailed(f"{self._request.model} kept failing ({faults.describe(response)})")

        wait = faults.backoff(self._failures)
        asked = faults.retry_after(response.headers)
        if asked is not None and asked > max(_LONGEST_RETRY_AFTER, patience):
            raise SetupError(
                f"{self._request.endpoint} asks for a pause of {asked:,.0f} s "
                f"({faults.describe(response)}). Resume after that."
            )
        if asked is not None:
            server.resume_at = max(server.resume_at, now + asked)
        elif response.status == 429 or server.failures_in_a_row >= _FAILURES_OF_AN_OUTAGE:
            server.resume_at = max(server.resume_at, now + wait)
        return wait


def _parse(response: Response) -> dict[str, Any]:
    try:
        reply = json.loads(response.text)
    except ValueError:
        return {}
    return reply if isinstance(reply, dict) else {}
