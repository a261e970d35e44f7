"""From an answer to a verdict."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .._errors import SetupError, unknown
from .._llm.pool import ModelPool, Reply
from .._llm.protocol import Endpoint, Request, chat, final_text
from .._model import ADVERSARIAL, Memory, Question
from .._text import digest, well_formed
from . import lexical, prompts
from .answerers import dated
from .extractive import DECLINE
from .prompts import Prompt
from .verdicts import read_relevant, read_verdict

DEFAULT_MODEL = "gpt-4o-mini"
_RUBRICS = {"lenient": prompts.LENIENT, "strict": prompts.STRICT}


def _json_format(name: str, properties: dict[str, Any]) -> dict[str, Any]:
    schema = {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
    return {"type": "json_schema", "json_schema": {"name": name, "strict": True, "schema": schema}}


_VERDICT_FORMAT = _json_format(
    "verdict",
    {"reason": {"type": "string"}, "label": {"type": "string", "enum": ["CORRECT", "WRONG"]}},
)
_RELEVANCE_FORMAT = _json_format(
    "relevance", {"relevant": {"type": "array", "items": {"type": "integer"}}}
)


@dataclass(frozen=True, slots=True)
class Vote:
    correct: bool
    reason: str
    seconds: float | None


@dataclass(frozen=True)
class LexicalJudge:
    repeats = 1

    @property
    def ruler(self) -> dict[str, Any]:
        rules = f"rules-{lexical.VERSION}"
        return {"judge": "lexical", "judge_model": None, "judge_prompt": rules, "judge_repeats": 1}

    async def vote(self, _: ModelPool, question: Question, answer: str, number: int) -> Vote:
        started = time.perf_counter()
        return Vote(*lexical.judge(question, answer), time.perf_counter() - started)


@dataclass(frozen=True)
class ModelJudge:
    name: str
    endpoint: Endpoint
    model: str
    prompt: Prompt
    adversarial_prompt: Prompt
    repeats: int

    @property
    def ruler(self) -> dict[str, Any]:
        return {
            "judge": self.name,
            "judge_model": self.model,
            "judge_prompt": digest([self.prompt.hash, self.adversarial_prompt.hash])[:16],
            "judge_repeats": self.repeats,
        }

    async def vote(self, pool: ModelPool, question: Question, answer: str, number: int) -> Vote:
        prompt = self.adversarial_prompt if question.category == ADVERSARIAL else self.prompt
        text = prompt.fill(
            question=question.text, gold_answer=question.gold or DECLINE, generated_answer=answer
        )
        body = chat(self.model, text, response_format=_VERDICT_FORMAT)
        request = Request(self.endpoint, "judge", body, sample=number)
        reply = await pool.ask(request, lambda reply: read_verdict(final_text(reply)))
        return Vote(reply.value[0], well_formed(reply.value[1]), reply.seconds)


Judge = LexicalJudge | ModelJudge


def make_judge(name: str, model: str | None, prompt: Prompt | None, repeats: int) -> Judge:
    if repeats < 1 or repeats % 2 == 0:
        raise SetupError(f"{repeats} verdicts can have no majority. Ask for 1, 3, 5 and so on.")
    if name == "lexical":
        if model or prompt or repeats > 1:
            raise SetupError("The lexical judge takes no model, prompt or repeats. Leave them out.")
        return LexicalJudge()
    if name not in _RUBRICS:
        raise unknown("judge", name, [*_RUBRICS, "lexical"])
    return ModelJudge(
        name="custom" if prompt else name,
        endpoint=Endpoint.of("JUDGE"),
        model=model or DEFAULT_MODEL,
        prompt=prompt or _RUBRICS[name],
        adversarial_prompt=prompt or prompts.ADVERSARIAL,
        repeats=repeats,
    )


def majority(votes: Sequence[Vote]) -> Vote:
    """The first vote on the winning side, so that its reason fits the verdict."""
    winner = 2 * sum(vote.correct for vote in votes) > len(votes)
    return next(vote for vote in votes if vote.correct == winner)


@dataclass(frozen=True)
class RelevanceJudge:
    endpoint: Endpoint
    model: str

    async def pick(
        self, pool: ModelPool, question: Question, memories: Sequence[Memory]
    ) -> Reply[tuple[int, ...]]:
        text = prompts.RELEVANCE.fill(
            question=question.text,
            gold_answer=question.gold or DECLINE,
            context="\n".join(f"{n}. {dated(memory)}" for n, memory in enumerate(memories, 1)),
        )
        body = chat(self.model, text, response_format=_RELEVANCE_FORMAT)
        request = Request(self.endpoint, "relevance", body)
        return await pool.ask(request, lambda r: read_relevant(final_text(r), len(memories)))
