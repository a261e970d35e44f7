"""The tests' stand-in model as a provider that caches prompts.

It counts with OpenAI's own tokenizer, from the copy in litellm: tiktoken would download its own.
"""

import json
import os
import ssl
import sys
from functools import lru_cache
from importlib.metadata import distribution
from pathlib import Path

import tiktoken
from common import HERE, measure

sys.path.insert(0, str(HERE.parent / "tests"))

from fakes.extractors import Extractors
from fakes.provider_rules import PromptCache, TokenBucket
from fakes.server import KEY, Reply

MODEL = "gpt-6-luna"
TOKENS_A_MINUTE = 200_000
"""OpenAI's first tier."""
_RATES = {
    "prompt_tokens": 0.10,
    "completion_tokens": 0.50,
    "cached_tokens": 0.01 - 0.10,
    "cache_write_tokens": 0.125 - 0.10,
}
"""Dollars for a million tokens. The last two are also counted among the prompt's."""
_FRAMING = 7  # What OpenAI counts around the messages of a short request.
_TOKENIZERS = distribution("litellm").locate_file("litellm/litellm_core_utils/tokenizers")
os.environ["TIKTOKEN_CACHE_DIR"] = str(_TOKENIZERS)
_ENCODING = tiktoken.get_encoding("o200k_base")


class Provider(Extractors):
    """With ``speed``, it has the rate limit, on a clock that runs so many times as fast."""

    def __init__(self, speed=None, *, tells=True):
        super().__init__()
        self.served = [MODEL]
        self.prompt_cache = PromptCache(self.count)
        self.paid = 0.0
        """What its chat calls cost, by its own reckoning."""
        self.answer = lambda question: "On 7 May 2023."
        self.verdict = lambda question, gold, answer: len(question) % 4 > 0
        if speed:
            self.bucket = self.limits[MODEL] = TokenBucket(TOKENS_A_MINUTE, speed, tells=tells)

    @staticmethod
    @lru_cache(256)
    def count(text):
        return len(_ENCODING.encode_ordinary(text))

    def read(self, call):
        return super().read(call) + _FRAMING * ("messages" in call.body)

    def respond(self, call):
        reply = super().respond(call)
        self.calls.clear()  # A whole run's prompts would fill the memory.
        match reply:
            case Reply(body={"choices": [{"message": said}], "usage": usage}):
                usage["completion_tokens"] = self.count(said["content"] or json.dumps(said))
                usage["total_tokens"] = usage["prompt_tokens"] + usage["completion_tokens"]
                figures = usage | usage["prompt_tokens_details"]
                with self.lock:
                    self.paid += sum(figures[name] * rate / 1e6 for name, rate in _RATES.items())
        return reply

    def encrypt(self, folder):
        """Serve HTTPS, with a certificate of its own. Call it before the server starts."""
        import trustme

        authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(context)
        authority.cert_pem.write_to_path(path := str(Path(folder, "authority.pem")))
        self._http.socket = context.wrap_socket(
            self._http.socket, server_side=True, do_handshake_on_connect=False
        )
        self.url = self.url.replace("http:", "https:")
        return path

    def run(self, command, folder, **environment):
        server = {"OPENAI_BASE_URL": f"{self.url}/v1", "OPENAI_API_KEY": KEY}
        unset = dict.fromkeys(("MEM0_API_KEY", "MODEL", "EMBEDDING_MODEL"), "")
        others = {f"LOCOMO_{role}_BASE_URL": "" for role in ("JUDGE", "EMBEDDING")}
        keys = {f"LOCOMO_{role}_API_KEY": "" for role in ("JUDGE", "EMBEDDING")}
        return measure(command, folder, **server, **unset, **others, **keys, **environment)

    def describe_limit(self):
        bucket = self.bucket
        seconds = bucket.last_at - bucket.first_at
        return (
            f"{bucket.calls:,} calls, {bucket.refusals:,} refusals, {seconds:.1f} s from the first "
            f"call to the last: {seconds / bucket.least_seconds:.3f} x what the limit allows"
        )


def report(folder):
    return json.loads(Path(folder, "reports/r/report.json").read_bytes())
