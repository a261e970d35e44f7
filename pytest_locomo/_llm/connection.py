"""Single attempts at a model server. The pool retries, so that all its calls slow down together.

They go through aiohttp, since openai's client takes four times the CPU for each call, which is
what limits a wide run.
"""

import asyncio
import json
from ssl import SSLContext
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from .protocol import Endpoint, Response

_KEEP_ALIVE_SECONDS = 5  # As in openai's client. Servers drop a connection that idles for long.


class HttpConnection:
    def __init__(self, endpoint: Endpoint, timeout: float, connect_timeout: float = 10) -> None:
        self._endpoint = endpoint
        self._timeout = timeout
        self._proxy = _proxy_for(endpoint.url)
        headers = {"Accept": "application/json", **endpoint.headers}
        if urlsplit(endpoint.url).username:
            del headers["Authorization"]  # The login in the address takes its place.
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                ssl=_certificates(endpoint.url), limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS
            ),
            headers=headers,
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=connect_timeout),
            json_serialize=json.JSONEncoder(separators=(",", ":")).encode,
        )

    async def send(self, path: str, body: dict[str, Any] | None = None) -> Response:
        method, url = "GET" if body is None else "POST", self._endpoint.address(path)
        try:
            async with (
                asyncio.timeout(self._timeout),
                self._session.request(method, url, json=body, proxy=self._proxy) as reply,
            ):
                return Response(reply.status, await reply.text(errors="replace"), reply.headers)
        except aiohttp.ClientError as error:  # Also a time-out in connecting, which costs nothing.
            return Response(0, str(error) or type(error).__name__)
        except TimeoutError:
            said = f"no reply within {self._timeout:g} s; see --locomo-timeout"
            return Response(408, said, timed_out=True)

    async def close(self) -> None:
        await self._session.close()


def _certificates(url: str) -> SSLContext | bool:
    """The same as openai's client trusts. Loading them is slow, so only where they are needed."""
    if urlsplit(url).scheme == "http":
        return True
    import httpx2

    return httpx2.create_ssl_context()


def _proxy_for(url: str) -> str | None:
    """Once. With ``trust_env``, aiohttp would look it up on another thread for every call."""
    address, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(address.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(address.netloc.rpartition("@")[2]):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
