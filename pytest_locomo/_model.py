"""The nouns of the benchmark."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal


@dataclass(frozen=True, slots=True)
class Turn:
    """One message. ``str(turn)`` has the speaker, the text and the caption of any image."""

    id: str
    speaker: str
    text: str
    caption: str | None = None
    role: str | None = None
    """In a chat with an assistant, "user" or "assistant". None between people."""

    def __str__(self) -> str:
        image = f" [image: {self.caption}]" if self.caption else ""
        return f"{self.speaker}: {self.text}{image}"


@dataclass(frozen=True, slots=True)
class Session:
    id: str
    time: datetime
    turns: Sequence[Turn]


@dataclass(frozen=True, slots=True)
class Conversation:
    id: str
    speakers: Sequence[str]
    sessions: Sequence[Session]
    index: int = 0
    """Its place in the dataset, by which other harnesses know it."""


@dataclass(frozen=True, slots=True)
class Memory:
    """What a search found. ``sources`` are the ids of the turns or sessions it came from."""

    text: str
    time: datetime | str | None = None
    sources: Sequence[str] = ()

    def __post_init__(self) -> None:
        sources = (self.sources,) if isinstance(self.sources, str) else self.sources or ()
        object.__setattr__(self, "sources", tuple(map(str, sources)))


@dataclass(frozen=True, slots=True)
class Answer:
    """An agent's answer. With the memories that it drew on, its retrieval is scored too."""

    text: str
    memories: Sequence[Memory] = ()


Style = Literal["fact", "list", "reasoned", "description", "decline", "abstain"]


@dataclass(frozen=True, slots=True)
class Marking:
    """What grading knows about a question, beyond its public fields. Get it with ``marking``."""

    style: Style = "fact"
    """What the gold answer is: a fact, facts between commas, a fact with its reason after a
    semicolon, or a description of a good answer. There is none with "decline", where the question
    assumes something false, or with "abstain", where the conversation does not tell."""
    explanation: str | None = None
    """Why the question cannot be answered."""
    items: tuple[str, ...] = ()
    """The rubric items, where the score is the mean of a mark for each."""
    sessions: tuple[str, ...] = ()
    """The ids of the sessions that hold the answer, where the dataset names them. Some of them
    may have no turn in ``evidence``."""
    source_id: str | None = None
    """The question's id in its own dataset. It can give the answer away, so no backend sees it."""
    story: tuple[str, ...] = ()
    """What was said and when, in a generated benchmark. A failure's reason then tells it all."""
    forbidden_as: str | None = None
    """The cause to give if a forbidden text of the user's own comes back."""


@dataclass(frozen=True, slots=True)
class Question:
    id: str
    conversation: str
    category: str
    text: str
    gold: str | None
    """None where the right answer is to decline."""
    evidence: tuple[str, ...] = ()
    """The ids of the turns that hold the answer."""
    time: datetime | None = None
    """When it is asked, if the benchmark says."""
    after: str | None = None
    """The id of the last session that is ingested before it is asked. None is all of them."""
    forbidden: tuple[str, ...] = ()
    """Texts that neither the memories nor the answer may hold."""
    options: tuple[str, ...] = ()
    """The answers to choose from, in a benchmark that gives them."""
    _marking: Marking = field(default=Marking(), repr=False, compare=False, kw_only=True)


def marking(question: Question) -> Marking:
    return question._marking


def unanswerable(question: Question) -> bool:
    """Whether the right answer is to decline, or to correct the question."""
    return question.gold is None or marking(question).style in ("decline", "abstain")


def has_wording(question: Question) -> bool:
    """Whether a right answer can be expected to share words with the gold answer."""
    return not unanswerable(question) and marking(question).style != "description"


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    """What became of one question. Whatever was not measured is None."""

    question: Question
    namespace: str | None = None
    memories: tuple[Memory, ...] | None = None
    answer: str | None = None
    correct: bool | None = None
    reason: str | None = None
    f1: float | None = None
    bleu: float | None = None
    paper_f1: float | None = None
    search_seconds: float | None = None
    answer_seconds: float | None = None
    judge_seconds: float | None = None
    score: float | None = None
    """From 0 to 1. It lies between them only in a benchmark that gives part marks."""
    clean: bool | None = None
    """Whether nothing forbidden came back. None where nothing is forbidden."""


PASS_MARK = 0.5
"""With part marks, an answer is correct from this score up."""

DIAGNOSED_DEPTH = 50
"""How many memories ``--locomo-diagnose`` asks for, to rank one that a search missed."""

MEASUREMENTS = (
    *("correct", "f1", "bleu", "paper_f1"),
    *("search_seconds", "answer_seconds", "judge_seconds"),
)
"""The fields of a result that both a test's properties and the report carry."""


@dataclass(frozen=True)
class Exposure:
    """Something that came back and must not have. With an ``owner``, it is a leak."""

    memory: int | None
    """The memory's place in the search, from 0. None is the answer."""
    text: str
    """The forbidden text, planted value or message that was recognised."""
    quote: str
    """What came back, around that text."""
    owner: str | None = None
    """The other user, who on ``day`` wrote what ``said`` quotes."""
    day: str | None = None
    said: str | None = None

    @property
    def holder(self) -> str:
        return "the answer" if self.memory is None else f"memory {self.memory + 1}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Record(Result):
    """A result with what only the report needs."""

    error: str | None = None
    ingest_seconds: float | None = None
    """How long it took to ingest the history that the question saw."""
    votes: tuple[bool, ...] = ()
    items: Sequence[tuple[float, str]] = ()
    """The mark and the reason for each of the question's rubric items."""
    relevant: tuple[int, ...] | None = None
    lacking: tuple[str, ...] | None = None
    """Offline, lines on what its search missed. None where the verdict decides its test."""
    not_stored: tuple[str, ...] | None = None
    """The missed evidence turns that even a search for their own text did not bring back."""
    ranks: dict[str, int | None] | None = None
    """Where a deeper search for the question put each of the other missed turns, if it did."""
    exposures: tuple[Exposure, ...] = ()
    """What the backend's raw reply held, where cutting or masking it may have hidden that."""
    leaks: tuple[Exposure, ...] | None = None
    """None where the dataset has no other users."""
    unwanted: str | None = None
    """If something came back that must not, the cause, which names the text."""
    foreign: frozenset[int] = frozenset()
    """The places of the memories that are another owner's."""

    @property
    def falls_short(self) -> bool:
        """Whether its test fails, which follows the run's headline."""
        return self.correct is False if self.lacking is None else bool(self.lacking)


def question_id(conversation: str, category: str, number: int) -> str:
    return f"{conversation}-{category}-q{number:03d}"


def question_number(identifier: str) -> int:
    return int(identifier.rpartition("-q")[2])
