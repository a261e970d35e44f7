"""Hindsight's asynchronous client, for callers on any thread."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import httpx2
from anyio.from_thread import start_blocking_portal

from pytest_locomo import SetupError, Workspace

from .._common.base import required, sdk, setting
from .._common.documents import ExtractionFailed, exposing_model_limits, model_was_limited
from .._common.errors import StatusError
from .._common.service import Service, paged, wait_until

_PAGE = 100
_Method = Callable[..., Coroutine[Any, Any, Any]]


class HindsightClient:
    """The SDK's connections belong to one event loop, so its blocking calls fail across threads."""

    def __init__(self, workspace: Workspace, opened: ExitStack) -> None:
        connect = sdk("hindsight_client", "hindsight").Hindsight
        self.url = required("HINDSIGHT_API_URL", "your server's address").rstrip("/")
        if not self.url.startswith(("http://", "https://")):
            raise SetupError(
                "HINDSIGHT_API_URL is no address. Write it like http://127.0.0.1:8888."
            )
        key = setting("HINDSIGHT_API_KEY") or None
        self.api = connect(self.url, api_key=key, timeout=60, max_attempts=1)
        self._service = Service(f"Hindsight at {self.url}", "HINDSIGHT_API_KEY", workspace)
        self._loop = opened.enter_context(start_blocking_portal(name="hindsight"))
        opened.callback(self._call, self.api.aclose)

    def connect(self) -> str:
        """Return the server's version."""
        reach = partial(self._service.reach, remedy="Start it, or check HINDSIGHT_API_URL.")
        server = reach(partial(self._call, self.api.aget_version))
        # The version needs no key, so a second call checks that.
        reach(partial(self._call, self.api.banks.list_banks, limit=1))
        return str(server.api_version)

    def request(self, method: _Method, *arguments: Any, **keywords: Any) -> Any:
        """Make one request with a method of ``api``."""
        call = partial(self._call, method, *arguments, **keywords)
        return self._service.read(exposing_model_limits, "Hindsight", call)

    def documents(self, bank: str) -> Iterator[list[Any]]:
        """A page at a time. The newest come first."""
        fetch = partial(self.request, self.api.documents.list_documents, bank)
        return paged(lambda **paging: fetch(**paging).items, _PAGE)

    def await_extraction(self, bank: str, operations: list[str], seconds: float) -> None:
        faults: dict[str, str] = {}

        def finished() -> bool:
            operations[:] = [each for each in operations if not self._poll(bank, each, faults)]
            return not operations

        try:
            wait_until(finished, seconds, "Hindsight's extraction")
        except RuntimeError as error:
            if fault := next(filter(None, faults.values()), None):
                error.args = (f"{error}. The server said: {fault}",)
            raise

    def _poll(self, bank: str, operation: str, faults: dict[str, str]) -> bool:
        """Whether it is complete. ``faults`` gets the reason why the server's last try failed."""
        state = self.request(self.api.operations.get_operation_status, bank, operation)
        messages = (part.error_message for part in (*(state.child_operations or ()), state))
        is_first_poll = operation not in faults
        faults[operation] = next(filter(None, messages), "").partition("\n")[0]  # No traceback.
        if state.status == "failed":
            # A failure at the first poll is from an earlier run, so it gets another try.
            if not (is_first_poll or model_was_limited("Hindsight", faults[operation])):
                raise RuntimeError("Hindsight's extraction failed")
            self.request(self.api.operations.retry_operation, bank, operation)
        elif state.status == "completed":
            if failed := (state.result_metadata or {}).get("extraction_errors_count"):
                raise ExtractionFailed(f"Hindsight failed to extract from {failed} chunks")
        elif state.status not in ("pending", "processing"):
            raise ExtractionFailed(f"Hindsight's extraction ended as {state.status}")
        return bool(state.status == "completed")

    def _call(self, method: _Method, *arguments: Any, **keywords: Any) -> Any:
        import aiohttp

        try:
            return self._loop.call(asyncio.wait_for, method(*arguments, **keywords), 60)
        except sdk("hindsight_client_api", "hindsight").ApiException as error:
            raise StatusError(error.status, error.body or "", error.headers) from None
        except aiohttp.ClientResponseError as error:  # Creating a bank bypasses the SDK's errors.
            raise StatusError(error.status, error.message, error.headers) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise httpx2.TransportError(str(error) or "no reply in time") from None
