"""Calling a memory service: retries that never store twice, and bounded waits."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import count
from threading import Lock
from typing import Annotated, Any, TypeVar

import httpx2
import tenacity
from more_itertools import repeat_last
from pydantic import Field

from pytest_locomo import SetupError, Workspace

from . import errors

T = TypeVar("T")
Wait = Annotated[float, Field(gt=0, description="Seconds to wait for the system's own processing")]
_PATIENCE = 60
_FIRST_CONTACT_PATIENCE = 2
# A rate limit is given up on only after this long with no success, and this many refusals of one
# call. Both are generous, because the calls that do get through may be another worker's.
_LIMIT_PATIENCE = 300
_LIMIT_REFUSALS = 10
_POLL_PAUSES = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 2)
_BACKOFF = tenacity.wait_exponential(multiplier=0.1, max=4) + tenacity.wait_random(0, 0.1)


class Service:
    """Each method takes one request, waits out rate limits, and stops the run at a quota's end."""

    def __init__(self, name: str, credential: str, workspace: Workspace | None = None) -> None:
        self._name = name
        self._credential = credential
        self._untimed = workspace._untimed if workspace else nullcontext
        self._last_success = time.monotonic()

    def reach(self, action: Callable[[], T], remedy: str) -> T:
        """Make the first call. If it fails, the set-up is wrong, so the run stops."""
        try:
            return self._attempt(action, errors.may_pass, _FIRST_CONTACT_PATIENCE)
        except SetupError:
            raise
        except Exception as error:
            raise SetupError(f"Cannot use {self._name}: {error}. {remedy}") from None

    def read(
        self, call: Callable[..., T], *given: Any, also_retry: Collection[int] = (), **named: Any
    ) -> T:
        """For a call that can safely be made twice. ``also_retry`` holds further statuses."""

        def may_pass(error: BaseException) -> bool:
            return errors.may_pass(error) or errors.status(error) in also_retry

        return self._attempt(partial(call, *given, **named), may_pass, _PATIENCE)

    def write(self, call: Callable[..., T], *given: Any, **named: Any) -> T:
        """For a call that stores something. It is repeated only if it was surely turned away."""
        try:
            return self._attempt(partial(call, *given, **named), errors.was_turned_away, _PATIENCE)
        except Exception as error:
            if errors.may_pass(error) and not errors.was_turned_away(error):
                # On ConnectionError the run starts the conversation again, in a new namespace.
                raise ConnectionError(
                    f"{self._name} may or may not have stored it: {error}"
                ) from error
            raise

    def _attempt(
        self, action: Callable[[], T], retry_if: Callable[[BaseException], bool], patience: float
    ) -> T:
        faults = tenacity.Retrying(
            retry=tenacity.retry_if_exception(retry_if),
            wait=_pause,
            stop=tenacity.stop_before_delay(patience),
            reraise=True,
        )
        # Two loops, so that a long wait for a limit leaves all the time for retrying faults.
        limits = tenacity.Retrying(
            retry=tenacity.retry_if_exception(errors.is_rate_limit),
            wait=_pause,
            sleep=self._wait_for_limit,
            stop=self._nothing_gets_through,
            reraise=True,
        )
        try:
            result = limits(partial(faults, action))
        except Exception as error:
            if problem := self._reason_to_stop(error):
                raise SetupError(problem) from None
            raise
        self._last_success = time.monotonic()
        return result

    def _wait_for_limit(self, seconds: float) -> None:
        with self._untimed():
            time.sleep(seconds)

    def _nothing_gets_through(self, state: tenacity.RetryCallState) -> bool:
        waited = time.monotonic() - max(self._last_success, state.start_time)
        return waited > _LIMIT_PATIENCE and state.attempt_number >= _LIMIT_REFUSALS

    def _reason_to_stop(self, error: Exception) -> str | None:
        status = errors.status(error)
        said = f"HTTP {status}: {errors.reason(error)[:300]}"
        if errors.is_used_up(error):
            return (
                f"{self._name} says that the quota of {self._credential} is used up ({said}). "
                "Raise it or wait for it to renew, then resume the run."
            )
        if errors.is_rate_limit(error):
            return (
                f"{self._name} has let no call through for {_LIMIT_PATIENCE} s ({said}). "
                f"Check the limits of {self._credential}, then resume the run."
            )
        if status in (401, 403):
            return f"{self._name} refused {self._credential} (HTTP {status}). Check the key."
        return None


class JsonClient:
    """For systems that have routes and no SDK."""

    def __init__(
        self,
        url: str,
        token: str | None,
        *,
        headers: Mapping[str, str] | None = None,
        use_proxy: bool = True,
    ) -> None:
        if not url.startswith(("http://", "https://")):
            raise SetupError(f"{url!r} is no address. Write it like http://127.0.0.1:3851.")
        headers = {"Authorization": f"Bearer {token}"} if token else headers
        self._client = httpx2.Client(base_url=url, headers=headers, timeout=60, trust_env=use_proxy)

    def request(self, method: str, path: str, **keywords: Any) -> httpx2.Response:
        response = self._client.request(method, path, **keywords)
        if not response.is_success:
            said = f"HTTP {response.status_code} on {method}: {response.text[:300]}"
            raise httpx2.HTTPStatusError(said, request=response.request, response=response)
        return response

    def send(self, method: str, path: str, body: object = None, **keywords: Any) -> Any:
        response = self.request(method, path, json=body, **keywords)
        reply = response.json() if response.content else None
        if isinstance(reply, dict) and reply.get("error"):
            raise errors.ReportedError(500, response.text)
        return reply

    def close(self) -> None:
        self._client.close()


class ByNamespace(dict[str, T]):
    """A value for each namespace, read on first use. That read is left out of search latency."""

    def __init__(self, workspace: Workspace, read: Callable[[str], T]) -> None:
        self._workspace = workspace
        self._read = read
        self._lock = Lock()

    def __missing__(self, namespace: str) -> T:
        with self._workspace._untimed(), self._lock:
            if namespace not in self:
                self[namespace] = self._read(namespace)
            return self[namespace]


def wait_until(
    done: Callable[[], object], seconds: float, what: str, pauses: Sequence[float] = _POLL_PAUSES
) -> None:
    """Poll after each of the ``pauses``, of which the last repeats."""
    deadline, waits = time.monotonic() + seconds, repeat_last(pauses)
    while not done():
        if (left := deadline - time.monotonic()) <= 0:
            raise RuntimeError(f"{what} did not finish within {seconds:g} s; raise the wait option")
        time.sleep(min(next(waits), left))


def paged(fetch: Callable[..., list[T]], size: int) -> Iterator[list[T]]:
    """The pages of a list whose route takes a ``limit`` and an ``offset``."""
    for offset in count(0, size):
        yield (page := fetch(limit=size, offset=offset))
        if len(page) < size:
            return


@contextmanager
def ignoring(*statuses: int) -> Iterator[None]:
    """As ``contextlib.suppress``, for refusals with these HTTP statuses."""
    try:
        yield
    except Exception as error:
        if errors.status(error) not in statuses:
            raise


def _pause(state: tenacity.RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    return max(_BACKOFF(state), (errors.retry_after(error) if error else None) or 0)
