"""How many tokens a request holds: as the server counts them, and as judged from its size."""

from dataclasses import replace
from typing import Any, NamedTuple

from .protocol import Call, Request, message_text

CHARACTERS_A_TOKEN = 4
# A server counts 0.8 to 1.2 of our estimate for English prose, so far less means a cut prompt.
# Short prompts fit any context, and their counts vary more, so a small loss is ignored.
_SHARE_OF_A_CUT_PROMPT = 0.6
_FEWEST_TOKENS_LOST = 500


class Counts(NamedTuple):
    read: int | None = None
    written: int | None = None
    cache_read: int = 0
    cache_written: int = 0


def line(
    request: Request, reply: dict[str, Any], without: tuple[str, ...] = (), *, cached: bool = False
) -> Call:
    """A reply's line of the bill."""
    counts = counted(reply)
    tier = reply.get("service_tier") or request.body.get("service_tier")
    return Call(
        *(request.phase, request.model, cached, counts.read, counts.written, without),
        cut=_cut(request.body, counts.read),
        cache_read=counts.cache_read,
        cache_written=counts.cache_written,
        tier=tier if isinstance(tier, str) else None,
    )


def by_size(request: Request) -> Call:
    """The bill's line for a call for which the server has given no count."""
    size = in_prompt(request.body)
    return replace(line(request, {}), input_tokens=size, output_tokens=0, estimated=True)


def counted(reply: dict[str, Any]) -> Counts:
    usage = _numbers(reply.get("usage"))
    read = usage.get("prompt_tokens", usage.get("input_tokens"))
    if read is None:
        return Counts()
    if details := _numbers(reply["usage"].get("prompt_tokens_details")):
        cache = details.get("cached_tokens", 0), details.get("cache_write_tokens", 0)
    else:  # Anthropic's layout counts these apart from the rest of the prompt.
        cache = usage.get("cache_read_input_tokens", 0), usage.get("cache_creation_input_tokens", 0)
        read += sum(cache)
    written = usage.get("completion_tokens", usage.get("output_tokens", 0))
    # Gemini and Grok count their reasoning only in the total.
    return Counts(read, max(written, usage.get("total_tokens", 0) - read), *cache)


def _numbers(fields: object) -> dict[str, int]:
    pairs = fields.items() if isinstance(fields, dict) else ()
    return {name: count for name, count in pairs if isinstance(count, int) and count >= 0}


def in_prompt(body: dict[str, Any]) -> int:
    others = (str(body[name]) for name in ("input", "tools") if name in body)
    return sum(map(in_text, (*_messages(body), *others))) + 1


def in_text(text: str) -> int:
    """Judged from its bytes, since scripts other than Latin take more tokens a character."""
    return len(text.encode(errors="replace")) // CHARACTERS_A_TOKEN


def counted_ahead(body: dict[str, Any]) -> int:
    """What a rate limit counts as a call arrives: its prompt, and the longest reply allowed."""
    allowance = body.get("max_completion_tokens") or body.get("max_tokens")
    return in_prompt(body) + (allowance if isinstance(allowance, int) else 0)


def _cut(body: dict[str, Any], read: int | None) -> tuple[int, ...]:
    """The tokens sent and read, if the server read far fewer. Ollama does so without a word."""
    if not read:  # Some servers count nothing, and say 0.
        return ()
    texts = _messages(body)
    if not _far_fewer(read, sum(map(len, texts)) // CHARACTERS_A_TOKEN):
        return ()
    # A run of spaces is a single token.
    sent = sum(len(" ".join(text.split())) for text in texts) // CHARACTERS_A_TOKEN
    return (sent, read) if _far_fewer(read, sent) else ()


def _far_fewer(read: int, sent: int) -> bool:
    return read < sent * _SHARE_OF_A_CUT_PROMPT and sent - read > _FEWEST_TOKENS_LOST


def _messages(body: dict[str, Any]) -> list[str]:
    return [message_text(message) for message in body.get("messages") or ()]
