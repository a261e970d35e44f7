"""What a failed call means: wait, try again, fail one question, or stop the run.

Providers share no error codes, so most kinds are told by the words of the message.
"""

import json
import random
import re
from dataclasses import replace
from typing import Any

from .._errors import SetupError, StepFailed
from .._text import brief
from . import rates
from .protocol import CHAT, Document, Request, Response

OVERLONG = re.compile(
    r"context.(?:length|size|window)|(?:prompt|input|request) (?:is )?too (?:long|large)", re.I
)
_FILTERED = re.compile(r"content.?(?:filter|policy|management)|moderation|flagged", re.I)
_NO_QUOTA = re.compile(
    r"insufficient.(?:quota|balance)|billing.hard.limit|credit.balance|spend.limit|key limit"
    r"|API usage limits|usage_limit_exceeded|RequestsPerDay|models-per-day",
    re.I,
)
_NO_MODEL = re.compile(
    r"model.not.found|(?:unknown|invalid|no such|not a valid) model|access to (?:the )?model"
    r"|\bmodel\b[^.]{0,80}(?:not exist|not found|deprecated|decommissioned|retired|shut down)",
    re.I,
)
_BAD_GENERATION = re.compile(r"json_validate_failed|tool_use_failed")
_LIMIT_AND_REQUEST = re.compile(r"Limit:? (\d+),(?: Used:? \d+,)? Requested:? (\d+)")
# For an error inside a 200 that names its kind and gives no number.
_STATUS_OF_KIND = {
    "rate.?limit|resource.exhausted": 429,
    "authentication|invalid.api.key": 401,
    "not.found": 404,
    "invalid.request|invalid.argument|unsupported|content.filter": 400,
}
# These repeat the prompt or the reply, whose words say nothing about the fault.
_ECHOES = ("failed_generation", "flagged_input", "input")
_LONGEST_BACKOFF = 4.0


class Rejected(StepFailed):
    """The server will never take this request, though it might take a smaller one."""


class ModelNotServed(SetupError):
    """Its name is mistyped, or it was retired."""

    model = ""


def unwrapped(response: Response) -> Response:
    """Give an error inside a 200 its true status. OpenRouter reports a late fault in that way."""
    if not (response.ok and '"error"' in response.text and (error := error_in(response))):
        return response
    marks = [str(error.get(name)) for name in ("code", "status", "status_code", "type")]
    numbers = (int(mark) for mark in marks if re.fullmatch(r"[45]\d\d", mark))
    kinds = (n for kind, n in _STATUS_OF_KIND.items() if re.search(kind, " ".join(marks), re.I))
    return replace(response, status=next(numbers, None) or next(kinds, 502))


def describe(response: Response) -> str:
    if response.timed_out:
        return response.text
    status = f"HTTP {response.status}" if response.status else "no connection"
    return f"{status}: {brief(str(error_in(response).get('message') or response.text), 300)}"


def complaint(response: Response) -> str:
    """The server's whole error as text to search, without the parts that quote the prompt."""
    error = error_in(response) or response.document
    return json.dumps(_without_echoes(error)) if error else response.text


def is_rate_limit(response: Response) -> bool:
    """A 402 that names a pause is one too: OpenRouter holds credit for the calls in flight."""
    if response.status == 402:
        return rates.retry_after(response) is not None
    return response.status == 429 and not _NO_QUOTA.search(complaint(response))


def exceeds_whole_limit(response: Response, tokens: int) -> bool:
    """No wait helps a request that is larger than a whole minute's allowance."""
    if response.status not in (413, 429):
        return False
    if figures := _LIMIT_AND_REQUEST.search(response.text):
        return int(figures[2]) > int(figures[1])
    if allowance := rates.allowance(response.headers, "tokens"):
        return tokens > allowance.limit and allowance.remaining >= 0.99 * allowance.limit
    return response.status == 429 and "request too large" in response.text.lower()


def is_bad_generation(response: Response) -> bool:
    """Groq answers with a 400 when its model wrote bad JSON."""
    return response.status == 400 and bool(_BAD_GENERATION.search(response.text))


def raise_unless_passing(response: Response, request: Request) -> None:
    """Raise, unless a retry may help. ``SetupError`` is for a fault that every call would meet."""
    status, endpoint = response.status, request.endpoint
    text, said = complaint(response), describe(response)
    if OVERLONG.search(text) or status == 413:
        raise Rejected(f"the prompt is too long for {request.model} ({said})")
    if 400 <= status < 500 and _FILTERED.search(text):
        raise StepFailed(f"a content filter refused the prompt ({said})")
    if status == 402 or _NO_QUOTA.search(text):
        raise SetupError(f"The quota of {endpoint.key_name} is used up ({said}). Add credit.")
    if status in (404, 410) or (status in (400, 403, 422) and _NO_MODEL.search(text)):
        error = ModelNotServed(
            f"{endpoint} does not serve the model {request.model!r} ({said}). "
            "Check the model's name and the base URL."
        )
        error.model = request.model
        raise error
    if status in (401, 403) or (status == 400 and re.search("valid API key|key not valid", text)):
        raise SetupError(f"{endpoint} refused {endpoint.key_name} ({said}). Check the key.")
    # The statuses that openai's own client retries.
    if not (status in (0, 408, 409, 429) or status >= 500):
        refusal = f"{request.model} refused the request ({said})"
        if status in (400, 422) and request.path == CHAT:
            refusal += f". {request.params_flag} KEY=VALUE sets the fields that a model needs"
        raise Rejected(refusal)


def backoff(failures: int) -> float:
    return min(0.125 * 2.0 ** min(failures, 10), _LONGEST_BACKOFF) * random.uniform(0.75, 1)


def error_in(response: Response) -> Document:
    """The fields of its error. A server may give just the message."""
    error = response.document.get("error")
    match response.document:
        case {"choices": [{"error": late}, *_]}:
            error = error or late
    if isinstance(error, dict):
        return error
    return {"message": error} if error else {}


def _without_echoes(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_echoes(inner) for key, inner in value.items() if key not in _ECHOES}
    return list(map(_without_echoes, value)) if isinstance(value, list) else value
