"""The client that a backend is lent. Only this module imports openai, which takes a second."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import openai

# openai 3 is built on httpx2, and earlier versions on httpx. The two have the same interface.
if TYPE_CHECKING or int(openai.__version__.partition(".")[0]) >= 3:
    import httpx2 as httpx
else:
    import httpx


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
