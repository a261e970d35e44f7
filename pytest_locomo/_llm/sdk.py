"""The openai package's clients. Only this module imports it, which takes a second."""

import asyncio
import json
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import openai

from .._errors import SetupError
from .._text import brief, redact, well_formed
from .protocol import Endpoint, Response

# openai 3 is built on httpx2, and earlier versions on httpx. The two have the same interface.
if TYPE_CHECKING or int(openai.__version__.partition(".")[0]) >= 3:
    import httpx2 as httpx
else:
    import httpx


class OpenAIConnection:
    """Single attempts at a server. The pool retries, so that all its calls slow down together."""

    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self._endpoint = endpoint
        self._timeout = timeout
        logging.getLogger(httpx.__name__).addFilter(_hide_secrets)
        headers: dict[str, Any] = {
            name: value or openai.Omit() for name, value in endpoint.headers.items()
        }
        try:
            self._client = openai.AsyncOpenAI(
                base_url=endpoint.url,
                api_key=endpoint.key,
                default_headers=headers,
                max_retries=0,
                timeout=httpx.Timeout(None, connect=10),
                http_client=openai.DefaultAsyncHttpxClient(
                    event_hooks={"request": [self._drop_credentials_elsewhere]}
                ),
            )
        except (OSError, ValueError, httpx.InvalidURL) as error:
            raise SetupError(
                f"Cannot set up the client for {endpoint} ({brief(str(error))}). "
                "Check HTTPS_PROXY, ALL_PROXY, NO_PROXY and SSL_CERT_FILE."
            ) from None

    async def send(self, path: str, body: dict[str, Any] | None = None) -> Response:
        url = self._endpoint.address(path)
        try:
            # The client's own time-out is for each read, so a trickling reply would outlast it.
            async with asyncio.timeout(self._timeout):
                if body is None:
                    reply = await self._client.get(url, cast_to=httpx.Response)
                else:
                    reply = await self._client.post(url, cast_to=httpx.Response, body=body)
        except openai.APIStatusError as error:
            reply = error.response
        except openai.APIConnectionError as error:
            return Response(0, str(error.__cause__ or "") or str(error))
        except UnicodeEncodeError:  # The client cannot send half of a surrogate pair.
            mended = json.loads(well_formed(json.dumps(body, ensure_ascii=False)))
            if mended == body:
                raise
            return await self.send(path, mended)
        except TimeoutError:
            said = f"no reply within {self._timeout:g} s; see --locomo-timeout"
            return Response(408, said, timed_out=True)
        return Response(reply.status_code, reply.text, reply.headers)

    async def close(self) -> None:
        await self._client.close()

    async def _drop_credentials_elsewhere(self, request: httpx.Request) -> None:
        """On a redirect to another origin, httpx itself drops only ``Authorization``."""
        own, url = self._client.base_url, request.url
        # The port is None where it is the scheme's default, so http may still move to https.
        if (url.host, url.port) != (own.host, own.port) or url.scheme not in (own.scheme, "https"):
            for name in self._endpoint.headers:
                request.headers.pop(name, None)


def _hide_secrets(record: logging.LogRecord) -> bool:
    """httpx logs the address of each request, with its query."""
    record.msg, record.args = redact(record.getMessage()), ()
    return True


def relay_client(forward: Callable[[str, Any], dict[str, Any]]) -> openai.OpenAI:
    """The client that a backend is lent. It only hands each request to ``forward``."""

    def respond(request: httpx.Request) -> httpx.Response:
        body = json.loads(request.read()) if request.method == "POST" else None
        reply = json.dumps(forward(request.url.path, body))
        return httpx.Response(200, content=reply, headers={"content-type": "application/json"})

    return openai.OpenAI(
        base_url="http://workspace.invalid",
        api_key="unused",
        max_retries=0,
        http_client=httpx.Client(transport=httpx.MockTransport(respond), trust_env=False),
    )
