"""What OpenAI's API refuses, and how it counts and limits tokens."""

import json
import math
import time

from .server import Reply

CONTEXT = 128_000
EMBEDDED_TOKENS = 8192
EMBEDDED_INPUTS = 2048
CHAT_FIELDS = {
    *("model", "messages", "temperature", "top_p", "seed", "stop", "n", "user", "metadata"),
    *("frequency_penalty", "presence_penalty", "logit_bias", "logprobs", "top_logprobs"),
    *("max_tokens", "max_completion_tokens", "reasoning_effort", "verbosity", "service_tier"),
    *("response_format", "tools", "tool_choice", "parallel_tool_calls", "stream", "store"),
    *("prompt_cache_key", "prompt_cache_options", "safety_identifier"),
}


def error(status, message, code=None, **headers):
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return Reply(status, {"error": {"message": message, "code": code}}, named)


def texts(body):
    """All that a request gives the model to read."""
    if "input" in body:
        return [body["input"]] if isinstance(body["input"], str) else body["input"]
    said = [str(message.get("content")) for message in body.get("messages", ())]
    return said + [json.dumps(body[name]) for name in ("tools", "response_format") if name in body]


def check_chat(body, tokens, own_fields=()):
    if strangers := body.keys() - CHAT_FIELDS - set(own_fields):
        raise error(400, f"Unrecognized request argument supplied: {min(strangers)}")
    if tokens > CONTEXT:
        said = f"This model's maximum context length is {CONTEXT} tokens."
        raise error(400, said, "context_length_exceeded")
    match body.get("response_format"):
        case {"type": "json_object"} if "json" not in str(body["messages"]).lower():
            raise error(400, "'messages' must contain the word 'json' to use 'json_object'.")
        case {"json_schema": {"strict": True, "schema": schema}} if not _is_closed(schema):
            raise error(400, "Invalid schema: every property must be required, and no other.")
    if body["model"].startswith("gpt-6"):
        _check_reasoning(body)
    elif "prompt_cache_options" in body:
        raise error(400, "prompt_cache_options is not supported on this model.")


def _is_closed(schema):
    all_required = set(schema.get("required", ())) == set(schema.get("properties", ()))
    return all_required and schema.get("additionalProperties") is False


def _check_reasoning(body):
    """As third parties report of gpt-6-luna."""
    if "max_tokens" in body:
        raise error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.")
    if body.get("reasoning_effort") == "none":
        return
    if body.get("tools"):
        raise error(400, "Function tools with reasoning_effort are not supported.")
    for name in ("temperature", "top_p"):
        if body.get(name, 1) != 1:
            raise error(400, f"Unsupported value: '{name}' takes only its default with this model.")


def check_embedding(sizes):
    if not 0 < len(sizes) <= EMBEDDED_INPUTS:
        raise error(400, f"'input' must have from 1 to {EMBEDDED_INPUTS} items.")
    if not all(0 < size <= EMBEDDED_TOKENS for size in sizes):
        raise error(400, f"Each input must have from 1 to {EMBEDDED_TOKENS} tokens.")


def join_parts(body):
    """Make each message's content one text. Return the parts that they had, in order."""
    parts = []
    for message in body.get("messages", ()):
        if isinstance(content := message.get("content"), list):
            parts += content
            message["content"] = "".join(part.get("text", "") for part in content)
        else:
            parts.append({"text": str(content)})
    return parts


class PromptCache:
    """From gpt-5.6 on, a prefix is kept only up to a marked part, or to the prompt's end unless
    the mode is explicit, and the writing is counted. Earlier models keep any prefix, in steps.
    """

    def __init__(self, count):
        self._count, self._kept = count, set()

    def details(self, body, parts):
        by_marks = body["model"].startswith("gpt-6")
        implicit = body.get("prompt_cache_options", {}).get("mode") != "explicit"
        tools = json.dumps(body["tools"]) if "tools" in body else ""
        key, size = hash((body["model"], tools)), self._count(tools)
        read = kept = 0
        for part in parts:
            key, size = hash((key, part["text"])), size + self._count(part["text"])
            marked = "prompt_cache_breakpoint" in part or (implicit and part is parts[-1])
            if size >= 1024 and (marked or not by_marks):
                read, kept = size if key in self._kept else read, size
                self._kept.add(key)
        if by_marks:
            return {"cached_tokens": read, "cache_write_tokens": kept - read}
        return {"cached_tokens": read - read % 128}


class TokenBucket:
    """So many tokens a minute, refilled steadily. With ``speed``, a minute is that much shorter."""

    def __init__(self, size, speed=1.0, *, tells=True):
        self.size, self.tells = size, tells
        self.rate = size / 60 * speed
        self.calls = self.refusals = self.used = 0
        self.first_at = self.last_at = None
        self._level, self._at = size, time.monotonic()

    def take(self, tokens):
        """The headers for a call that is admitted. Another gets a 429."""
        now = time.monotonic()
        self._level, self._at = min(self._level + (now - self._at) * self.rate, self.size), now
        if tokens > self._level:
            self.refusals += 1
            pause = math.ceil((tokens - self._level) / self.rate * 1000)
            said = self._headers() | ({"retry-after-ms": pause} if self.tells else {})
            raise error(429, "Rate limit reached on tokens per min.", "rate_limit_exceeded", **said)
        self._level -= tokens
        self.calls, self.used = self.calls + 1, self.used + tokens
        self.first_at, self.last_at = self.first_at or now, now
        return self._headers()

    @property
    def least_seconds(self):
        """For the calls admitted so far. The bucket was full at the start."""
        return max(self.used - self.size, 0) / self.rate

    def _headers(self):
        reset = f"{(self.size - self._level) / self.rate:.3f}s"
        figures = {"limit": self.size, "remaining": int(self._level), "reset": reset}
        return {f"x-ratelimit-{k}-tokens": v for k, v in figures.items()} if self.tells else {}
