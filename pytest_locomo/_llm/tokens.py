"""How many tokens a request holds: as the server counts them, and as judged from its size."""

from dataclasses import replace

from .protocol import Call, Document, Request, Response, message_text

CHARACTERS_A_TOKEN = 4
# A server counts 0.8 to 1.2 of our estimate for English prose, so far less means a cut prompt.
# Short prompts fit any context, and their counts vary more, so a small loss is ignored.
_SHARE_OF_A_CUT_PROMPT = 0.6
_FEWEST_TOKENS_LOST = 500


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
    call = replace(call, input_tokens=read, output_tokens=written, cut=_cut(request.body, read))
    return replace(call, cache_read=cache[0], cache_written=cache[1])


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


def _cut(body: Document, read: int) -> tuple[int, ...]:
    """The tokens sent and read, if the server read far fewer. Ollama does so without a word."""

    def is_far_more(sent: int) -> bool:
        return read < sent * _SHARE_OF_A_CUT_PROMPT and sent - read > _FEWEST_TOKENS_LOST

    texts = _messages(body)
    # Some servers count nothing, and say 0.
    if not (read and is_far_more(sum(map(len, texts)) // CHARACTERS_A_TOKEN)):
        return ()
    # A run of spaces is a single token.
    sent = sum(len(" ".join(text.split())) for text in texts) // CHARACTERS_A_TOKEN
    return (sent, read) if is_far_more(sent) else ()


def _messages(body: Document) -> list[str]:
    return [message_text(message) for message in body.get("messages") or ()]
