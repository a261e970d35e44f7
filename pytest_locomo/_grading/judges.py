"""From an answer to a verdict."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean, median_low

from .._benchmarks.base import Benchmark
from .._errors import SetupError, unknown
from .._llm.model import Model, Schema
from .._llm.pool import ModelPool, Reply
from .._model import PASS_MARK, Memory, Question, marking, unanswerable
from .._prompt import Prompt
from .._provenance import Provenance
from .._text import digest, well_formed
from . import lexical, prompts, rules
from .answerers import dated
from .extractive import DECLINE
from .verdicts import read_relevant, read_score, read_verdict

_RUBRICS = {"lenient": prompts.LENIENT, "strict": prompts.STRICT}


_VERDICT = Schema(
    "verdict",
    {"reason": {"type": "string"}, "label": {"type": "string", "enum": ["CORRECT", "WRONG"]}},
)
_SCORE = Schema(
    "score", {"reason": {"type": "string"}, "score": {"type": "number", "enum": [0, 0.5, 1]}}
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
        version = f"rules-{lexical.VERSION}"
        return Provenance(judge="lexical", judge_model=None, judge_prompt=version, judge_repeats=1)

    @property
    def prompts(self) -> dict[str, str]:
        return {}

    def filled(self, question: Question, answer: str) -> list[str]:
        return []

    async def vote(self, _: ModelPool, question: Question, answer: str, number: int) -> Vote:
        started = time.perf_counter()
        score, reason = rules.mark(question, answer)
        marks = score if marking(question).items else None
        return Vote(score >= PASS_MARK, reason, time.perf_counter() - started, marks)


@dataclass(frozen=True)
class ModelJudge:
    name: str
    model: Model
    rubrics: Mapping[str, Prompt]
    """By category."""
    decline_rubric: Prompt | None
    repeats: int

    @property
    def prompts(self) -> dict[str, str]:
        """Each template in full, under the categories that it grades."""
        users: dict[str, list[str]] = {}
        for category, rubric in self.rubrics.items():
            users.setdefault(rubric.template, []).append(category)
        named = {", ".join(names) if len(users) > 1 else "answers": t for t, names in users.items()}
        if self.decline_rubric and self.decline_rubric.template not in users:
            named["questions without an answer"] = self.decline_rubric.template
        return named

    @property
    def provenance(self) -> Provenance:
        hashes = [*dict.fromkeys(rubric.hash for rubric in self.rubrics.values())]
        if self.decline_rubric:
            hashes.append(self.decline_rubric.hash)
        return Provenance(
            judge=self.name,
            judge_model=self.model.name,
            judge_params=dict(self.model.params) or None,
            judge_server=str(self.model.endpoint),
            judge_prompt=digest(hashes)[:16],
            judge_repeats=self.repeats,
        )

    def filled(self, question: Question, answer: str) -> list[str]:
        """What one vote sends: a prompt for each rubric item, or else just one."""
        rubric = self.rubrics[question.category]
        if self.decline_rubric and unanswerable(question):
            rubric = self.decline_rubric
        known = marking(question)
        return [
            rubric.fill(question=question.text, gold_answer=gold, generated_answer=answer)
            for gold in known.items or [question.gold or known.explanation or DECLINE]
        ]

    async def vote(self, pool: ModelPool, question: Question, answer: str, number: int) -> Vote:
        if marking(question).items:
            return await self._mark_items(pool, question, answer, number)
        (text,) = self.filled(question, answer)
        read = partial(read_verdict, answer=answer)
        reply = await self.model.ask(pool, "judge", text, read, schema=_VERDICT, sample=number)
        return Vote(reply.value[0], well_formed(reply.value[1]), reply.seconds)

    async def _mark_items(
        self, pool: ModelPool, question: Question, answer: str, number: int
    ) -> Vote:
        """One after another, so that a question takes one of the run's places for a call."""
        read = partial(read_score, answer=answer)
        replies = [
            await self.model.ask(pool, "judge", text, read, schema=_SCORE, sample=number)
            for text in self.filled(question, answer)
        ]
        marks = [reply.value[0] for reply in replies]
        weakest = marks.index(min(marks))
        reason = f"Its rubric items get {rules.listed(marks)}."
        if why := replies[weakest].value[1]:
            reason += f" Item {weakest + 1}: {well_formed(why)}"
        times = [reply.seconds for reply in replies if reply.seconds is not None]
        seconds = sum(times) if len(times) == len(replies) else None
        return Vote(fmean(marks) >= PASS_MARK, reason, seconds, fmean(marks))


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
    own_rules = all(category.rubric for category in benchmark.categories.values())
    if own_rules and name in ("lenient", benchmark.name):
        name = benchmark.name
    elif name not in _RUBRICS:
        raise unknown("judge", name, [*_RUBRICS, "lexical"])
    elif own_rules:
        raise SetupError(
            f"{benchmark.title} has rules of its own for judging, and no {name} form of them. "
            "Leave out the judge's name, or give a prompt of your own."
        )
    rubrics = {
        category.name: prompt or category.rubric or _RUBRICS[name]
        for category in benchmark.categories.values()
    }
    decline_rubric = benchmark.decline_rubric and (prompt or benchmark.decline_rubric)
    return ModelJudge("custom" if prompt else name, model, rubrics, decline_rubric, repeats)


def majority(votes: Sequence[Vote]) -> Vote:
    """The first vote with the middle score, so that its reason fits the verdict."""
    middle = median_low(vote.score for vote in votes)
    return next(vote for vote in votes if vote.score == middle)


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
