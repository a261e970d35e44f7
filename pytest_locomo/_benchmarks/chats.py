"""A team's own questions about its own chat logs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from more_itertools import map_reduce

from .._errors import SetupError
from .._grading import prompts
from .._grading.answerers import Answering
from .._grading.forbidden import words
from .._grading.judges import Rubrics
from .._inputs.dataset_file import DatasetFile
from .._inputs.folders import is_folder
from .._model import Question, unanswerable
from .._notes import Note
from .._text import counted, digest
from . import assistant
from .base import Benchmark, Dataset
from .chat_history import History
from .chat_layouts import THREAD_FIELDS
from .chat_logs import Logs
from .chat_questions import Sheet


def holds_logs(file: DatasetFile) -> bool:
    if is_folder(file.path):
        return True  # The other benchmarks that come as folders have been tried by now.
    has_own_questions = not file.keys.isdisjoint(("qa", "question", "questions"))
    return not has_own_questions and bool(
        file.questions or file.is_table or not file.keys.isdisjoint((*THREAD_FIELDS, "role"))
    )


def _read(file: DatasetFile) -> Dataset | None:
    if not holds_logs(file):
        return None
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
    cuts = map_reduce(asked, lambda q: q.conversation, lambda q: q.after, set)
    partners: dict[str, dict[str, None]] = defaultdict(dict)
    copies = {}
    for asker, source, history, turn in _sources_of_leaks(logs, asked, sheet.histories):
        histories[source] = history
        if all(_is_ingested(history, turn, after) for after in cuts.get(source, ())):
            partners[asker][source] = None
        else:  # The source's own questions use 'after' to stop before this turn, so add a copy.
            copies[copy := f"{source} (whole)"] = source
            partners[asker][copy] = None
    needed = len(histories)
    others = (owner for owner in logs.owners if owner not in histories)
    # With one owner in the backend nothing could leak, so a second is ingested too.
    if needed == 1 and (other := next(others, None)):
        histories[other] = logs.history(other)
    conversations = {
        owner: assistant.conversation(owner, history.sessions, index)
        for index, (owner, history) in enumerate(histories.items())
    }
    hashes = list(map(assistant.content_hash, conversations.values()))[:needed]
    conversations |= {copy: conversations[source] for copy, source in copies.items()}
    notes = logs.notes
    if unused := len(logs.owners) - len(histories):
        notes.append(Note.remark(f"Left out {counted(unused, 'owner')} with no questions."))
    return Dataset(
        name=file.name,
        sha256=digest([logs.sha256, DatasetFile(questions).sha256]),
        fingerprint=assistant.fingerprint(hashes, asked),
        conversations=conversations,
        questions={question.id: question for question in asked},
        benchmark=_benchmark(asked),
        notes=tuple(notes + sheet.notes),
        partners={asker: list(sources) for asker, sources in partners.items()},
        private=True,
    )


def _sources_of_leaks(
    logs: Logs, asked: Sequence[Question], known: Mapping[str, History]
) -> Iterator[tuple[str, str, History, str]]:
    """An asker, another owner who said a text that is forbidden to them, that owner's history,
    and a turn that says it. The text can leak only if the backend holds it during the search.
    """
    wanted = defaultdict(set)  # By a text's longest word, so that no owner is tried on them all.
    for question in asked:
        own = known[question.conversation]
        for text in filter(str.strip, map(words, question.forbidden)):
            turns = (turn for said, turn in own.texts.items() if text in said)
            if not any(_is_ingested(own, turn, question.after) for turn in turns):
                wanted[max(text.split(), key=len)].add((question.conversation, text))
    for owner in logs.owners if wanted else ():
        history = known.get(owner) or logs.history(owner)
        for said, turn in history.texts.items():
            for asker, text in (pair for word in said.split() for pair in wanted.get(word, ())):
                if asker != owner and text in said:
                    yield asker, owner, history, turn


def _is_ingested(history: History, turn: str, after: str | None) -> bool:
    return after is None or history.places[turn] <= history.places[after]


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
    read=_read,
    takes_questions=True,
    categories=(),  # The questions name them.
    answerer=Answering(prompts.CHAT_ANSWER),
    judge=Rubrics(decline=prompts.NO_ANSWER),
    grows=True,
)
