"""LongMemEval, in which each question has a history of its own."""

import re
from contextlib import suppress
from functools import partial

from pydantic import BaseModel, ValidationError

from .._errors import SetupError
from .._files import MEGABYTE, read_bytes, write_text
from .._grading import prompts
from .._grading.answerers import Answering
from .._grading.judges import Rubrics
from .._inputs.dataset_file import DatasetFile
from .._inputs.downloads import Download, cache_folder, hugging_face
from .._inputs.nodes import Fields, Node
from .._inputs.streaming import LargeList, Span
from .._model import Conversation, Marking, Question, Style, marking, question_id
from .._text import brief, digest
from . import assistant
from .base import Benchmark, Dataset, LazyConversations

_PREFERENCE = "single_session_preference"
_RUBRICS = {
    "single_session_user": prompts.WHOLE_FACT,
    "single_session_assistant": prompts.WHOLE_FACT,
    _PREFERENCE: prompts.PREFERENCE,
    "multi_session": prompts.WHOLE_FACT,
    "temporal_reasoning": prompts.TIME_SPAN,
    "knowledge_update": prompts.NEWEST_FACT,
}
_LAYOUT = re.compile(r'"haystack_(?:sessions|dates|session_ids)\s*"\s*:', re.I)
_INDEX_FORMAT = 1  # Raise it with any change to what is read, so that stored indexes are made anew.
_WORTH_STORING = 20 * MEGABYTE


class _Index(BaseModel, defer_build=True):
    """All that a run needs before it ingests. A large file's index is kept in the cache."""

    format: int
    stamp: str
    sha256: str
    fingerprint: str
    spans: list[Span]
    questions: list[Question]


def _read(file: DatasetFile) -> Dataset | None:
    if not _LAYOUT.search(file.start):
        return None
    entries = LargeList(file.path)
    index = (_stored_index if file.path.stat().st_size > _WORTH_STORING else _index)(file, entries)

    def conversation(place: int) -> Conversation:
        return _entry(Node(entries.read(index.spans[place]), f"{file.path}: [{place}]"), place)[0]

    readers = {q.conversation: partial(conversation, n) for n, q in enumerate(index.questions)}
    return Dataset(
        name=file.name,
        sha256=index.sha256,
        fingerprint=index.fingerprint,
        conversations=LazyConversations(readers),
        questions={question.id: question for question in index.questions},
        benchmark=LONGMEMEVAL,
    )


def _stored_index(file: DatasetFile, entries: LargeList) -> _Index:
    stored = cache_folder() / "indexes" / f"{digest(str(file.path.resolve()))[:32]}.json"
    with suppress(SetupError, ValidationError):
        index = _Index.model_validate_json(read_bytes(stored))
        if (index.format, index.stamp) == (_INDEX_FORMAT, entries.stamp):
            return index
    index = _index(file, entries)
    with suppress(SetupError):  # Without a writable cache, each run reads the file once more.
        write_text(stored, index.model_dump_json())
    return index


def _index(file: DatasetFile, entries: LargeList) -> _Index:
    questions: dict[str, Question] = {}
    spans, hashes = [], []
    for place, (value, span) in enumerate(entries.scan()):
        node = Node(value, f"{file.path}: [{place}]")
        conversation, question = _entry(node, place)
        if conversation.id in questions:
            raise node.fail(f"the id {marking(question).source_id!r} is taken. Choose another")
        questions[conversation.id] = question
        spans.append(span)
        hashes.append(assistant.content_hash(conversation))
    return _Index(
        format=_INDEX_FORMAT,
        stamp=entries.stamp,
        sha256=file.sha256,
        fingerprint=assistant.fingerprint(hashes, questions.values()),
        spans=spans,
        questions=list(questions.values()),
    )


def _entry(node: Node, index: int) -> tuple[Conversation, Question]:
    fields = node.fields()
    source_id = fields["question_id"].text()
    # The official id ends in "_abs" where the right answer is to decline, so backends get a hash.
    identifier = f"history-{digest(source_id)[:10]}"
    conversation, turns, sessions = _history(fields, identifier, index)
    category = _category(fields["question_type"])
    answer = ", ".join(fields["answer"].texts())
    if source_id.lower().endswith("_abs"):
        # The file gives such a question evidence, but the official retrieval scores ignore it.
        known = Marking("abstain", explanation=answer or None, source_id=source_id)
        gold, turns = None, ()
    elif gold := answer:
        style: Style = "description" if category == _PREFERENCE else "fact"
        known = Marking(style, sessions=sessions, source_id=source_id)
    else:
        raise fields["answer"].fail("is empty. Fill it in")
    question = Question(
        id=question_id(identifier, category, 0),
        conversation=identifier,
        category=category,
        text=fields["question"].text(),
        gold=gold,
        evidence=turns,
        time=fields["question_date"].time(),
        _marking=known,
    )
    return conversation, question


def _history(
    fields: Fields, identifier: str, index: int
) -> tuple[Conversation, tuple[str, ...], tuple[str, ...]]:
    """The conversation, and the ids of its evidence turns and sessions."""
    cited = fields.texts("answer_session_ids")
    dates, ids, dialogues = (
        fields[f"haystack_{name}"].items() for name in ("dates", "session_ids", "sessions")
    )
    if not len(dates) == len(ids) == len(dialogues):
        raise fields.node.fail(
            "its three 'haystack' lists differ in length. Give each session one place"
        )
    times = [date.time() for date in dates]
    sessions, evidence_turns, evidence_sessions = [], [], []
    for number, place in enumerate(sorted(range(len(times)), key=times.__getitem__), 1):
        turns = []
        for position, message in enumerate(dialogues[place].items(), 1):
            role, text = assistant.role_and_text(message)
            if text:
                turns.append(assistant.turn(number, position, role, text))
                # The first test is for speed: most messages have only a role and content.
                if len(message.value) > 2 and _has_answer(message):
                    evidence_turns.append(turns[-1].id)
        sessions.append(assistant.session(number, times[place], turns))
        if turns and ids[place].text() in cited:
            evidence_sessions.append(sessions[-1].id)
    conversation = assistant.conversation(identifier, sessions, index)
    return conversation, tuple(evidence_turns), tuple(evidence_sessions)


def _has_answer(message: Node) -> bool:
    flag = message.fields().get("has_answer")
    return flag is not None and flag.text(may_be_empty=True).lower() in ("true", "1")


def _category(node: Node) -> str:
    name = re.sub(r"[\s-]", "_", node.text().lower())
    if name not in _RUBRICS:
        choices = ", ".join(_RUBRICS).replace("_", "-")
        raise node.fail(f"unknown type {brief(node.text(), 40)!r}. Use one of {choices}")
    return name


def _download(size: str, file: str, sha256: str) -> Download:
    commit = "98d7416c24c778c2fee6e6f3006e7a073259d48f"
    url = hugging_face("xiaowu0162/longmemeval-cleaned", commit, file)
    return Download(f"LongMemEval-{size}", file, url, sha256)


LONGMEMEVAL = Benchmark(
    name="longmemeval",
    title="LongMemEval",
    licence="MIT",
    sources={
        "longmemeval-s": _download(
            "S",
            "longmemeval_s_cleaned.json",
            "d6f21ea9d60a0d56f34a05b609c79c88a451d2ae03597821ea3d5a9678c3a442",
        ),
        "longmemeval-m": _download(
            "M",
            "longmemeval_m_cleaned.json",
            "9d79e5524794a2e6900a3aa9cb7d9152c5a3e8319c9a87c25494ba1eacee495f",
        ),
        "longmemeval-oracle": _download(
            "oracle",
            "longmemeval_oracle.json",
            "821a2034d219ab45846873dd14c14f12cfe7776e73527a483f9dac095d38620c",
        ),
    },
    read=_read,
    categories=tuple(_RUBRICS),
    answerer=Answering(prompts.CHAT_ANSWER),
    judge=Rubrics("longmemeval", _RUBRICS, decline=prompts.NO_ANSWER),
    task_averaged=True,
    abstentions_alone=True,
    all_evidence=True,
)
