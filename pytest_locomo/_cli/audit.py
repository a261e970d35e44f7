"""``locomo audit``: how well a judge agrees with a file's labels."""

import asyncio
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from .._analysis.statistics import Agreement, stratified_sample
from .._benchmarks.base import Benchmark
from .._errors import SetupError, StepFailed
from .._grading.judges import Attempt, Judge, JudgeChoice, Vote, majority
from .._grading.prompts import JUDGE_PLACEHOLDERS, Prompt
from .._llm.budget import Budget
from .._llm.cache import ReplyCache
from .._llm.pool import Limits, ModelPool
from .._model import Question
from .._render import failures
from .._render.figures import answer_lines, number
from .._render.outline import Block
from .._run.models import ModelChoice
from .._run.settings import Settings
from .._text import counted
from .._workers.threads import cancel_others
from .output import print_result
from .sources import load_answers

_PYTEST_CACHE = Path(".pytest_cache", "d", "locomo")
_LISTED = 5
_LEFT_OUT = {
    "undecided": "with no label, or with tied ones",
    "unanswered": "with no answer",
    "unmatched": "whose question is not in the dataset",
}


@dataclass(frozen=True)
class _Case:
    question: Question
    answer: str
    label: bool


def run(arguments: Namespace) -> None:
    if arguments.concurrency < 1 or (arguments.limit is not None and arguments.limit < 1):
        raise SetupError("--limit and --concurrency must be 1 or more.")
    file, dataset = load_answers(arguments.source, arguments, verdicts_alone=True)
    rows = [(dataset.questions[key], given) for key, given in file.answers.items()]
    rows += file.repeats
    answered = [(question, given) for question, given in rows if given.answered]
    if not answered:
        raise SetupError(f"{file.name} has no answers. Name their field with --answer-field.")
    labelled = [
        _Case(question, given.text, label)
        for question, given in answered
        if (label := False if arguments.all_wrong else given.correct) is not None
    ]
    if not labelled:
        raise SetupError(f"{file.name} has no labels. Give --verdict-field, or --all-wrong.")
    left_out = {
        "undecided": len(answered) - len(labelled),
        "unanswered": len(rows) - len(answered),
        "unmatched": len(file.unmatched),
    }

    judge = _judge(arguments, dataset.benchmark)
    cases = _sample(labelled, arguments.limit) if arguments.limit else labelled
    votes = asyncio.run(_judge_all(judge, cases, Limits(concurrency=arguments.concurrency)))
    judged = list(zip(cases, votes, strict=True))
    found = Agreement.of([(case.label, vote.correct) for case, vote in judged])
    disagreements = [(case, vote) for case, vote in judged if case.label != vote.correct]

    document = {"format": 1, **judge.provenance.model_dump(), "labelled": len(labelled)}
    document |= left_out | asdict(found)
    document["disagreements"] = [_record(*pair) for pair in disagreements]
    shown = disagreements if arguments.all else disagreements[:_LISTED]
    remarks = list(map(str, file.notes))
    for kind, count in left_out.items():
        if count:
            remarks.append(f"Left out as {kind}: {counted(count, 'row')} {_LEFT_OUT[kind]}.")
    if len(shown) < (total := len(disagreements)):
        remarks.append(f"Shown: {len(shown)} of {total:,} disagreements. --all lists every one.")
    name = " ".join(filter(None, [judge.provenance.judge, judge.provenance.judge_model]))
    summary = Block(f"The {name} judge on {file.name}", remarks, _table(found, len(labelled)))
    blocks = [_disagreement(case, vote, whole=arguments.all) for case, vote in shown]
    print_result(arguments, document, *blocks, summary)


def _judge(arguments: Namespace, benchmark: Benchmark) -> Judge:
    """The judge that a run would use."""
    prompt = arguments.judge_prompt and Prompt.read(arguments.judge_prompt, JUDGE_PLACEHOLDERS)
    chosen = Settings(judge_model=arguments.judge_model, judge_param=arguments.judge_param)
    models = ModelChoice(chosen)
    repeats = arguments.judge_repeats
    return benchmark.judge(JudgeChoice(models.judging, arguments.judge, False, prompt, repeats))


def _sample(cases: Sequence[_Case], size: int) -> list[_Case]:
    """Sampling goes by id, so each further row for a question is given one of its own."""
    rows: dict[str, _Case] = {}
    for place, case in enumerate(cases):
        key = case.question.id
        rows[f"{key} {place}" if key in rows else key] = case
    questions = [replace(case.question, id=key) for key, case in rows.items()]
    chosen = stratified_sample(questions, size, seed=0)
    return [case for key, case in rows.items() if key in chosen]


async def _judge_all(judge: Judge, cases: Sequence[_Case], limits: Limits) -> list[Vote]:
    async def verdict(case: _Case) -> Vote | StepFailed:
        try:
            attempt = Attempt(case.question, case.answer, by_system=True)
            return majority([await judge.vote(pool, attempt, n) for n in range(judge.repeats)])
        except StepFailed as error:
            return error

    own = TemporaryDirectory()
    pool = ModelPool(limits, Budget(), ReplyCache(_PYTEST_CACHE, Path(own.name)))
    try:
        if judge.model:
            await judge.model.check(pool, "judge")
        verdicts = await asyncio.gather(*map(verdict, cases))
    finally:
        await cancel_others()
        await pool.close()
        own.cleanup()
    if failures := [found for found in verdicts if isinstance(found, StepFailed)]:
        raise StepFailed(
            f"INCOMPLETE: {len(failures)} of {len(cases)} verdicts failed, first with: "
            f"{failures[0]}. Run it again."
        )
    return [found for found in verdicts if isinstance(found, Vote)]


def _table(found: Agreement, labelled: int) -> list[list[str]]:
    return [
        ["answers judged", f"{found.count:,} of {labelled:,}"],
        ["agreement with the labels", number(found.agreement)],
        ["Cohen's kappa", number(found.kappa)],
        ["wrong answers accepted", number(found.wrong_accepted)],
        ["right answers rejected", number(found.right_rejected)],
    ]


def _disagreement(case: _Case, vote: Vote, *, whole: bool) -> Block:
    question = case.question
    lines = answer_lines(question.text, question.gold, case.answer, vote.reason)
    how = "labelled wrong, judged correct" if vote.correct else "labelled correct, judged wrong"
    return Block(f"{question.id}: {how}", lines if whole else failures.shortened(lines))


def _record(case: _Case, vote: Vote) -> dict[str, object]:
    return {
        "id": case.question.id,
        "question": case.question.text,
        "gold": case.question.gold,
        "answer": case.answer,
        "label": case.label,
        "verdict": vote.correct,
        "reason": vote.reason,
    }
