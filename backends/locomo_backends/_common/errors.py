"""What a memory service's error means, whichever SDK raised it."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

# A used-up quota has no status of its own: Supermemory sends 402, Zep 403, Mem0 413, Memobase 503,
# and many 429. So the reply's words have to decide.
_QUOTA_STATUSES = (402, 403, 413, 429, 503)
_QUOTA = re.compile(r"quota|usage limit|\bcredits?\b|insufficient.(balance|funds)", re.I)
_LONG_PERIOD = re.compile(r"monthly|(per|this) month|billing (period|cycle)", re.I)
_SHORT_PERIOD = re.compile(r"per.?(sec|min)|try again in", re.I)
_RATE_LIMIT = re.compile(r"rate.?limit|too many requests", re.I)
_LONGEST_RETRY_AFTER = 900


class StatusError(Exception):
    """A refusal, in the shape that the functions here read."""

    _WORDING = "HTTP {}: {}"

    def __init__(self, status: int, text: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(self._WORDING.format(status, text[:300]))
        self.status_code = status
        self.text = text
        self.headers = headers


class ReportedError(StatusError):
    """A failure that the service reported in the body of a successful reply."""

    _WORDING = "error {} inside an HTTP 200: {}"


def status(error: BaseException) -> int:
    return getattr(_reply(error), "status_code", None) or 0


def reason(error: BaseException) -> str:
    """The service's own words."""
    reply = _reply(error)
    return str(getattr(reply, "text", None) or getattr(reply, "body", None) or "")


def retry_after(error: BaseException) -> float | None:
    asked = (getattr(_reply(error), "headers", None) or {}).get("retry-after", "")
    with suppress(ValueError):
        if asked[:1].isdigit():
            return float(asked)
        return max(0, parsedate_to_datetime(asked).timestamp() - time.time())
    return None


def is_used_up(error: BaseException) -> bool:
    """Whether a quota or a balance has run out, so that no wait within a run will help."""
    code, said, wait = status(error), reason(error), retry_after(error)
    if code not in _QUOTA_STATUSES:
        return False
    if _LONG_PERIOD.search(said) and (code in (402, 429) or _QUOTA.search(said)):
        return True
    if code in (402, 429) and wait is not None:
        return wait > _LONGEST_RETRY_AFTER
    return (code == 402 or bool(_QUOTA.search(said))) and not _SHORT_PERIOD.search(said)


def is_rate_limit(error: BaseException) -> bool:
    """Whether the call was turned away for coming too soon. A 402 can mean that too."""
    code, said = status(error), reason(error)
    says_so = _RATE_LIMIT.search(said) or _SHORT_PERIOD.search(said)
    return bool(code in (402, 429) or (code == 403 and says_so)) and not is_used_up(error)


def may_pass(error: BaseException) -> bool:
    """Whether it is a fault of the server or the network, so that a retry may succeed."""
    code = status(error)
    if code == 408 or (code >= 500 and code != 501):
        return not is_used_up(error)
    return _is_a(error, "TransportError")


def was_turned_away(error: BaseException) -> bool:
    """Whether it is a fault that surely came before the service did any of the work."""
    # A 503 inside a 200 comes from the service's own code, which may have stored something.
    unavailable = status(error) == 503 and not isinstance(_reply(error), ReportedError)
    return may_pass(error) and (unavailable or _is_a(error, "ConnectError", "ConnectTimeout"))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """SDKs wrap the errors of httpx or httpx2, which have the same shape and no common base."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _reply(error: BaseException) -> Any:
    carriers = (getattr(cause, "response", cause) for cause in _causes(error))
    return next((carrier for carrier in carriers if hasattr(carrier, "status_code")), None)


def _is_a(error: BaseException, *names: str) -> bool:
    return any(kind.__name__ in names for cause in _causes(error) for kind in type(cause).__mro__)
