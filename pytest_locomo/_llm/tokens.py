"""How many tokens a request holds: as the server counts them, and as judged from its size."""

from typing import Any

from .protocol import Call, Request, message_text

CHARACTERS_A_TOKEN = 4
# English prose counts for 0.8 to 1.2 of the estimate. A short prompt fits any context.
_SHARE_OF_A_CUT_PROMPT = 0.6
_FEWEST_TOKENS_LOST = 500


def line(
    request: Request, reply: dict[str, Any], without: tuple[str, ...], *, cached: bool
) -> Call:
    """A reply's line of the bill."""
    lost = _cut(request.body, reply)
    return Call(request.phase, request.model, cached, *counted(reply), without, cut=lost)


def counted(reply: dict[str, Any]) -> tuple[int | None, int | None]:
    """The tokens read and written."""
    usage = reply.get("usage")
    if not isinstance(usage, dict):
        return None, None
    read = usage.get("prompt_tokens", usage.get("input_tokens"))
    written = usage.get("completion_tokens", usage.get("output_tokens")) or 0
    return (read, written) if isinstance(read, int) and isinstance(written, int) else (None, None)


def in_prompt(body: dict[str, Any]) -> int:
    others = (str(body[name]) for name in ("input", "tools") if name in body)
    return sum(map(in_text, (*_messages(body), *others))) + 1


def in_text(text: str) -> int:
    """By its bytes, since other scripts than Latin take more tokens a character."""
    return len(text.encode(errors="replace")) // CHARACTERS_A_TOKEN


def most_written(body: dict[str, Any]) -> int:
    """Rate limits count a reply's allowance in advance."""
    allowance = body.get("max_completion_tokens") or body.get("max_tokens")
    return allowance if isinstance(allowance, int) else 0


def _cut(body: dict[str, Any], reply: dict[str, Any]) -> tuple[int, ...]:
    """The tokens sent and read, if the server read far fewer. Ollama does so without a word."""
    if not (read := counted(reply)[0]):  # Some servers count nothing, and say 0.
        return ()
    # Anthropic's layout counts the part of a prompt that it had cached apart from the rest.
    apart = (reply["usage"].get(f"cache_{kind}_input_tokens") for kind in ("read", "creation"))
    read += sum(count for count in apart if isinstance(count, int))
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
