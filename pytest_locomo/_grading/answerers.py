"""From memories to an answer. An answerer never sees the category or the gold answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache, partial
from typing import Protocol, Self

from .._errors import SetupError, StepFailed
from .._llm.model import Form, Model
from .._llm.pool import ModelPool, Reply
from .._model import Memory, Question
from .._prompt import Prompt
from .._provenance import ANSWERING, Provenance
from . import choices, extractive


@dataclass(frozen=True, slots=True)
class Asked:
    """As much of a question as an answerer may know."""

    text: str
    time: datetime | None = None
    options: tuple[str, ...] = ()

    @classmethod
    def of(cls, question: Question) -> Self:
        return cls(question.text, question.time, question.options)


class Answerer(Protocol):
    model: Model | None
    """The model that it calls, if any."""

    @property
    def prompts(self) -> dict[str, str]:
        """Its templates, by the name under which a report shows each."""
        return {}

    @property
    def provenance(self) -> Provenance: ...

    def filled(self, asked: Asked, memories: Sequence[Memory]) -> str:
        """What it would send to its model, for an estimate."""
        return ""

    async def answer(
        self, pool: ModelPool, asked: Asked, memories: Sequence[Memory]
    ) -> Reply[str]: ...


@dataclass(frozen=True)
class AnswererChoice:
    """What the user's flags say about the answerer."""

    model: Callable[[], Model]
    """Calling it may ask the server which models it has, so call it only if one is needed."""
    offline: bool = False
    prompt: Prompt | None = None


def context(memories: Sequence[Memory]) -> str:
    return "\n".join(map(dated, memories)) or "(none)"


def dated(memory: Memory) -> str:
    time = memory.time
    spelt = _spell(time.replace(tzinfo=None)) if isinstance(time, datetime) else time
    return f"[{spelt}] {memory.text}" if spelt else memory.text


@lru_cache(maxsize=4096)
def _spell(time: datetime) -> str:
    return f"{time:%A} {time.day} {time:%B %Y, %H:%M}"


class ExtractiveAnswerer(Answerer):
    model = None
    provenance = Provenance(answerer="extractive", model=None, answer_prompt=None)

    async def answer(self, pool: ModelPool, asked: Asked, memories: Sequence[Memory]) -> Reply[str]:
        if asked.options:
            return Reply(choices.by_shared_words(asked.options, memories), None)
        return Reply(extractive.answer(asked.text, memories), None)


@dataclass
class ModelAnswerer(Answerer):
    model: Model
    prompt: Prompt

    @property
    def prompts(self) -> dict[str, str]:
        return {"answer": self.prompt.template}

    @property
    def provenance(self) -> Provenance:
        return Provenance(
            answerer="model",
            model=self.model.name,
            model_params=dict(self.model.params) or None,
            model_server=str(self.model.endpoint),
            answer_prompt=self.prompt.hash,
        )

    def filled(self, asked: Asked, memories: Sequence[Memory]) -> str:
        """The question's date stands above the template, so that a user's own prompt has it too."""
        today = f"The question is asked on {_spell(asked.time)}.\n\n" if asked.time else ""
        question = choices.wording(asked.text, asked.options)
        return today + self.prompt.fill(question=question, context=context(memories))

    async def answer(self, pool: ModelPool, asked: Asked, memories: Sequence[Memory]) -> Reply[str]:
        prompt = self.filled(asked, memories)
        # Where a backend returns a whole transcript, all its questions share the prompt so far.
        before, last, _ = prompt.rpartition(context(memories[-1:]))
        shared = len(before + last)
        if not asked.options:
            return await self.model.ask(pool, "answer", prompt, shared=shared)
        form = Form("choice", partial(choices.read_choice, options=asked.options), choices.REMINDER)
        reply = await self.model.ask_for(form, pool, "answer", prompt, shared=shared)
        return Reply(choices.label(reply.value[0]), reply.seconds)


class AgentAnswerer(Answerer):
    """The backend answers by itself, in the same call that gives its memories."""

    model = None
    provenance = Provenance.model_validate(dict.fromkeys(ANSWERING) | {"answerer": "agent"})

    async def answer(self, pool: ModelPool, asked: Asked, memories: Sequence[Memory]) -> Reply[str]:
        raise StepFailed("the agent's answer was not stored")


@dataclass(frozen=True)
class Answering:
    """Declares that a model answers with this prompt, and that an offline run quotes a memory."""

    prompt: Prompt | None
    """None for a benchmark that marks the search, so that no run needs a model to answer."""

    def __call__(self, choice: AnswererChoice) -> Answerer:
        if choice.prompt and not self.prompt:
            raise SetupError("No model answers in this benchmark. Drop --locomo-answer-prompt.")
        if choice.offline or not self.prompt:
            return ExtractiveAnswerer()
        return ModelAnswerer(choice.model(), choice.prompt or self.prompt)
