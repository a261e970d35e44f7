"""Calling a memory service: retries that never store twice, and bounded waits."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Annotated, Any, TypeVar

import httpx2
import tenacity
from pydantic import Field

from pytest_locomo import SetupError

T = TypeVar("T")
Wait = Annotated[float, Field(gt=0, description="Seconds to wait for the system's own processing")]
_PATIENCE = 60
_FIRST_CONTACT_PATIENCE = 2
_BACKOFF = tenacity.wait_exponential(multiplier=0.1, max=4) + tenacity.wait_random(0, 0.1)


class Service:
    def __init__(self, name: str, credential: str) -> None:
        self._name = name
        self._credential = credential

    def reach(self, action: Callable[[], T], remedy: str) -> T:
        """The first call, whose failure is the user's to put right."""
        try:
            return self._attempt(action, _may_pass, _FIRST_CONTACT_PATIENCE)
        except SetupError:
            raise
        except Exception as error:
            raise SetupError(f"Cannot use {self._name}: {error}. {remedy}") from None

    def read(self, action: Callable[[], T]) -> T:
        """For a call that can safely be made twice."""
        return self._attempt(action, _may_pass, _PATIENCE)

    def write(self, action: Callable[[], T]) -> T:
        """For a call that would store twice. It is repeated only if it was surely turned away."""
        try:
            return self._attempt(action, _was_turned_away, _PATIENCE)
        except Exception as error:
            if _may_pass(error) and not _was_turned_away(error):
                # On ConnectionError the run starts the conversation again, in a new namespace.
                raise ConnectionError(
                    f"{self._name} may or may not have stored it: {error}"
                ) from error
            raise

    def once(self, action: Callable[[], T]) -> T:
        """For an SDK that retries by itself."""
        return self._attempt(action, lambda _: False, 0)

    def _attempt(
        self, action: Callable[[], T], retry_if: Callable[[BaseException], bool], patience: float
    ) -> T:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(retry_if),
            wait=_pause,
            stop=tenacity.stop_before_delay(patience),
            reraise=True,
        )
        try:
            return retrying(action)
        except Exception as error:
            if (status := _status(error)) in (401, 402, 403):
                raise SetupError(
                    f"{self._name} refused {self._credential} (HTTP {status}). "
                    "Check the key and its quota."
                ) from None
            raise


class JsonClient:
    """For systems that have routes and no SDK."""

    def __init__(self, url: str, token: str | None) -> None:
        if not url.startswith(("http://", "https://")):
            raise SetupError(f"{url!r} is no address. Write it like http://127.0.0.1:3851.")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._client = httpx2.Client(base_url=url, headers=headers, timeout=60)

    def send(self, method: str, path: str, body: object = None, **keywords: Any) -> Any:
        response = self._client.request(method, path, json=body, **keywords)
        if not response.is_success:
            said = f"HTTP {response.status_code} on {method}: {response.text[:300]}"
            raise httpx2.HTTPStatusError(said, request=response.request, response=response)
        return response.json() if response.content else None

    def close(self) -> None:
        self._client.close()


def wait_until(done: Callable[[], object], seconds: float, what: str) -> None:
    deadline, pause = time.monotonic() + seconds, 0.05
    while not done():
        if time.monotonic() >= deadline:
            raise RuntimeError(f"{what} did not finish within {seconds:g} s; raise the wait option")
        time.sleep(pause)
        pause = min(2 * pause, 2)


def is_not_found(error: BaseException) -> bool:
    return _status(error) == 404


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """SDKs wrap the errors of httpx or httpx2, which have the same shape and no common base."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _response(error: BaseException | None) -> Any:
    carriers = (getattr(cause, "response", cause) for cause in _causes(error))
    return next((carrier for carrier in carriers if hasattr(carrier, "status_code")), None)


def _status(error: BaseException) -> int:
    return getattr(_response(error), "status_code", None) or 0


def _is_a(error: BaseException, *names: str) -> bool:
    return any(kind.__name__ in names for cause in _causes(error) for kind in type(cause).__mro__)


def _may_pass(error: BaseException) -> bool:
    return _status(error) in (408, 429) or _status(error) >= 500 or _is_a(error, "TransportError")


def _was_turned_away(error: BaseException) -> bool:
    return _status(error) in (429, 503) or _is_a(error, "ConnectError", "ConnectTimeout")


def _pause(state: tenacity.RetryCallState) -> float:
    response = _response(state.outcome.exception() if state.outcome else None)
    asked = (getattr(response, "headers", None) or {}).get("retry-after", "")
    with suppress(ValueError):
        until = (
            float(asked)
            if asked[:1].isdigit()
            else parsedate_to_datetime(asked).timestamp() - time.time()
        )
        return max(_BACKOFF(state), until)
    return _BACKOFF(state)
