"""PersonaMem, whose questions have four options and come in the middle of a history."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from hashlib import sha256
from itertools import pairwise
from pathlib import Path

from .._errors import SetupError
from .._files import decode, read_bytes
from .._grading import choices
from .._grading.answerers import Answering
from .._grading.judges import RuleJudge
from .._grading.prompts import Prompt
from .._inputs.dataset_file import DatasetFile
from .._inputs.downloads import Download, folder_hash, hugging_face
from .._inputs.nodes import Node
from .._inputs.rows import FileRow, read_rows
from .._model import Conversation, Marking, Question, Session, question_id
from .._text import brief, digest, slug
from . import assistant
from .base import Benchmark, Dataset

_ANSWER = Prompt("""\
You are an assistant. Below is what you remember of your earlier chats with the user, who now writes
to you again. The options are replies that you could give. The best one agrees with what the user
has told you, and with their present preferences where these have changed.

<memories>
{context}
</memories>

Question: {question}""")
_FILE = re.compile(r"(?:questions_(\d+[km])\.csv|shared_contexts_(\d+[km])\.jsonl)(?:\.gz)?", re.I)
_SPEAKER = re.compile(r"\A(?:User|Assistant):\s*")
_CUT = "end_index_in_shared_context"
_NO_DATE = datetime(2000, 1, 1)
"""PersonaMem has no dates, but every session needs a time. The manual names this day."""


def _tier(file: Path) -> str | None:
    match = _FILE.fullmatch(file.name)
    return (match[1] or match[2]).lower() if match else None


def _pair(path: Path) -> tuple[Path, Path]:
    """The files of questions and of histories: in a folder, or beside the one that is named."""
    folder = path if path.is_dir() else path.parent
    found = sorted(filter(_tier, folder.glob("*")), key=lambda file: file.name.lower())
    tier = _tier(found[0] if path.is_dir() else path)
    files = [file for file in found if _tier(file) == tier]
    if path.is_dir() and files != found:
        raise SetupError(f"{path} holds several tiers. Name one's file, such as {files[0].name}.")
    questions = [file for file in files if ".csv" in file.name.lower()]
    histories = [file for file in files if file not in questions]
    if not (questions and histories):
        raise SetupError(
            f"{path}: PersonaMem needs both questions_{tier}.csv and shared_contexts_{tier}.jsonl. "
            "Put them in one folder."
        )
    return questions[0], histories[0]


def _read(file: DatasetFile) -> Dataset | None:
    if not any(map(_tier, file.path.glob("*") if file.path.is_dir() else [file.path])):
        return None
    sheet, logs = _pair(file.path)
    data = read_bytes(logs)
    lines = Node.parse(decode(data, logs), logs).each()
    histories = {key: node for line in lines for key, node in line.fields(str).items()}
    asked: dict[str, list[FileRow]] = defaultdict(list)
    for row in read_rows(sheet, ["user_question_or_message"], "Use PersonaMem's own columns."):
        context = row.cell("shared_context_id")
        if context.text() not in histories:
            raise context.fail(f"{logs.name} lacks it. Use the files of one tier")
        asked[context.text()].append(row)

    conversations: dict[str, Conversation] = {}
    questions: list[Question] = []
    for index, key in enumerate(sorted(asked)):
        identifier, messages = f"history-{digest(key)[:10]}", histories[key].items()
        cuts = [_cut(row.cell(_CUT), len(messages)) for row in asked[key]]
        sessions, seen = _sessions(messages, cuts)
        conversations[identifier] = assistant.conversation(identifier, sessions, index)
        for number, (row, cut) in enumerate(zip(asked[key], cuts, strict=True)):
            if cut not in seen:
                raise row.cell(_CUT).fail("nothing is said before it. Give a later one")
            questions.append(_question(row, identifier, number, seen[cut]))

    known = assistant.fingerprint([*map(assistant.content_hash, conversations.values())], questions)
    hashes = (sha256(content).hexdigest() for content in (read_bytes(sheet), data))
    names = sorted({question.category for question in questions})
    return Dataset(
        name=file.name,
        sha256=folder_hash(hashes),
        fingerprint=digest([known, [(q.after, q.options) for q in questions]])[:16],
        conversations=conversations,
        questions={question.id: question for question in questions},
        benchmark=replace(PERSONAMEM, categories=names),
    )


def _cut(cell: Node, messages: int) -> int:
    """How many messages the question sees."""
    number = re.fullmatch(r"(\d{1,9})(?:\.0)?", cell.text())
    if not number or int(number[1]) > messages:
        raise cell.fail(f"expected a number of messages, up to this history's {messages}")
    return int(number[1])


def _sessions(
    messages: Sequence[Node], cuts: Collection[int]
) -> tuple[list[Session], dict[int, str]]:
    """The sessions, and for each cut the id of the last session before it.

    A system message opens a session, and a cut inside one splits it. That message is the user's
    profile, which is given once, since its copies would crowd a search's results.
    """
    roles = (message.fields()["role"].text().lower() for message in messages)
    openings = {place for place, role in enumerate(roles) if role == "system"}
    sessions: list[Session] = []
    seen, profile = {}, None
    for start, end in pairwise(sorted({0, *openings, *cuts, len(messages)})):
        said = []
        for place in range(start, end):
            if place not in openings:
                said.append(assistant.role_and_text(messages[place]))
            elif (text := messages[place].fields()["content"].text(may_be_empty=True)) != profile:
                profile = text
                said.append(("user", profile))
        if said := [(role, bare) for role, text in said if (bare := _SPEAKER.sub("", text))]:
            number = len(sessions) + 1
            turns = (assistant.turn(number, n, *message) for n, message in enumerate(said, 1))
            sessions.append(assistant.session(number, _NO_DATE + timedelta(minutes=number), turns))
        if sessions:
            seen[end] = sessions[-1].id
    return sessions, seen


def _question(row: FileRow, conversation: str, number: int, after: str) -> Question:
    options = _options(row.cell("all_options"))
    answer = row.cell("correct_answer")
    labels = [choices.label(place) for place in range(len(options))]
    if (label := f"({answer.text().strip('()').lower()})") not in labels:
        raise answer.fail(f"{brief(answer.text(), 40)!r} is not one of {' '.join(labels)}")
    category = slug(row.cell("question_type").text()).replace("-", "_") or "general"
    return Question(
        id=question_id(conversation, category, number),
        conversation=conversation,
        category=category,
        text=_SPEAKER.sub("", row.cell("user_question_or_message").text()),
        gold=options[labels.index(label)],
        after=after,
        options=options,
        # A right answer is a letter, so it shares no words with the gold one.
        _marking=Marking("description", source_id=row.cell("question_id").text()),
    )


def _options(cell: Node) -> tuple[str, ...]:
    options = cell.literal().texts()
    if len(options) < 2 or any(not o.startswith(choices.label(n)) for n, o in enumerate(options)):
        raise cell.fail("expected a list such as ['(a) Tea', '(b) Coffee']")
    return tuple(options)


def _download(tier: str, *hashes: str) -> Download:
    url = hugging_face("bowen-upenn/PersonaMem-v1", "73dfd752d477d0c466cd441f1669397f5726d7ab")
    files = (f"questions_{tier}.csv", f"shared_contexts_{tier}.jsonl")
    return Download(f"PersonaMem {tier}", f"personamem-{tier}", url, folder_hash(hashes), files)


PERSONAMEM = Benchmark(
    name="personamem",
    title="PersonaMem",
    licence="MIT",
    sources={
        "personamem-32k": _download(
            "32k",
            "cccd34cf53e0bc4d9536c04cff5ca045156d9a4e227e83327112482840bbc93c",
            "217247ebfec9e8442fc53570c795ab69f21aad08745f7de78d9beab51b122d4a",
        ),
        "personamem-128k": _download(
            "128k",
            "f0e137c3167fadbffbce5be2786105283c3299972c4ac1f158939155fd1578a7",
            "733cc009e84a138b386c9e40adea741565db01074f73af4058fd039b42951726",
        ),
    },
    read=_read,
    categories=(),  # Their names differ by tier, so the questions give them.
    answerer=Answering(_ANSWER),
    judge=RuleJudge("choice", 1, lambda attempt: choices.mark(attempt.question, attempt.answer)),
    dated=False,
    notes=(
        "PersonaMem marks no evidence, so there is no recall or coverage. An offline run measures "
        "the speed and size of searches, but its choices go by shared words and say little.",
    ),
)
