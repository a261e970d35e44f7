"""Answering a question from the memories that a search found, with a model or without one.

An answerer never sees the question's category or its gold answer.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import lru_cache, partial
from typing import Protocol, Self

from .._errors import SetupError, StepFailed
from .._llm.model import Form, Model
from .._llm.pool import ModelPool, Reply
from .._model import Memory, Question
from .._provenance import ANSWERING, Provenance
from . import choices
from .language import NUMBERS, WEEKDAYS, keywords
from .periods import periods_of
from .prompts import DECLINE, Prompt

_ASKS_WHEN = re.compile(r"^when\b|\b(?:what|which) (?:date|month|year)\b", re.I)
_DAYS_AWAY = {"yesterday": -1, "last night": -1, "tomorrow": 1}
_RANK_PENALTY = 0.15  # Favours early results, so that ranking well earns something.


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
        return Reply(extractive_answer(asked.text, memories), None)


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
        # The question's date goes above the template, so that a user's own prompt gets it too.
        today = f"The question is asked on {_spell(asked.time)}.\n\n" if asked.time else ""
        question = choices.wording(asked.text, asked.options)
        return today + self.prompt.fill(question=question, context=context(memories))

    async def answer(self, pool: ModelPool, asked: Asked, memories: Sequence[Memory]) -> Reply[str]:
        prompt = self.filled(asked, memories)
        # If a backend returns a whole transcript, every question's prompt is the same up to the
        # end of the memories, and the provider can cache that part.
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


def extractive_answer(question: str, memories: Sequence[Memory]) -> str:
    """With no model: the line that best fits the question, or its date if that is asked."""
    asked = keywords(question)
    best_fit, best = 0.0, None
    for rank, memory in enumerate(memories):
        for line, words in _lines(memory.text):
            fit = len(asked & words) / (1 + _RANK_PENALTY * rank)
            if fit > best_fit:
                best_fit, best = fit, (line, memory.time)
    if best is None:
        return DECLINE
    line, time = best
    for period in periods_of(time or line) if _ASKS_WHEN.search(question) else ():
        if period.has_year and period.days == 1:
            return _when(line.lower(), period.first)
    return line


@lru_cache(maxsize=4096)
def _lines(text: str) -> list[tuple[str, frozenset[str]]]:
    return [(line, keywords(line)) for line in text.splitlines()]


def _when(line: str, said: date) -> str:
    """The time that a line speaks of, given when it was said."""
    if match := re.search(r"\b(last|next) (week(?:end)?|month|year)\b", line):
        step = 1 if match[1] == "next" else -1
        if match[2] == "year":
            return str(said.year + step)
        if match[2] == "month":
            return f"{said.replace(day=15) + timedelta(days=30 * step):%B %Y}"
        return f"The {match[2]} {'after' if step > 0 else 'before'} {_day(said)}"
    days = next((days for phrase, days in _DAYS_AWAY.items() if phrase in line), 0)
    if (match := re.search(r"\b(\w+) days ago\b", line)) and match[1] in NUMBERS:
        days = -NUMBERS[match[1]]
    elif match := re.search(rf"\blast ({'|'.join(WEEKDAYS)})\b", line):
        days = -((said.weekday() - WEEKDAYS.index(match[1])) % 7 or 7)
    return _day(said + timedelta(days=days))


def _day(time: date) -> str:
    return f"{time.day} {time:%B %Y}"
