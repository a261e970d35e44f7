"""What a failed call means, and how long to wait before the next."""

import json
import math
import random
import re
import time
from collections.abc import Collection, Mapping
from email.utils import parsedate_to_datetime

from .._errors import SetupError, StepFailed
from .._text import brief
from .protocol import Request, Response

OPTIONAL_PARAMETERS = {
    "temperature": r"temperature",
    "response_format": r"response.?format|json.?schema|structured output|json mode",
    "top_p": r"top.?p\b",
    "max_tokens": r"max_tokens",
}
_OVERLONG = re.compile(
    r"context.(?:length|size|window)|(?:prompt|input|request) (?:is )?too (?:long|large)", re.I
)
_FILTERED = re.compile(r"content.?(?:filter|policy|management)|moderation|flagged", re.I)
_NO_QUOTA = re.compile(r"insufficient.(?:quota|balance)|billing.hard.limit|credit balance", re.I)
_LONGEST_BACKOFF = 4.0


def describe(response: Response) -> str:
    try:
        error = json.loads(response.text)["error"]
        message = error["message"] if isinstance(error, dict) else error
    except (ValueError, KeyError, TypeError):
        message = response.text
    status = f"HTTP {response.status}" if response.status else "no connection"
    return f"{status}: {brief(str(message), 300)}"


def refused_parameters(response: Response, sent: Collection[str]) -> set[str]:
    if response.status not in (400, 422) or _OVERLONG.search(response.text):
        return set()
    return {
        name
        for name, mention in OPTIONAL_PARAMETERS.items()
        if name in sent and re.search(mention, response.text, re.I)
    }


def raise_unless_passing(response: Response, request: Request) -> None:
    """Return only for a fault that may pass. A ``SetupError`` is one that every call would get."""
    status, endpoint, said = response.status, request.endpoint, describe(response)
    if _OVERLONG.search(response.text) or status == 413:
        raise StepFailed(f"the prompt is too long for {request.model} ({said})")
    if 400 <= status < 500 and _FILTERED.search(response.text):
        raise StepFailed(f"a content filter refused the prompt ({said})")
    if status == 402 or _NO_QUOTA.search(response.text):
        raise SetupError(f"The quota of {endpoint.key_name} is used up ({said}). Add credit.")
    if status in (401, 403):
        raise SetupError(f"{endpoint} refused {endpoint.key_name} ({said}). Check the key.")
    if status == 404:
        raise SetupError(
            f"{endpoint} does not serve the model {request.model!r} ({said}). "
            "Check the model's name and the base URL."
        )
    # The statuses that openai's own client retries.
    if not (status in (0, 408, 409, 429) or status >= 500):
        raise StepFailed(f"{request.model} refused the request ({said})")


def retry_after(headers: Mapping[str, str]) -> float | None:
    for name, scale in (("retry-after-ms", 1000), ("retry-after", 1)):
        value = headers.get(name, "")
        try:
            seconds = float(value) / scale
        except ValueError:
            try:
                seconds = parsedate_to_datetime(value).timestamp() - time.time()
            except ValueError:
                continue
        if math.isfinite(seconds):
            return max(seconds, 0.0)
    return None


def backoff(failures: int) -> float:
    return min(0.125 * 2.0 ** min(failures, 10), _LONGEST_BACKOFF) * random.uniform(0.75, 1)
