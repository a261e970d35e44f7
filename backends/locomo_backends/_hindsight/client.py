"""Hindsight's asynchronous client, for callers on any thread."""

import asyncio
from collections.abc import Callable, Coroutine
from threading import Thread
from typing import Any

import httpx2

from .._service_errors import StatusError
from .._support import sdk


class Client:
    """The SDK's connections belong to one event loop, so its blocking calls fail across threads."""

    def __init__(self, url: str, key: str | None) -> None:
        self.api = sdk("hindsight_client", "hindsight").Hindsight(
            url, api_key=key, timeout=60, max_attempts=1
        )
        self._refused = sdk("hindsight_client_api", "hindsight").ApiException
        self._loop = asyncio.new_event_loop()
        self._thread = Thread(target=self._loop.run_forever, name="hindsight", daemon=True)
        self._thread.start()

    def call(
        self, method: Callable[..., Coroutine[Any, Any, Any]], *arguments: Any, **keywords: Any
    ) -> Any:
        """Make one request with a method of ``api``."""
        import aiohttp

        request = asyncio.wait_for(method(*arguments, **keywords), 60)
        try:
            return asyncio.run_coroutine_threadsafe(request, self._loop).result()
        except self._refused as error:
            raise StatusError(error.status, error.body or "", error.headers) from None
        except aiohttp.ClientResponseError as error:  # Creating a bank bypasses the SDK's errors.
            raise StatusError(error.status, error.message, error.headers) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise httpx2.TransportError(str(error) or "no reply in time") from None

    def close(self) -> None:
        self.call(self.api.aclose)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
