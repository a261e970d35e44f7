"""The only module that imports openai, which takes a second."""

import asyncio
import json
from collections.abc import Callable
from typing import Any

import httpx2
import openai

from .protocol import Endpoint, Response

_CONNECT_SECONDS = 10


class Connection:
    """Single attempts. The pool retries, so that all its calls can slow down together."""

    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self._timeout = timeout
        self._url = endpoint.url
        self._client = openai.AsyncOpenAI(
            base_url=endpoint.url,
            api_key=endpoint.key,
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            http_client=openai.DefaultAioHttpClient(),  # A third less CPU than the default.
        )

    async def send(self, path: str, body: dict[str, Any] | None = None) -> Response:
        url = self._url + path  # Given a path, the SDK would parse and join URLs on every call.
        try:
            # Not the SDK's time-out, which is for each read: a trickle would outlast it.
            async with asyncio.timeout(self._timeout):
                if body is None:
                    reply = await self._client.get(url, cast_to=httpx2.Response)
                else:
                    reply = await self._client.post(url, body=body, cast_to=httpx2.Response)
        except openai.APIStatusError as error:
            reply = error.response
        except TimeoutError:
            return Response(408, f"no reply within {self._timeout:g} s; see --locomo-timeout")
        except openai.APIConnectionError as error:  # With aiohttp, that is any dropped connection.
            return Response(0, str(error.__cause__ or error))
        return Response(reply.status_code, reply.text, reply.headers)

    async def close(self) -> None:
        await self._client.close()


def relay_client(forward: Callable[[str, dict[str, Any]], dict[str, Any]]) -> openai.OpenAI:
    """A client that opens no connection: it hands each request to ``forward``."""

    class Relay(httpx2.BaseTransport):
        def handle_request(self, request: httpx2.Request) -> httpx2.Response:
            body = json.loads(request.read()) if request.method == "POST" else None
            if not isinstance(body, dict) or body.get("stream"):
                raise NotImplementedError("The workspace's client takes JSON posts, unstreamed.")
            return httpx2.Response(
                200,
                content=json.dumps(forward(request.url.path, body)),
                headers={"content-type": "application/json"},
            )

    return openai.OpenAI(
        base_url="http://workspace.invalid",
        api_key="unused",
        max_retries=0,
        http_client=httpx2.Client(transport=Relay(), trust_env=False),
    )
