"""A model server for the pool's own tests: no socket, and a clock that jumps over every wait."""

import asyncio
import json
import selectors
from dataclasses import replace

from pytest_locomo._llm.budget import Budget
from pytest_locomo._llm.model import Model
from pytest_locomo._llm.pool import Limits, ModelPool
from pytest_locomo._llm.protocol import Endpoint, Response

KEY = "sk-virtual/0123456789"
ENDPOINT = Endpoint("http://127.0.0.1:9/v1", "OPENAI_API_KEY", KEY)


class _JumpingSelector(selectors.DefaultSelector):
    now = 1000.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits for another"
        self.now += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._clock = _JumpingSelector()
        super().__init__(self._clock)

    def time(self):
        return self._clock.now


def now():
    return asyncio.get_running_loop().time() - 1000


def ok(content="Oslo", finish="stop", read=None, **message):
    choice = {"finish_reason": finish, "message": {"content": content, **message}}
    usage = {"prompt_tokens": 100 if read is None else read, "completion_tokens": 10}
    return Response(200, json.dumps({"choices": [choice], "usage": usage}))


def fault(status, message, headers=None, **fields):
    return Response(status, json.dumps({"error": {"message": message, **fields}}), headers or {})


class Provider:
    """``respond`` gives the Response to a request's body, and ``latency`` is that of a success."""

    def __init__(
        self, respond=lambda body: ok(), *, latency=1.0, cache=None, tokens=None, cost=0, **limits
    ):
        self.respond, self.latency = respond, latency
        self.bodies, self.bill = [], []
        self.budget = Budget(tokens, cost)
        self.limits = Limits(**limits)
        self.pool = ModelPool(self.limits, self.budget, cache, self.bill.append, lambda *_: self)

    async def send(self, path, body=None):
        self.bodies.append(body)
        response = self.respond(body)
        size = len(str((body or {}).get("messages"))) // 4  # 100 is too few for a long prompt.
        counted = response.text.replace('"prompt_tokens": 100,', f'"prompt_tokens": {size},')
        response = replace(response, text=counted) if size > 200 else response
        if self.latency > self.limits.timeout:
            await asyncio.sleep(self.limits.timeout)
            return Response(408, "no reply in time; see --locomo-timeout", timed_out=True)
        await asyncio.sleep(self.latency if response.ok else self.latency / 20)
        return response

    async def close(self):
        pass

    async def ask(self, prompt="Where?", model="m", **params):
        return (await Model(ENDPOINT, model, params).ask(self.pool, "answer", prompt)).value

    async def relay(self, cached=True, **fields):
        body = {"model": "m", "messages": [{"role": "user", "content": "Extract."}], **fields}
        return await self.pool.relay("ingest", "/chat/completions", body, cached)

    def run(self, *work):
        """What each coroutine returned or raised. ``seconds`` is how long they took."""

        async def together():
            results = await asyncio.gather(*work, return_exceptions=True)
            self.seconds = now()
            return results if len(results) > 1 else results[0]

        with asyncio.Runner(loop_factory=VirtualLoop) as runner:
            return runner.run(together())
