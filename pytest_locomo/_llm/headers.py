"""What a server says about its rate limits."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from email.utils import parsedate_to_datetime

from .protocol import Response

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_PART = r"(\d+(?:\.\d+)?) ?(ms|s|m|h)"
_WAIT_IN_TEXT = re.compile(rf'(?:(?:try again|retry) (?:in|after) |retryDelay": ?")((?:{_PART})+)')


@dataclass(frozen=True, slots=True)
class Allowance:
    """The state of one limit, on tokens or on requests, when a request arrived."""

    limit: float
    remaining: float
    reset: float
    """The seconds until ``remaining`` is back at ``limit``."""


def allowance(headers: Mapping[str, str], unit: str) -> Allowance | None:
    try:
        limit = float(headers[f"x-ratelimit-limit-{unit}"])
        remaining = float(headers[f"x-ratelimit-remaining-{unit}"])
        reset = _seconds(headers[f"x-ratelimit-reset-{unit}"])
    except (KeyError, ValueError):
        return None
    # Azure sends -1 where it has no figure.
    if reset is None or not (0 <= remaining <= limit < math.inf and limit):
        return None
    return Allowance(limit, remaining, reset)


def retry_after(response: Response) -> float | None:
    """The pause that the server asks for. Gemini names it only in the body."""
    headers = response.headers
    if (milliseconds := _seconds(headers.get("retry-after-ms", ""))) is not None:
        return milliseconds / 1000
    if (seconds := _seconds(headers.get("retry-after", ""))) is not None:
        return seconds
    said = _WAIT_IN_TEXT.search(response.text)
    return _seconds(said[1]) if said else None


def _seconds(text: str) -> float | None:
    """The seconds that a header stands for: a number, a span like "6m0s", or a time to come."""
    if re.fullmatch(f"(?:{_PART})+", text):
        return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text))
    with suppress(ValueError):
        seconds = float(text)
        is_moment = seconds > 1e9  # No wait is 30 years long, so this is a Unix time.
        return max(seconds - is_moment * time.time(), 0.0) if math.isfinite(seconds) else None
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            return max(parse(text).timestamp() - time.time(), 0.0)
    return None
