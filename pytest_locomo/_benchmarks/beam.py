"""BEAM, from its repository's folders or from the rows that Hugging Face has."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from hashlib import sha256
from pathlib import Path

from .._errors import SetupError
from .._files import decode
from .._grading import prompts
from .._grading.answerers import Answering
from .._grading.judges import Rubrics
from .._inputs.dataset_file import DatasetFile
from .._inputs.downloads import Download, folder_hash, hugging_face
from .._inputs.folders import Files, files_in, is_folder
from .._inputs.nodes import Node
from .._model import Conversation, Marking, Question, Session, Style, question_id
from .._text import brief
from . import assistant
from .base import Benchmark, Dataset, LazyConversations

_STYLES: dict[str, Style] = {
    "abstention": "abstain",
    "contradiction_resolution": "fact",
    "event_ordering": "fact",
    "information_extraction": "fact",
    "instruction_following": "description",
    "knowledge_update": "fact",
    "multi_session_reasoning": "fact",
    "preference_following": "description",
    "summarization": "fact",
    "temporal_reasoning": "fact",
}
CHAT_FILE = "chat.json"
QUESTIONS_FILE = "probing_questions/probing_questions.json"
_NAMES = (CHAT_FILE, Path(QUESTIONS_FILE).name)
_REFERENCES = ("answer", "ideal_response", "ideal_answer", "ideal_summary", "expected_compliance")
# Left by the program that wrote the chats, such as "->-> 2,N/A".
_RESIDUE = re.compile(r"->->\s*(?:[\d\s,)]|N/A)*\Z")

_Chat = tuple[str, Callable[[], Node], Node]
"""A chat's name, what reads its batches, and its questions."""


def _read(file: DatasetFile) -> Dataset | None:
    path = file.path
    if path.name == CHAT_FILE and (path.parent / QUESTIONS_FILE).exists():
        path = path.parent
    files = files_in(path, lambda each: each.name in _NAMES) if is_folder(path) else {}
    if any(each.name == CHAT_FILE for each in files):
        chats, file_hash = _in_folder(path, files)
    elif "probing_questions" in file.keys:
        chats, file_hash = list(map(_in_row, file.rows)), file.sha256
    else:
        return None
    readers: dict[str, Callable[[], Conversation]] = {}
    hashes = []
    questions: list[Question] = []
    for index, (name, batches, asked) in enumerate(chats):
        if (key := f"chat-{name}") in readers or not key.isprintable():
            raise asked.fail(f"the id {key!r} is taken or unprintable. Choose another")
        sessions, turn_ids = _sessions(batches())
        hashes.append(assistant.content_hash(assistant.conversation(key, sessions, index)))
        questions += _questions(key, asked, turn_ids)
        readers[key] = partial(_conversation, key, batches, index)
    if not questions:
        raise SetupError(f"{file.name} has no questions. Copy it again.")
    return Dataset(
        name=file.name,
        sha256=file_hash,
        fingerprint=assistant.fingerprint(hashes, questions),
        conversations=LazyConversations(readers),
        questions={question.id: question for question in questions},
        benchmark=BEAM,
    )


def _in_folder(folder: Path, files: Files) -> tuple[list[_Chat], str]:
    """The chats, and one hash of their files."""
    homes = [path.parent for path in files if path.name == CHAT_FILE]
    if len(tiers := sorted({str(home.parent) for home in homes})) > 1:
        raise SetupError(
            f"{folder} holds several sets of chats. Name one: {brief(', '.join(tiers))}"
        )

    def parsed(path: Path) -> Node:
        return Node.parse(decode(files[path](), path), path)

    chats: list[_Chat] = []
    hashes: list[str] = []
    for home in sorted(homes, key=lambda home: (len(home.name), home.name)):  # 9 before 10.
        chat, asked = home / CHAT_FILE, home / QUESTIONS_FILE
        if asked not in files:
            raise SetupError(f"{home} lacks {QUESTIONS_FILE}. Copy the chat's whole folder.")
        chats.append((home.absolute().name, partial(parsed, chat), parsed(asked)))
        hashes += (sha256(files[path]()).hexdigest() for path in (chat, asked))
    return chats, folder_hash(hashes)


def _in_row(row: Node) -> _Chat:
    fields = row.fields()
    asked = fields["probing_questions"]
    if isinstance(asked.value, str):
        asked = asked.literal()
    return fields["conversation_id"].text(), lambda: fields["chat"], asked


def _conversation(identifier: str, batches: Callable[[], Node], index: int) -> Conversation:
    return assistant.conversation(identifier, _sessions(batches())[0], index)


def _sessions(chat: Node) -> tuple[list[Session], dict[str, str]]:
    """The sessions, and the turn's id for each of BEAM's message ids."""
    sessions, time = [], None
    turn_ids: dict[str, str] = {}
    for number, batch in enumerate(chat.items(), 1):
        messages = list(_messages(batch))
        dated = (node.fields() for node in (batch, *messages) if isinstance(node.value, dict))
        anchors = (fields["time_anchor"] for fields in dated if "time_anchor" in fields)
        time = next((a.time() for a in anchors if a.value not in ("", "None")), time)
        if time is None:
            raise batch.fail("add the missing 'time_anchor' to its first message")
        turns = []
        for place, message in enumerate(messages, 1):
            role, text = assistant.role_and_text(message)
            if text := _RESIDUE.sub("", text).rstrip():
                turns.append(assistant.turn(number, place, role, text))
                turn_ids.setdefault(_message_id(message.fields()["id"]), turns[-1].id)
        sessions.append(assistant.session(number, time, turns))
    if not turn_ids:
        raise chat.fail("it has no messages. Copy it again")
    return sessions, turn_ids


def _messages(batch: Node) -> Iterator[Node]:
    if isinstance(batch.value, dict):
        fields = batch.fields()
        if any(key.startswith("plan-") for key in fields):
            raise batch.fail("BEAM's 10M tier is not supported. Use 100K, 500K or 1M")
        batch = fields["turns"]
    for exchange in batch.items():
        yield from exchange.each()


def _questions(conversation: str, asked: Node, turn_ids: dict[str, str]) -> Iterator[Question]:
    by_ability = asked.fields()
    if unknown := by_ability.keys() - _STYLES.keys():
        raise by_ability[min(unknown)].fail(f"unknown ability. Use one of {', '.join(_STYLES)}")
    entries = [(a, node) for a in _STYLES if a in by_ability for node in by_ability[a].items()]
    for number, (ability, node) in enumerate(entries):
        fields = node.fields()
        style = _STYLES[ability]
        if not (items := tuple(fields["rubric"].texts())):
            raise fields["rubric"].fail("is empty. Fill it in")
        references = (", ".join(fields.texts(key)) for key in _REFERENCES)
        gold = next(filter(None, references), "; ".join(items))
        cited = _leaves(fields["source_chat_ids"]) if "source_chat_ids" in fields else ()
        yield Question(
            id=question_id(conversation, ability, number),
            conversation=conversation,
            category=ability,
            text=fields["question"].text(),
            gold=None if style == "abstain" else gold,
            evidence=tuple(dict.fromkeys(turn_ids[key] for key in cited if key in turn_ids)),
            _marking=Marking(style, items=items),
        )


def _leaves(node: Node) -> Iterator[str]:
    """Evidence is a list of ids, a list of lists, or an object of lists."""
    if isinstance(node.value, dict | list):
        for child in node.fields().values() if isinstance(node.value, dict) else node.items():
            yield from _leaves(child)
    elif node.value is not None:
        yield _message_id(node)


def _message_id(node: Node) -> str:
    """pandas turns a column of integers that has a gap into floats, so 7 may come as 7.0."""
    return node.text(may_be_empty=True).removesuffix(".0")


def _folder(tier: str, chats: int, sha256: str) -> Download:
    url = (
        "https://raw.githubusercontent.com/mohammadtavakoli78/BEAM/"
        f"b2a3ee8ba12d68f83143dda191097dc3e028ddd3/chats/{tier}"
    )
    files = (f"{n}/{name}" for n in range(1, chats + 1) for name in (CHAT_FILE, QUESTIONS_FILE))
    return Download(f"BEAM {tier}", f"beam-{tier.lower()}", url, sha256, tuple(files))


BEAM = Benchmark(
    name="beam",
    title="BEAM",
    licence="CC BY-SA 4.0",
    sources={
        "beam-100k": _folder(
            "100K", 20, "b5d6827bb5f5d0651437c927c9b52cb4d7ef95b679033041e7f7ee242031b5dc"
        ),
        "beam-500k": _folder(
            "500K", 35, "fa8c95a373cdad3f13801b2cb6fb280fd9efc412bdd83959490cbd6a94035369"
        ),
        "beam-1m": Download(
            "BEAM 1M",
            "beam-1m.parquet",
            hugging_face(
                "Mohammadta/BEAM",
                "3205395e897e7318c7b094ef4e6047b9b82dbb03",
                "data/1M-00000-of-00001.parquet",
            ),
            "41b5acbbb55a586b1305514ef9d9fb03365d9b3331b598a1c2dd7603d93ef533",
        ),
    },
    read=_read,
    categories=tuple(_STYLES),
    answerer=Answering(prompts.BEAM_ANSWER),
    judge=Rubrics("beam", dict.fromkeys(_STYLES, prompts.RUBRIC_ITEM)),
    part_marks=True,
    task_averaged=True,
    notes=(
        "This variant of BEAM gives each rubric item 0, 0.5 or 1, in event ordering too, where "
        "the official script ranks by Kendall's tau. A question's score is the mean of its items, "
        "and it is correct from 0.5 up.",
    ),
)
