"""Adding up and pricing the calls that a run has left."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Self

from pydantic import BaseModel

from .. import _registry
from .._analysis.costs import PHASES
from .._grading.answerers import Asked
from .._grading.prompts import RELEVANCE
from .._llm.model import DEFAULT_MODEL, NEXT_DEFAULT_MODEL, Model
from .._llm.prices import Tally
from .._llm.tokens import in_text
from .._model import Question, marking, unanswerable
from .._run.plan import Plan
from .._run.selection import Selection
from .._text import counted
from .._workload import Calls, Workload
from .remaining import Remaining, SearchSize, find_remaining

ESTIMATE_FILE = "_LOCOMO_ESTIMATE_FILE"
"""The variable by which a sweep names a file that the estimate is written to."""

_CHECK_TOKENS = 14
_SCHEMA_TOKENS = 50
_SHORTEST_ANSWER = 10
_VERDICT_TOKENS = 40
_PICK_TOKENS = 15


class Phase(BaseModel):
    """None stands for unknown."""

    calls: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None

    @classmethod
    def sum(cls, phases: Iterable["Phase"]) -> Self:
        rows = [dict(phase) for phase in phases]
        columns = {name: [row[name] for row in rows] for name in cls.model_fields}
        return cls(**{name: None if None in c else sum(c) for name, c in columns.items()})


class Estimate(BaseModel):
    format: int = 1
    questions: int
    conversations: int
    phases: dict[str, Phase]
    """Under the names of a report's ``usage``. One with nothing to pay is left out."""
    ingests_with_answering_model: bool | None
    notes: list[str]

    @property
    def total(self) -> Phase:
        return Phase.sum(self.phases.values())


class _Bill:
    def __init__(self, answering_model: str) -> None:
        self.sums: dict[str, dict[str, Tally]] = defaultdict(lambda: defaultdict(Tally))
        self.unknown: dict[str, set[str]] = defaultdict(set)
        """The fields of each phase that cannot be told."""
        self.ingests_with_model = False
        self._answering_model = answering_model

    def add(self, phase: str, expected: Iterable[Calls] | None) -> None:
        if expected is None:
            self.unknown[phase].update(Phase.model_fields)
        for calls in expected or ():
            self.ingests_with_model |= phase == "ingest" and calls.model is None
            total = self.sums[phase][calls.model or self._answering_model]
            total.calls += calls.count
            total.read += calls.read
            total.written += calls.written

    def phases(self, renamed: Mapping[str, str] | None = None) -> dict[str, Phase]:
        found = {}
        for name in (name for name in PHASES if name in self.sums or name in self.unknown):
            sums = self.sums.get(name, {}).items()
            known = Phase.sum(_priced((renamed or {}).get(model, model), s) for model, s in sums)
            found[name] = known.model_copy(update=dict.fromkeys(self.unknown.get(name, ())))
        return found


def _priced(model: str, total: Tally) -> Phase:
    calls, read, written = round(total.calls), round(total.read), round(total.written)
    cost = total.price(model)
    return Phase(calls=calls, input_tokens=read, output_tokens=written, cost=cost)


def estimate(plan: Plan, selection: Selection) -> Estimate:
    questions, expected = selection.questions, plan.workload
    remaining = find_remaining(plan, expected, questions)
    bill = _Bill(plan.models.answering_name)
    for shape in remaining.to_ingest:
        bill.add("ingest", expected.ingest(shape))
    for question in () if plan.settings.ingest_only else questions:
        if question.id in remaining.unsearched:
            bill.add("answer" if expected.by_agent else "search", expected.search(question))
        _add_reading(bill, plan, question, remaining, by_agent=expected.by_agent)
        bill.add("judge", _judging(plan, question, remaining))
    if bill.sums.keys() & {"relevance", "answer", "judge"}:
        bill.add("check", _checks(plan, by_agent=expected.by_agent))
    notes = [*_gaps(plan, selection, bill), *_assumptions(plan, bill, expected, remaining)]
    return Estimate(
        questions=len(questions),
        conversations=len({question.conversation for question in questions}),
        phases=bill.phases(),
        ingests_with_answering_model=None if "ingest" in bill.unknown else bill.ingests_with_model,
        notes=notes,
    )


def _add_reading(
    bill: _Bill, plan: Plan, question: Question, remaining: Remaining, *, by_agent: bool
) -> None:
    """The calls whose prompts hold the memories that a search found."""
    key, answerer, rater = question.id, plan.graders.answerer, plan.graders.relevance
    found = remaining.found.get(key, SearchSize())

    def add(phase: str, model: Model, prompt: str, written: int) -> None:
        bill.add(phase, [Calls(model.name, 1, in_text(prompt) + (found.tokens or 0), written)])
        if found.tokens is None:
            bill.unknown[phase].update(("input_tokens", "cost"))

    if rater and not (key in remaining.rated or found.has_sources or unanswerable(question)):
        add("relevance", rater.model, RELEVANCE.template + question.text, _PICK_TOKENS)
    if answerer and answerer.model and not (by_agent or key in remaining.answers):
        prompt = answerer.filled(Asked.of(question), ())
        add("answer", answerer.model, prompt, _answer_tokens(question))


def _judging(plan: Plan, question: Question, remaining: Remaining) -> Iterator[Calls]:
    judge, answer = plan.graders.judge, remaining.answers.get(question.id)
    votes = judge.repeats - remaining.votes.get(question.id, 0)
    if judge.model and votes > 0:
        further = _SCHEMA_TOKENS + (_answer_tokens(question) if answer is None else 0)
        for prompt in judge.filled(question, answer or ""):
            read = in_text(prompt) + further
            yield Calls(judge.model.name, votes, votes * read, votes * _VERDICT_TOKENS)


def _answer_tokens(question: Question) -> int:
    """As long as the gold answer, or the rubric that stands for it."""
    return max(in_text(" ".join(marking(question).items) or question.gold or ""), _SHORTEST_ANSWER)


def _checks(plan: Plan, *, by_agent: bool) -> Iterator[Calls]:
    models = [m for role, m in plan.graders.models.items() if not (by_agent and role == "answer")]
    return (Calls(model.name, 1, _CHECK_TOKENS, 1) for model in set(models))


def _gaps(plan: Plan, selection: Selection, bill: _Bill) -> Iterator[str]:
    if own := [name for name, fields in bill.unknown.items() if "calls" in fields]:
        yield (
            f"What the backend spends to {' and '.join(own)} is unknown: only it, or the service "
            "behind it, can tell."
        )
    if "answer" in bill.unknown and "answer" in bill.sums:
        [(model, total)] = bill.sums["answer"].items()
        bare = _priced(model, total).cost
        more = _priced(model, Tally(total.calls, 1000 * total.calls)).cost
        yield "The size of its memories is unknown." + (
            f" The answers cost ${bare:.4f} without them, and ${more:.4f} more for every 1,000 "
            "tokens that a search returns."
            if bare and more
            else ""
        )
    models = dict.fromkeys(model for sums in bill.sums.values() for model in sums)
    if unpriced := [model for model in models if Tally().price(model) is None]:
        yield f"No list price is known for {' or '.join(unpriced)}."
    if selection.unavailable and plan.settings.reuse:
        yield (
            f"Warning: the run {plan.settings.reuse} did not get far enough with "
            f"{counted(selection.unavailable, 'question')}. Finish it first, or deselect them."
        )
    if plan.backend and plan.settings.needs_backend and _registry.has_extra(plan.backend) is False:
        yield f"Warning: the {plan.backend} extra is not installed, so the run may not start."
    if plan.settings.diagnose:
        yield "The further searches of --locomo-diagnose are not counted."


def _assumptions(
    plan: Plan, bill: _Bill, expected: Workload, remaining: Remaining
) -> Iterator[str]:
    if remaining.stored_in:
        yield f"Work that is stored in the run {remaining.stored_in} is not counted."
    if not bill.sums:
        return
    yield (
        "These are list prices, before the cache and any discount. Tokens are judged from the size "
        "of the text, and replies are taken to be short: a model that reasons writes more."
    )
    if expected.assumption and any(s.written for s in bill.sums.get("ingest", {}).values()):
        yield expected.assumption
    named = plan.settings.model or plan.settings.judge_model or os.environ.get("MODEL")
    if not named and any(DEFAULT_MODEL in sums for sums in bill.sums.values()):
        cost = Phase.sum(bill.phases({DEFAULT_MODEL: NEXT_DEFAULT_MODEL}).values()).cost
        yield (
            f"No model was named, so this is for {DEFAULT_MODEL}. If the server no longer serves "
            f"that, the run uses {NEXT_DEFAULT_MODEL}{f', for ${cost:.4f}' if cost else ''}."
        )
