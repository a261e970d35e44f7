"""The only module that imports openai, which takes a second."""

import asyncio
import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import openai

from .protocol import Endpoint, Response

# openai 3 is built on httpx2, and earlier versions on httpx. The two have the same interface.
if TYPE_CHECKING or int(openai.__version__.partition(".")[0]) >= 3:
    import httpx2 as httpx
else:
    import httpx

_CONNECT_SECONDS = 10


class SdkConnection:
    """Single attempts. The pool retries, so that all its calls can slow down together."""

    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self._timeout = timeout
        self._endpoint = endpoint
        self._client = openai.AsyncOpenAI(
            base_url=endpoint.url.partition("?")[0],
            api_key=endpoint.key,
            default_headers=endpoint.headers,
            max_retries=0,
            timeout=httpx.Timeout(None, connect=_CONNECT_SECONDS),
            http_client=openai.DefaultAioHttpClient(),  # A third less CPU than the default.
        )

    async def send(self, path: str, body: dict[str, Any] | None = None) -> Response:
        # Given a path, the SDK would parse and join URLs on every call.
        url = self._endpoint.address(path)
        try:
            # Not the SDK's time-out, which is for each read: a trickle would outlast it.
            async with asyncio.timeout(self._timeout):
                if body is None:
                    reply = await self._client.get(url, cast_to=httpx.Response)
                else:
                    reply = await self._client.post(url, body=body, cast_to=httpx.Response)
        except openai.APIStatusError as error:
            reply = error.response
        except TimeoutError:
            said = f"no reply within {self._timeout:g} s; see --locomo-timeout"
            return Response(408, said, timed_out=True)
        except openai.APIConnectionError as error:  # With aiohttp, that is any dropped connection.
            return Response(0, str(error.__cause__ or error))
        return Response(reply.status_code, reply.text, reply.headers)

    async def close(self) -> None:
        await self._client.close()


def relay_client(forward: Callable[[str, dict[str, Any]], dict[str, Any]]) -> openai.OpenAI:
    """A client that opens no connection: it hands each request to ``forward``."""

    class Relay(httpx.BaseTransport):
        def handle_request(self, request: httpx.Request) -> httpx.Response:
            body = json.loads(request.read()) if request.method == "POST" else None
            if not isinstance(body, dict) or body.get("stream"):
                raise NotImplementedError("The workspace's client takes JSON posts, unstreamed.")
            return httpx.Response(
                200,
                content=json.dumps(forward(request.url.path, body)),
                headers={"content-type": "application/json"},
            )

    return openai.OpenAI(
        base_url="http://workspace.invalid",
        api_key="unused",
        max_retries=0,
        http_client=httpx.Client(transport=Relay(), trust_env=False),
    )
