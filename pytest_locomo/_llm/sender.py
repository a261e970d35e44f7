"""From a request to the server's reply, through rate limits, refusals and passing faults."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from .._text import guard_secrets, hide_keys
from . import faults, tokens
from .budget import Budget
from .pacing import Pacer
from .parameters import Parameters
from .prefixes import Prefixes
from .protocol import Call, Endpoint, Request, Response, UnusableReply
from .retries import Attempts, Health

_PAUSE_AFTER_A_REFUSAL = 0.02


@dataclass(frozen=True)
class Limits:
    concurrency: int = 32
    timeout: float = 600.0
    """As in openai's own client, since a reasoning model may think for minutes."""
    retry_for: float = 60.0


class Connection(Protocol):
    async def send(self, path: str, body: dict[str, Any] | None = None) -> Response: ...

    async def close(self) -> None: ...


def open_connection(endpoint: Endpoint, timeout: float, connect_timeout: float = 10) -> Connection:
    from .sdk import OpenAIConnection  # Late, since an offline run has no use for openai.

    return OpenAIConnection(endpoint, timeout, connect_timeout)


@dataclass(frozen=True, slots=True)
class Received:
    text: str
    document: dict[str, Any]
    seconds: float
    without: tuple[str, ...]


@dataclass
class _ModelState:
    pacer: Pacer
    parameters: Parameters = field(default_factory=Parameters)
    prefixes: Prefixes = field(default_factory=Prefixes)
    in_flight: int = 0


@dataclass
class _Server:
    connection: Connection
    health: Health = field(default_factory=Health)
    models: dict[str, _ModelState] = field(default_factory=dict)


class Sender:
    def __init__(
        self,
        limits: Limits,
        budget: Budget,
        bill: Callable[[Call], None],
        connect: Callable[[Endpoint, float], Connection],
    ) -> None:
        self._limits = limits
        self._budget = budget
        self._bill = bill
        self._connect = connect
        self._slots = asyncio.Semaphore(limits.concurrency)
        self._servers: dict[Endpoint, _Server] = {}

    @property
    def is_limited(self) -> bool:
        models = [model for server in self._servers.values() for model in server.models.values()]
        return any(model.pacer.is_limited for model in models)

    def connection(self, endpoint: Endpoint) -> Connection:
        return self._server(endpoint).connection

    async def close(self) -> None:
        for server in self._servers.values():
            await server.connection.close()

    async def send(self, request: Request) -> Received:
        """Whatever the server may charge for is billed, whether or not it is returned."""
        server = self._server(request.endpoint)
        if request.model not in server.models:
            server.models[request.model] = _ModelState(Pacer(self._slots))
        model = server.models[request.model]
        attempts = Attempts(server.health, request, self._limits.retry_for)
        marks = model.prefixes.fields(request)
        while True:
            self._budget.check()
            response, seconds, body, without = await self._try(server, model, request, marks)
            if response.ok:
                server.health.successes += 1
                server.health.failures_in_a_row = 0
                text = without_keys(response.text)
                document = Response(200, text).json()
                self.charge(request, document, without)
                return Received(text, document, seconds, without)
            if response.timed_out or faults.is_bad_generation(response):
                self._bill(lost := tokens.by_size(request))
                self._budget.spend(lost)
            elif any(tokens.counted(response.json())):
                self.charge(request, response.json(), without)

            if faults.is_bad_generation(response):
                raise UnusableReply(f"it wrote bad JSON ({faults.describe(response)})")
            if faults.exceeds_whole_limit(response, tokens.counted_ahead(body)):
                raise faults.Rejected(
                    f"the request is larger than the whole rate limit of {request.model} "
                    f"({faults.describe(response)}). Raise the limit, or send less"
                )
            if faults.is_rate_limit(response):
                attempts.note_rate_limit(response, model.pacer, model.in_flight)
                await asyncio.sleep(_PAUSE_AFTER_A_REFUSAL)
            elif not model.parameters.learn(response, request, body):
                faults.raise_unless_passing(response, request)
                await asyncio.sleep(attempts.wait_after(response, seconds))

    def charge(self, request: Request, reply: dict[str, Any], without: tuple[str, ...]) -> None:
        call = tokens.line(request, reply, without)
        self._bill(call)
        self._budget.spend(call if call.input_tokens else tokens.by_size(request))

    async def _try(
        self, server: _Server, model: _ModelState, request: Request, marks: dict[str, Any]
    ) -> tuple[Response, float, dict[str, Any], tuple[str, ...]]:
        now = asyncio.get_running_loop().time
        counted_ahead = tokens.counted_ahead(model.parameters.fit(request, {})[0])
        ticket = await model.pacer.admit(counted_ahead)
        model.in_flight += 1
        try:
            while (pause := server.health.resume_at - now()) > 0:
                await asyncio.sleep(pause)
            async with self._budget.paying(tokens.by_size(request)):
                # Only now, since other calls may have been refused a field meanwhile.
                body, without = model.parameters.fit(request, marks)
                started = now()
                response = faults.unwrapped(await server.connection.send(request.path, body))
                seconds = now() - started
        finally:
            model.in_flight -= 1
            self._slots.release()
        if faults.is_rate_limit(response) and not faults.exceeds_whole_limit(
            response, counted_ahead
        ):
            model.pacer.refused(ticket, response)
        else:
            model.pacer.passed(ticket, response)
        return response, seconds, body, without

    def _server(self, endpoint: Endpoint) -> _Server:
        if endpoint not in self._servers:
            endpoint.require_key()
            guard_secrets({"key": endpoint.key})
            self._servers[endpoint] = _Server(self._connect(endpoint, self._limits.timeout))
        return self._servers[endpoint]


def without_keys(text: str) -> str:
    """A reply's JSON with no key in it, even one that is spelt with escapes."""
    if ("\\u" in text or "\\/" in text) and (document := Response(200, text).json()):
        text = json.dumps(document)
    return hide_keys(text)
