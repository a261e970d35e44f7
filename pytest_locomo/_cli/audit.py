import asyncio
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from .._analysis.sampling import stratified_sample
from .._analysis.statistics import Agreement
from .._errors import SetupError, StepFailed
from .._grading.judges import Judge, ModelJudge, majority, make_judge
from .._llm.brake import Brake
from .._llm.cache import ReplyCache
from .._llm.model import DEFAULT_MODEL, Model
from .._llm.pool import Limits, ModelPool
from .._llm.protocol import Endpoint
from .._model import Question
from .._prompt import JUDGE_PLACEHOLDERS, Prompt
from .._render import terminal
from .._render.outline import Block, number
from .._run.threads import cancel_others
from .output import print_json, print_lines
from .sources import load_answers

_PYTEST_CACHE = Path(".pytest_cache", "d", "locomo")


def run(arguments: Namespace) -> int:
    if arguments.concurrency < 1 or (arguments.limit is not None and arguments.limit < 1):
        raise SetupError("--limit and --concurrency must be 1 or more.")
    prompt = arguments.judge_prompt and Prompt.read(arguments.judge_prompt, JUDGE_PLACEHOLDERS)
    file, dataset = load_answers(arguments.source, arguments)
    model = Model(Endpoint.of("JUDGE"), arguments.judge_model or DEFAULT_MODEL)
    judge = make_judge(arguments.judge, dataset.benchmark, model, prompt, arguments.judge_repeats)
    labels = {key: not arguments.all_wrong and given.correct for key, given in file.answers.items()}
    questions = [dataset.questions[key] for key, label in labels.items() if label is not None]
    if not questions:
        raise SetupError(f"{file.name} has no labels. Give --verdict-field, or --all-wrong.")
    chosen = stratified_sample(questions, arguments.limit or len(questions), seed=0)
    cases = [(q, file.answers[q.id].text) for q in questions if q.id in chosen]

    verdicts = asyncio.run(_judge_all(judge, cases, Limits(concurrency=arguments.concurrency)))
    failures = [verdict for verdict in verdicts if isinstance(verdict, StepFailed)]
    if failures:
        raise StepFailed(
            f"INCOMPLETE: {len(failures)} of {len(cases)} verdicts failed, first with: "
            f"{failures[0]}. The others are cached, so run it again."
        )
    pairs = [(bool(labels[q.id]), v is True) for (q, _), v in zip(cases, verdicts, strict=True)]
    found = Agreement.of(pairs)
    if arguments.json:
        print_json(
            {
                "format": 1,
                **judge.provenance.model_dump(),
                "labelled": len(questions),
                **asdict(found),
            }
        )
        return 0
    table = [
        ["answers judged", f"{found.count:,} of {len(questions):,}"],
        ["agreement with the labels", number(found.agreement)],
        ["Cohen's kappa", number(found.kappa)],
        ["wrong answers accepted", number(found.wrong_accepted)],
        ["right answers rejected", number(found.right_rejected)],
    ]
    title = f"The {judge.provenance.judge} judge on {file.name}"
    print_lines(terminal.render([Block(title, table=table)]))
    return 0


async def _judge_all(
    judge: Judge, cases: Sequence[tuple[Question, str]], limits: Limits
) -> list[bool | StepFailed]:
    async def verdict(question: Question, answer: str) -> bool | StepFailed:
        try:
            votes = [await judge.vote(pool, question, answer, n) for n in range(judge.repeats)]
        except StepFailed as error:
            return error
        return majority(votes).correct

    pool = ModelPool(limits, Brake(), ReplyCache(_PYTEST_CACHE))
    try:
        if isinstance(judge, ModelJudge):
            await pool.check(judge.model.endpoint, judge.model.name)
        return await asyncio.gather(*(verdict(*case) for case in cases))
    finally:
        await cancel_others()
        await pool.close()
