"""LoCoMo, in its own layout or the flat one of Mem0's harness."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import groupby
from pathlib import Path

from .._grading import prompts
from .._grading.answerers import Answering
from .._grading.judges import Rubrics
from .._inputs.dataset_file import DatasetFile
from .._inputs.downloads import Download
from .._inputs.nodes import Node
from .._model import Conversation, Marking, Question, Session, Turn, question_id
from .._text import brief, digest
from .base import Benchmark, Dataset
from .chat_layouts import GOOD_ROW

# Published tables disagree on these names. The ids are the dataset's own.
_IDS = {"multi_hop": 1, "temporal": 2, "open_domain": 3, "single_hop": 4, "adversarial": 5}
_ADVERSARIAL = "adversarial"
_CATEGORY_NAMES = {str(number): name for name, number in _IDS.items()}
_MARKINGS = {
    "multi_hop": Marking("list"),
    "temporal": Marking("fact"),
    "open_domain": Marking("reasoned"),
    "single_hop": Marking("fact"),
    _ADVERSARIAL: Marking("decline"),
}
_QUESTION_LISTS = ("qa", "question", "questions")
_UNKNOWN_LAYOUT = (
    'this layout is not known. Write each conversation with its questions as {"conversation": '
    '[{"speaker": "Ana", "timestamp": "2024-05-08 13:56", "text": "I live in Oslo."}], "qa": '
    '[{"question": "Where does Ana live?", "answer": "Oslo", "category": "single_hop"}]}. '
    f"Or write each chat with an assistant as {GOOD_ROW}, and add --locomo-questions"
)
_TURN_ID = re.compile(r"D:?(\d{1,9}):(\d{1,9})", re.I)


def _read(file: DatasetFile) -> Dataset:
    root = file.root
    conversations: dict[str, Conversation] = {}
    questions: list[Question] = []
    for index, (key, entry) in enumerate(_entries(root)):
        if not index and not _is_entry(entry):
            raise root.fail(_UNKNOWN_LAYOUT)
        fields = entry.fields()
        identifier = fields["sample_id"].text() if "sample_id" in fields else key
        if identifier in conversations or not identifier.isprintable():
            raise entry.fail(f"the id {identifier!r} is taken or unprintable. Choose another")
        conversations[identifier] = _conversation(identifier, index, fields["conversation"])
        asked = fields.first(*_QUESTION_LISTS)
        questions += _questions(conversations[identifier], asked)
    if not questions:
        raise root.fail("it has no questions. Add some under 'qa'")
    return Dataset(
        name=file.name,
        sha256=file.sha256,
        fingerprint=_fingerprint(list(conversations.values()), questions),
        conversations=conversations,
        questions={question.id: question for question in questions},
        benchmark=LOCOMO,
    )


def _fingerprint(conversations: Sequence[Conversation], questions: Sequence[Question]) -> str:
    # Baselines store this, so it names its fields: a new attribute must not change it.
    turns = [
        (conversation.id, session.time.isoformat(), turn.id, turn.speaker, turn.text, turn.caption)
        for conversation in conversations
        for session in conversation.sessions
        for turn in session.turns
    ]
    return digest([turns, [(q.id, q.text, q.gold, q.evidence) for q in questions]])[:16]


def _entries(root: Node) -> list[tuple[str, Node]]:
    if isinstance(root.value, list):
        return [(f"conv-{index}", entry) for index, entry in enumerate(root.items())]
    if not isinstance(root.value, dict) or "conversation" in root.fields():
        return [("conv-0", root)]
    return [
        (f"conv-{key}" if key.isdigit() else key, Node(entry, f"{root.place}[{key!r}]"))
        for key, entry in root.value.items()
    ]


def _is_entry(node: Node) -> bool:
    names = node.fields().keys() if isinstance(node.value, dict) else set[str]()
    return "conversation" in names and not names.isdisjoint(_QUESTION_LISTS)


def _conversation(identifier: str, index: int, dialogue: Node) -> Conversation:
    flat = isinstance(dialogue.value, list)
    sessions = _one_spelling(
        list(_flat_sessions(dialogue) if flat else _numbered_sessions(dialogue))
    )
    if not sessions:
        raise dialogue.fail("it has no turns. Add a 'session_1'")
    turns = [turn for session in sessions for turn in session.turns]
    if repeated := [key for key, count in Counter(turn.id for turn in turns).items() if count > 1]:
        raise dialogue.fail(f"two turns have the id {repeated[0]!r}. Give each its own")
    fields = {} if flat else dialogue.fields()
    named = [fields[key].text() for key in ("speaker_a", "speaker_b") if key in fields]
    speakers = {name.casefold(): name for name in (*named, *(turn.speaker for turn in turns))}
    return Conversation(identifier, tuple(speakers.values()), sessions, index)


def _one_spelling(sessions: Sequence[Session]) -> tuple[Session, ...]:
    """Backends keep a store for each speaker, so "ANA" must not become a third one."""
    counts = Counter(turn.speaker for session in sessions for turn in session.turns)
    usual = {name.casefold(): name for name, _ in reversed(counts.most_common())}
    if len(usual) == len(counts):
        return tuple(sessions)
    return tuple(
        replace(s, turns=tuple(replace(t, speaker=usual[t.speaker.casefold()]) for t in s.turns))
        for s in sessions
    )


def _numbered_sessions(dialogue: Node) -> Iterator[Session]:
    fields = dialogue.fields()
    keys = [key for key in fields if re.fullmatch(r"session_\d{1,9}", key)]
    for number, key in sorted((int(key.removeprefix("session_")), key) for key in keys):
        if turns := fields[key].items():
            yield _session(number, fields[f"{key}_date_time"].time(), turns)


def _flat_sessions(dialogue: Node) -> Iterator[Session]:
    """The flat layout has no ids. Starting a session at each new time gives LoCoMo's own."""
    by_time = groupby(dialogue.items(), lambda turn: turn.fields()["timestamp"].time())
    for number, (time, turns) in enumerate(by_time, 1):
        yield _session(number, time, list(turns))


def _session(number: int, time: datetime, nodes: Sequence[Node]) -> Session:
    turns = []
    for place, node in enumerate(nodes, 1):
        fields = node.fields()
        caption = fields.get("blip_caption") or fields.get("caption")
        turns.append(
            Turn(
                id=fields["dia_id"].text() if "dia_id" in fields else f"D{number}:{place}",
                speaker=fields["speaker"].text(),
                text=fields["text"].text(may_be_empty=True),
                caption=(caption and caption.text(may_be_empty=True)) or None,
            )
        )
    return Session(f"session_{number}", time, tuple(turns))


def _questions(conversation: Conversation, entries: Node) -> Iterator[Question]:
    turn_ids = {turn.id for session in conversation.sessions for turn in session.turns}
    for number, node in enumerate(entries.items()):
        fields = node.fields()
        category = _category(fields["category"])
        # "adversarial_answer" is not read: it holds the wrong answer that the question invites.
        gold = ", ".join(fields.texts("answer"))
        if not gold and category != _ADVERSARIAL:
            raise node.fail("add the missing 'answer'. Only category 5 may go without")
        yield Question(
            id=question_id(conversation.id, category, number),
            conversation=conversation.id,
            category=category,
            text=fields["question"].text(),
            gold=gold or None,
            evidence=_evidence(fields.texts("evidence"), turn_ids),
            _marking=_MARKINGS[category],
        )


def _category(node: Node) -> str:
    spelt = re.sub(r"[\s-]", "_", node.text().lower()).removesuffix(".0")
    name = _CATEGORY_NAMES.get(spelt, spelt)
    if name not in _IDS:
        choices = ", ".join(f"{number} ({name})" for name, number in _IDS.items())
        raise node.fail(f"unknown category {brief(node.text())!r}. Use one of {choices}")
    return name


def _evidence(cited: Sequence[str], turn_ids: set[str]) -> tuple[str, ...]:
    """LoCoMo's evidence is sometimes joined, misspelt, or names no turn."""
    words = [
        word if word in turn_ids else _TURN_ID.sub(lambda m: f"D{int(m[1])}:{int(m[2])}", word)
        for entry in cited
        for word in ([entry] if entry in turn_ids else re.split(r"[;,\s]+", entry))
    ]
    return tuple(dict.fromkeys(word for word in words if word in turn_ids))


LOCOMO = Benchmark(
    name="locomo",
    title="LoCoMo",
    licence="CC BY-NC 4.0",
    sources={
        "locomo": Download(
            "LoCoMo",
            "locomo10.json",
            "https://raw.githubusercontent.com/snap-research/locomo/"
            "3eb6f2c585f5e1699204e3c3bdf7adc5c28cb376/data/locomo10.json",
            "79fa87e90f04081343b8c8debecb80a9a6842b76a7aa537dc9fdf651ea698ff4",
        ),
        "sample": lambda _: _read(DatasetFile(Path(__file__).with_name("sample.json"), "sample")),
    },
    read=_read,
    categories=tuple(_IDS),
    category_ids=_IDS,
    uncounted=(_ADVERSARIAL,),
    answerer=Answering(prompts.ANSWER),
    judge=Rubrics(decline=prompts.ADVERSARIAL),
)
