"""A team's own questions about its own chat logs."""

from collections.abc import Sequence
from dataclasses import replace

from .._errors import SetupError
from .._grading import prompts
from .._grading.answerers import Answering
from .._grading.forbidden import words
from .._grading.judges import Rubrics
from .._inputs.dataset_file import DatasetFile
from .._inputs.streaming import file_sha256
from .._model import Question, unanswerable
from .._text import digest
from . import assistant
from .base import Benchmark, Dataset, Layout
from .chat_history import History
from .chat_layouts import THREAD_FIELDS
from .chat_logs import Logs
from .chat_questions import Sheet


def _recognises(file: DatasetFile) -> bool:
    has_own_questions = not file.keys.isdisjoint(("qa", "question", "questions"))
    return not has_own_questions and bool(
        file.questions or file.is_table or not file.keys.isdisjoint((*THREAD_FIELDS, "role"))
    )


def read(file: DatasetFile) -> Dataset:
    path, questions = file.path, file.questions
    if questions is None:
        Logs(file, None)  # If it is in no layout of logs, that is the cause to name.
        raise SetupError(
            f"{path} holds chat logs, and no questions. Name a file of them with "
            "--locomo-questions, with the columns user_id, question and answer. Or use "
            "--locomo-questions=scenarios, which plants facts among the logs and asks for them."
        )
    sheet = Sheet(questions)
    logs = Logs(file, sheet.columns.get("owner"))
    asked = sheet.questions(logs)
    owners = [owner for owner in logs.owners if owner in sheet.histories]
    histories = {owner: sheet.histories[owner] for owner in owners}
    if len(owners) == 1:
        histories |= _source_of_a_leak(logs, asked)
    conversations = {
        owner: assistant.conversation(owner, history.sessions, index)
        for index, (owner, history) in enumerate(histories.items())
    }
    hashes = list(map(assistant.content_hash, conversations.values()))
    return Dataset(
        name=file.name,
        sha256=digest([file.sha256, file_sha256(questions)]),
        fingerprint=assistant.fingerprint(hashes, asked),
        conversations=conversations,
        questions={question.id: question for question in asked},
        benchmark=_benchmark(asked),
        notes=(*logs.notes, *sheet.notes),
        private=True,
    )


def _source_of_a_leak(logs: Logs, asked: Sequence[Question]) -> dict[str, History]:
    """Another owner who said a forbidden text. It could not leak if nobody ingested it."""
    forbidden = {words(text) for question in asked for text in question.forbidden}
    for owner in logs.owners if forbidden else ():
        if owner != asked[0].conversation:
            history = logs.history(owner)
            if any(text in said for said in history.texts for text in forbidden):
                return {owner: history}
    return {}


def _benchmark(questions: Sequence[Question]) -> Benchmark:
    names = dict.fromkeys(question.category for question in questions)
    kinds = {(question.category, unanswerable(question)) for question in questions}
    return replace(
        CHATS,
        categories=tuple(names),
        task_averaged=len(names) > 1,
        abstentions_alone=len(kinds) > len(names) and "abstention" not in names,
    )


CHATS = Benchmark(
    name="chats",
    title="Chat logs",
    licence=None,
    layout=Layout(_recognises, read, takes_questions=True),
    categories=(),  # The questions name them.
    answerer=Answering(prompts.CHAT_ANSWER),
    judge=Rubrics(decline=prompts.NO_ANSWER),
    grows=True,
)
