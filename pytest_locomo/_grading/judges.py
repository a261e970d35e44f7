"""From an answer to a verdict."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from .._benchmarks import prompts
from .._benchmarks.base import Benchmark
from .._errors import SetupError, unknown
from .._llm.model import Model, Schema
from .._llm.pool import ModelPool, Reply
from .._model import ADVERSARIAL, Memory, Question
from .._prompt import Prompt
from .._provenance import Provenance
from .._text import digest, well_formed
from . import lexical
from .answerers import dated
from .extractive import DECLINE
from .verdicts import read_relevant, read_verdict

_RUBRICS = {"lenient": prompts.LENIENT, "strict": prompts.STRICT}


_VERDICT = Schema(
    "verdict",
    {"reason": {"type": "string"}, "label": {"type": "string", "enum": ["CORRECT", "WRONG"]}},
)
_RELEVANCE = Schema("relevance", {"relevant": {"type": "array", "items": {"type": "integer"}}})


@dataclass(frozen=True, slots=True)
class Vote:
    correct: bool
    reason: str
    seconds: float | None
    marks: float | None = None
    """From 0 to 1, where the benchmark gives part marks."""

    @property
    def score(self) -> float:
        return float(self.correct) if self.marks is None else self.marks


@dataclass(frozen=True)
class LexicalJudge:
    repeats = 1

    @property
    def provenance(self) -> Provenance:
        rules = f"rules-{lexical.VERSION}"
        return Provenance(judge="lexical", judge_model=None, judge_prompt=rules, judge_repeats=1)

    async def vote(self, _: ModelPool, question: Question, answer: str, number: int) -> Vote:
        started = time.perf_counter()
        return Vote(*lexical.judge(question, answer), time.perf_counter() - started)


@dataclass(frozen=True)
class ModelJudge:
    name: str
    model: Model
    prompt: Prompt
    adversarial_prompt: Prompt
    repeats: int

    @property
    def provenance(self) -> Provenance:
        return Provenance(
            judge=self.name,
            judge_model=self.model.name,
            judge_params=dict(self.model.params) or None,
            judge_server=str(self.model.endpoint),
            judge_prompt=digest([self.prompt.hash, self.adversarial_prompt.hash])[:16],
            judge_repeats=self.repeats,
        )

    async def vote(self, pool: ModelPool, question: Question, answer: str, number: int) -> Vote:
        prompt = self.adversarial_prompt if question.category == ADVERSARIAL else self.prompt
        text = prompt.fill(
            question=question.text, gold_answer=question.gold or DECLINE, generated_answer=answer
        )
        reply = await self.model.ask(
            pool, "judge", text, read_verdict, schema=_VERDICT, sample=number
        )
        return Vote(reply.value[0], well_formed(reply.value[1]), reply.seconds)


Judge = LexicalJudge | ModelJudge


def make_judge(
    name: str, benchmark: Benchmark, model: Model, prompt: Prompt | None, repeats: int
) -> Judge:
    if repeats < 1 or repeats % 2 == 0:
        raise SetupError(f"{repeats} verdicts can have no majority. Ask for 1, 3, 5 and so on.")
    if name == "lexical":
        if prompt or repeats > 1:
            raise SetupError("The lexical judge takes no prompt or repeats. Leave them out.")
        return LexicalJudge()
    if name not in _RUBRICS:
        raise unknown("judge", name, [*_RUBRICS, "lexical"])
    return ModelJudge(
        name="custom" if prompt else name,
        model=model,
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
    model: Model

    async def pick(
        self, pool: ModelPool, question: Question, memories: Sequence[Memory]
    ) -> Reply[tuple[int, ...]]:
        text = prompts.RELEVANCE.fill(
            question=question.text,
            gold_answer=question.gold or DECLINE,
            context="\n".join(f"{n}. {dated(memory)}" for n, memory in enumerate(memories, 1)),
        )
        read = partial(read_relevant, count=len(memories))
        return await self.model.ask(pool, "relevance", text, read, schema=_RELEVANCE)
