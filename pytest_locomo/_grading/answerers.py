"""From memories to an answer. An answerer never sees the category or the gold answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

from .._llm.model import Model
from .._llm.pool import ModelPool, Reply
from .._model import Memory
from .._prompt import Prompt
from .._provenance import Provenance
from . import extractive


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
    def provenance(self) -> Provenance:
        return Provenance(answerer="extractive", model=None, answer_prompt=None)

    async def answer(
        self, _: ModelPool, query: str, time: datetime | None, memories: Sequence[Memory]
    ) -> Reply[str]:
        return Reply(extractive.answer(query, memories), None)


@dataclass(frozen=True)
class ModelAnswerer:
    model: Model
    prompt: Prompt

    @property
    def provenance(self) -> Provenance:
        return Provenance(
            answerer="model",
            model=self.model.name,
            model_params=dict(self.model.params) or None,
            model_server=str(self.model.endpoint),
            answer_prompt=self.prompt.hash,
        )

    def filled(self, query: str, time: datetime | None, memories: Sequence[Memory]) -> str:
        """The question's date stands above the template, so that a user's own prompt has it too."""
        today = f"The question is asked on {_spell(time)}.\n\n" if time else ""
        return today + self.prompt.fill(question=query, context=context(memories))

    async def answer(
        self, pool: ModelPool, query: str, time: datetime | None, memories: Sequence[Memory]
    ) -> Reply[str]:
        return await self.model.ask(pool, "answer", self.filled(query, time, memories), str)


Answerer = ExtractiveAnswerer | ModelAnswerer
