"""From memories to an answer. An answerer never sees the category or the gold answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any

from .._errors import StepFailed
from .._llm.pool import ModelPool, Reply
from .._llm.protocol import Endpoint, Request, chat, final_text, first_choice
from .._model import Memory
from . import extractive
from .prompts import Prompt


def context(memories: Sequence[Memory]) -> str:
    return "\n".join(map(dated, memories)) or "(none)"


def dated(memory: Memory) -> str:
    time = memory.time
    spelt = _spell(time.replace(tzinfo=None)) if isinstance(time, datetime) else time
    return f"[{spelt}] {memory.text}" if spelt else memory.text


@lru_cache(maxsize=4096)
def _spell(time: datetime) -> str:
    return f"{time:%A} {time.day} {time:%B %Y, %H:%M}"


@dataclass(frozen=True)
class ExtractiveAnswerer:
    @property
    def ruler(self) -> dict[str, Any]:
        return {"answerer": "extractive", "model": None, "answer_prompt": None}

    async def answer(self, _: ModelPool, question: str, memories: Sequence[Memory]) -> Reply[str]:
        return Reply(extractive.answer(question, memories), None)


@dataclass(frozen=True)
class ModelAnswerer:
    endpoint: Endpoint
    model: str
    prompt: Prompt

    @property
    def ruler(self) -> dict[str, Any]:
        return {"answerer": "model", "model": self.model, "answer_prompt": self.prompt.hash}

    async def answer(
        self, pool: ModelPool, question: str, memories: Sequence[Memory]
    ) -> Reply[str]:
        prompt = self.prompt.fill(question=question, context=context(memories))
        return await pool.ask(Request(self.endpoint, "answer", chat(self.model, prompt)), _read)


Answerer = ExtractiveAnswerer | ModelAnswerer


def _read(reply: dict[str, Any]) -> str:
    if first_choice(reply).get("finish_reason") == "content_filter":
        raise StepFailed("a content filter withheld the answer")
    return final_text(reply)
