"""Counting the model calls that a run has left, and their tokens, from the sizes of its texts."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from .._grading.answerers import Asked, context
from .._grading.prompts import RELEVANCE
from .._llm.model import Model
from .._llm.parameters import SHORTEST_CACHED
from .._llm.tokens import CHARACTERS_A_TOKEN, in_text
from .._model import Question, marking, unanswerable
from .._run.plan import Plan
from .._run.selection import Selection
from .._workload import Calls
from .bill import Bill, Estimate
from .notes import notes
from .remaining import Remaining, SearchSize, find_remaining

_CHECK_TOKENS = 14
_SCHEMA_TOKENS = 50
_SHORTEST_ANSWER = 10
_VERDICT_TOKENS = 40
_PICK_TOKENS = 15


def estimate(plan: Plan, selection: Selection) -> Estimate:
    plan.accept_selection(selection)
    questions, expected = selection.questions, plan.workload
    remaining = find_remaining(plan, selection)
    bill = Bill(plan.models, plan.graders.models.get("judge"))
    sent: Counter[tuple[str, int]] = Counter()
    for shape in (*remaining.to_ingest, *remaining.shorter):
        bill.add("ingest", expected.ingest(shape))
    for question in () if plan.settings.ingest_only else questions:
        if question.id in remaining.unsearched:
            bill.add("answer" if expected.by_agent else "search", expected.search(question))
        _add_reading(bill, plan, question, remaining, sent)
        bill.add("judge", _judging(plan, question, remaining))
    if bill.sums.keys() & {"relevance", "answer", "judge"}:
        roles = plan.graders.models.items()
        models = {model for role, model in roles if not (expected.by_agent and role == "answer")}
        bill.add("check", [Calls(model.name, 1, _CHECK_TOKENS, 1) for model in models])
    return Estimate(
        questions=len(questions),
        conversations=len({question.conversation for question in questions}),
        phases=bill.phases(),
        ingests_with_answering_model=None if "ingest" in bill.unknown else bill.ingests_with_model,
        notes=notes(plan, bill, remaining),
    )


def _add_reading(
    bill: Bill, plan: Plan, question: Question, remaining: Remaining, sent: Counter[tuple[str, int]]
) -> None:
    """The calls whose prompts hold the memories that a search found.

    ``sent`` counts the prompts that held each whole history.
    """
    key, answerer, rater = question.id, plan.graders.answerer, plan.graders.relevance
    found = remaining.found.get(key, SearchSize())
    if (most := plan.settings.max_context) and (found.tokens or 0) > most / CHARACTERS_A_TOKEN:
        found = replace(found, tokens=most / CHARACTERS_A_TOKEN)

    def add(phase: str, model: Model, prompt: str, written: int, shared: float = 0) -> None:
        read = in_text(prompt) + (found.tokens or 0)
        bill.add(phase, [Calls(model.name, 1, read, written, shared)])
        if found.tokens is None:
            bill.unknown[phase].update(("input_tokens", "cost"))

    if rater and not (key in remaining.rated or found.has_sources or unanswerable(question)):
        add("relevance", rater.model, RELEVANCE.template + question.text, _PICK_TOKENS)
    if answerer and answerer.model and not (plan.workload.by_agent or key in remaining.answers):
        prompt = answerer.filled(Asked.of(question), ())
        shared = 0.0
        if found.same_as and found.tokens and found.tokens >= SHORTEST_CACHED:
            sent[found.same_as] += 1
            # The first such prompt goes unmarked, and the second fills the provider's cache.
            if sent[found.same_as] > 2:
                shared = in_text(prompt.partition(context(()))[0]) + found.tokens
        add("answer", answerer.model, prompt, _answer_tokens(question), shared)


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
    if question.options:
        return _SHORTEST_ANSWER  # A letter is enough.
    return max(in_text(" ".join(marking(question).items) or question.gold or ""), _SHORTEST_ANSWER)
