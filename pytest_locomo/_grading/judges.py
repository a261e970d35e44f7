"""The judges, which decide whether an answer is right: by rules, or by asking a model."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean, median_low
from typing import Protocol

from more_itertools import map_reduce

from .._errors import SetupError, unknown
from .._llm.model import Form, Model, json_schema
from .._llm.pool import ModelPool, Reply
from .._model import PASS_MARK, Memory, Question, marking, unanswerable
from .._provenance import Provenance
from .._text import digest
from . import lexical, prompts
from .answerers import dated
from .prompts import DECLINE, Prompt
from .verdicts import read_reason, read_relevant, read_score, read_verdict

_RUBRICS = {"lenient": prompts.LENIENT, "strict": prompts.STRICT}
_ANY_CATEGORY = "answers"
"""The key of a rubric that grades every category."""
_REASON = {"reason": {"type": "string"}}
_VERDICT = Form(
    "verdict",
    read_verdict,
    "Give your verdict as one word and nothing else: CORRECT or WRONG.",
    json_schema("verdict", _REASON | {"label": {"type": "string", "enum": ["CORRECT", "WRONG"]}}),
)
_SCORE = Form(
    "score",
    read_score,
    "Give your score as one number and nothing else: 0, 0.5 or 1.",
    json_schema("score", _REASON | {"score": {"type": "number", "enum": [0, 0.5, 1]}}),
)
_RELEVANCE = json_schema("relevance", {"relevant": {"type": "array", "items": {"type": "integer"}}})


@dataclass(frozen=True)
class Vote:
    correct: bool
    reason: str
    seconds: float | None
    marks: float | None = None
    """From 0 to 1, where the benchmark gives part marks."""
    items: Sequence[tuple[float, str]] = ()
    """The mark and the reason for each rubric item."""

    @property
    def score(self) -> float:
        return float(self.correct) if self.marks is None else self.marks


@dataclass(frozen=True, slots=True)
class Attempt:
    """What a judge marks."""

    question: Question
    answer: str
    memories: Sequence[Memory] | None = None
    """What the search returned. None if there was no search, as for a result file."""
    by_system: bool = False
    """Whether the system under test wrote the answer: it is an agent's, or a result file's."""


class Judge(Protocol):
    model: Model | None
    """The model that it calls, if any."""
    repeats: int
    """The number of votes, whose majority is the verdict."""

    @property
    def prompts(self) -> dict[str, str]:
        """Its templates, by the name under which a report shows each."""
        return {}

    @property
    def provenance(self) -> Provenance: ...

    def filled(self, question: Question, answer: str) -> list[str]:
        """What one vote would send to its model, for an estimate."""
        return []

    async def vote(self, pool: ModelPool, attempt: Attempt, number: int) -> Vote: ...


@dataclass(frozen=True)
class JudgeChoice:
    """What the user's flags say about the judge."""

    model: Callable[[], Model]
    """Calling it may ask the server which models it has, so call it only if one is needed."""
    name: str | None = None
    offline: bool = False
    prompt: Prompt | None = None
    repeats: int = 1


@dataclass
class RuleJudge(Judge):
    """A judge that needs no model. A benchmark that has no other declares it as its ``judge``."""

    name: str
    version: int
    """Users' baselines hold it. Raise it with any change to ``mark``."""
    mark: Callable[[Attempt], lexical.Mark]

    model = None
    repeats = 1

    def __call__(self, choice: JudgeChoice) -> Judge:
        if choice.name not in (None, self.name):
            raise SetupError(f"This benchmark has only the {self.name} judge. Leave out the name.")
        if choice.prompt or choice.repeats != 1:
            raise SetupError(f"The {self.name} judge takes no prompt or repeats. Leave them out.")
        return self

    @property
    def provenance(self) -> Provenance:
        version = f"rules-{self.version}"
        return Provenance(judge=self.name, judge_model=None, judge_prompt=version, judge_repeats=1)

    async def vote(self, pool: ModelPool, attempt: Attempt, number: int) -> Vote:
        started = time.perf_counter()
        score, reason = self.mark(attempt)
        marks = score if marking(attempt.question).items else None
        return Vote(score >= PASS_MARK, reason, time.perf_counter() - started, marks)


LEXICAL = RuleJudge("lexical", lexical.VERSION, lambda it: lexical.mark(it.question, it.answer))


@dataclass
class ModelJudge(Judge):
    name: str
    model: Model
    rubrics: Mapping[str, Prompt]
    """By category, or one under ``_ANY_CATEGORY``."""
    decline_rubric: Prompt | None
    repeats: int

    @property
    def prompts(self) -> dict[str, str]:
        """Each template, under the names of the categories that it grades."""
        users = map_reduce(self.rubrics, lambda category: self.rubrics[category].template)
        named = {
            ", ".join(names) if len(users) > 1 else _ANY_CATEGORY: template
            for template, names in users.items()
        }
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
        rubric = self.rubrics.get(question.category) or self.rubrics[_ANY_CATEGORY]
        if self.decline_rubric and unanswerable(question):
            rubric = self.decline_rubric
        known = marking(question)
        return [
            rubric.fill(question=question.text, gold_answer=gold, generated_answer=answer)
            for gold in known.items or [question.gold or known.explanation or DECLINE]
        ]

    async def vote(self, pool: ModelPool, attempt: Attempt, number: int) -> Vote:
        texts = self.filled(attempt.question, attempt.answer)
        if not marking(attempt.question).items:
            reply = await self.model.ask_for(_VERDICT, pool, "judge", texts[0], number)
            correct, said = reply.value
            return Vote(correct, read_reason(said), reply.seconds)
        # The items are sent in turn, so that one question never has two calls under way.
        replies = [await self.model.ask_for(_SCORE, pool, "judge", text, number) for text in texts]
        items = [(mark, read_reason(said)) for mark, said in (reply.value for reply in replies)]
        marks = [mark for mark, _ in items]
        weakest = marks.index(min(marks))
        reason = f"Its rubric items get {lexical.listed(marks)}."
        if why := items[weakest][1]:
            reason += f" Item {weakest + 1}: {why}"
        times = [reply.seconds for reply in replies if reply.seconds is not None]
        seconds = sum(times) if len(times) == len(replies) else None
        return Vote(fmean(marks) >= PASS_MARK, reason, seconds, fmean(marks), items)


@dataclass(frozen=True)
class Rubrics:
    """Declares that a model judges, unless the user chooses the lexical judge."""

    name: str = "lenient"
    """What reports call the judge that uses ``by_category``."""
    by_category: Mapping[str, Prompt] | None = None
    """The benchmark's own prompts. Without them, the user chooses lenient or strict."""
    decline: Prompt | None = None
    """The prompt for a question that has no answer, whatever its category."""

    def __call__(self, choice: JudgeChoice) -> Judge:
        name, prompt, repeats = choice.name, choice.prompt, choice.repeats
        if repeats < 1 or repeats % 2 == 0:
            raise SetupError(f"{repeats} verdicts can have no majority. Ask for 1, 3, 5 and so on.")
        if choice.offline or name == LEXICAL.name:
            return LEXICAL(choice)
        name = self.name if name in (None, "lenient") else name
        if name not in (self.name, *_RUBRICS):
            raise unknown("judge", name, [*_RUBRICS, LEXICAL.name])
        if self.by_category and name != self.name:
            raise SetupError(
                f"This benchmark has rules of its own for judging, and no {name} form of them. "
                "Leave out the judge's name, or give a prompt of your own."
            )
        if prompt:
            decline = self.decline and prompt
            return ModelJudge("custom", choice.model(), {_ANY_CATEGORY: prompt}, decline, repeats)
        rubrics = self.by_category or {_ANY_CATEGORY: _RUBRICS[name]}
        return ModelJudge(name, choice.model(), rubrics, self.decline, repeats)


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
        reminder = 'Give the numbers as JSON and nothing else, in the form {"relevant": [1, 2]}.'
        form = Form("list", partial(read_relevant, count=len(memories)), reminder, _RELEVANCE)
        reply = await self.model.ask_for(form, pool, "relevance", text)
        return Reply(reply.value[0], reply.seconds)
