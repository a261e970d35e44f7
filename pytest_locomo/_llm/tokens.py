"""How many tokens a request holds: as the server counts them, and as judged from its size."""

from dataclasses import replace

from .protocol import Call, Document, Request, Response, message_text

CHARACTERS_A_TOKEN = 4
_FEWEST_TOKENS_LOST = 100  # Short prompts fit any context, and their counts vary more.


def line(request: Request, response: Response, *, cached: bool = False) -> Call:
    """A reply's line of the bill."""
    reply = response.document
    tier = reply.get("service_tier") or request.body.get("service_tier")
    tier = tier if isinstance(tier, str) else None
    call = Call(request.phase, request.model, cached, without=response.without, tier=tier)
    usage = _numbers(reply.get("usage"))
    read = usage.get("prompt_tokens", usage.get("input_tokens"))
    if read is None:
        return call
    if details := _numbers(reply["usage"].get("prompt_tokens_details")):
        cache = details.get("cached_tokens", 0), details.get("cache_write_tokens", 0)
    else:  # Anthropic's layout counts these apart from the rest of the prompt.
        cache = usage.get("cache_read_input_tokens", 0), usage.get("cache_creation_input_tokens", 0)
        read += sum(cache)
    written = usage.get("completion_tokens", usage.get("output_tokens", 0))
    # Gemini and Grok count their reasoning only in the total.
    written = max(written, usage.get("total_tokens", 0) - read)
    return replace(
        call, input_tokens=read, output_tokens=written, cache_read=cache[0], cache_written=cache[1]
    )


def by_size(request: Request) -> Call:
    """The bill's line for a call for which the server has given no count."""
    uncounted, size = line(request, Response(0, "")), in_prompt(request.body)
    return replace(uncounted, input_tokens=size, output_tokens=0, estimated=True)


def _numbers(fields: object) -> dict[str, int]:
    pairs = fields.items() if isinstance(fields, dict) else ()
    return {name: count for name, count in pairs if isinstance(count, int) and count >= 0}


def in_prompt(body: Document) -> int:
    others = (str(body[name]) for name in ("input", "tools") if name in body)
    return sum(map(in_text, (*_messages(body), *others))) + 1


def in_text(text: str) -> int:
    """Judged from its bytes, since scripts other than Latin take more tokens a character."""
    return len(text.encode(errors="replace")) // CHARACTERS_A_TOKEN


def counted_ahead(body: Document) -> int:
    """What a rate limit counts as a call arrives: its prompt, and the longest reply allowed."""
    allowance = body.get("max_completion_tokens") or body.get("max_tokens")
    return in_prompt(body) + (allowance if isinstance(allowance, int) else 0)


def in_messages(body: Document) -> int:
    """A low guess at the tokens. Each run of spaces counts as one, as it does for a tokenizer."""
    return sum(len(" ".join(text.split())) for text in _messages(body)) // CHARACTERS_A_TOKEN


def seems_cut(request: Request, response: Response, share: float) -> bool:
    """Whether the server counted less than this share of the tokens that we expected.

    For English prose, servers count 0.8 to 1.2 of them. Some count nothing, and say 0.
    """
    read = line(request, response).input_tokens

    def is_far_more(sent: int) -> bool:
        return bool(read and read < min(sent * share, sent - _FEWEST_TOKENS_LOST))

    # The first count is quick and never the smaller, so it settles most calls.
    return is_far_more(in_prompt(request.body)) and is_far_more(in_messages(request.body))


def _messages(body: Document) -> list[str]:
    return [message_text(message) for message in body.get("messages") or ()]
