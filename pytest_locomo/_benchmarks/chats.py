"""A team's own questions about its own chat logs."""

from collections.abc import Sequence
from pathlib import Path

from .._errors import SetupError
from .._grading import prompts
from .._inputs.nodes import Node
from .._inputs.streaming import file_sha256
from .._model import Question, unanswerable
from .._text import digest
from . import assistant
from .base import Benchmark, Category, Dataset
from .chat_logs import Logs
from .chat_questions import Sheet


def read(rows: Sequence[Node], path: Path, questions: Path | None, name: str) -> Dataset:
    if questions is None:
        raise SetupError(
            f"{path} holds chat logs, and no questions. Name a file of them with "
            "--locomo-questions, with the columns user_id, question and answer."
        )
    sheet = Sheet(questions)
    logs = Logs(rows, sheet.columns.get("owner"))
    asked = sheet.questions(logs)
    owners = [owner for owner in logs.owners if owner in sheet.histories]
    conversations = {
        owner: assistant.conversation(owner, sheet.histories[owner].sessions, index)
        for index, owner in enumerate(owners)
    }
    hashes = list(map(assistant.content_hash, conversations.values()))
    return Dataset(
        name=name,
        sha256=digest([file_sha256(path), file_sha256(questions)]),
        fingerprint=assistant.fingerprint(hashes, asked),
        conversations=conversations,
        questions={question.id: question for question in asked},
        benchmark=_benchmark(asked),
        notes=(*logs.notes, *sheet.notes),
        private=True,
    )


def _benchmark(questions: Sequence[Question]) -> Benchmark:
    names = dict.fromkeys(question.category for question in questions)
    kinds = {(question.category, unanswerable(question)) for question in questions}
    return Benchmark(
        name="chats",
        title="Chat logs",
        categories={name: Category(name) for name in names},
        answer_prompt=prompts.CHAT_ANSWER,
        decline_rubric=prompts.NO_ANSWER,
        task_averaged=len(names) > 1,
        abstentions_alone=len(kinds) > len(names) and "abstention" not in names,
    )
