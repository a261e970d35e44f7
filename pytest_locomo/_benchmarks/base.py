"""What a benchmark declares, and the dataset that its reader returns."""

from collections import UserDict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from .._grading.answerers import Answerer, AnswererChoice
from .._grading.judges import Attempt, Judge, JudgeChoice
from .._inputs.dataset_file import DatasetFile
from .._inputs.downloads import Download
from .._model import Conversation, Question
from .._notes import Note
from .._provenance import Provenance

HALVES = ("tuning", "holdout")

Source = Download | Callable[[int], "Dataset"]
"""Pinned files to fetch, or a function that makes the dataset from ``--locomo-seed``."""


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    """All that is particular to one benchmark. ``registry.BENCHMARKS`` lists them."""

    name: str
    title: str
    licence: str | None
    """The licence of its data. None where the data is the user's own."""
    sources: Mapping[str, Source] = field(default_factory=dict)
    """By the name that ``--locomo-dataset`` takes."""
    read: Callable[[DatasetFile], "Dataset | None"] | None = None
    """Reads a user's file, or returns None if the file is in another benchmark's layout."""
    takes_questions: bool = False
    """Whether the questions come from ``--locomo-questions``, and not from the file."""
    categories: Sequence[str]
    """In a table's order, and in lower case with underscores, since each is also a marker."""
    category_ids: Mapping[str, int] = field(default_factory=dict)
    """The numbers by which published tables know them, if any."""
    uncounted: Sequence[str] = ()
    """The categories that the overall score leaves out."""
    answerer: Callable[[AnswererChoice], Answerer]
    judge: Callable[[JudgeChoice], Judge]
    cause: Callable[[Attempt], str | None] | None = None
    """Names the cause of a wrong answer, in a benchmark whose rules can tell it."""
    max_context: int | None = None
    """The default of ``--locomo-max-context``."""
    grows: bool = False
    """Whether users add and edit its questions, so that a baseline pairs them by their content."""
    dated: bool = True
    """False if its sessions' times only give their order. No memory's time is then kept."""
    part_marks: bool = False
    """Whether a question's score can lie between 0 and 1."""
    task_averaged: bool = False
    """Whether the mean of the categories' scores is reported beside the mean of all questions."""
    abstentions_alone: bool = False
    """Whether the questions without an answer, which count in their own categories and overall,
    are also shown together in a row named "abstention"."""
    all_evidence: bool = False
    """Whether its official retrieval figure is the share of searches that found all evidence."""
    notes: tuple[str, ...] = ()
    """What every report should say about how it is scored here."""

    def counts(self, question: Question) -> bool:
        return question.category not in self.uncounted


def sessions_until(conversation: Conversation, after: str | None) -> int:
    """How many sessions there are up to and including this one. None stands for the last."""
    ids = [session.id for session in conversation.sessions]
    return len(ids) if after is None else ids.index(after) + 1


class LazyConversations(UserDict[str, Any]):
    """Reads a conversation anew at each look-up, so a large dataset is never all in memory."""

    def __getitem__(self, key: str) -> Any:
        return self.data[key]()


@dataclass(frozen=True)
class Dataset:
    name: str
    sha256: str
    fingerprint: str
    """A hash of what was read, which survives saving the file another way."""
    conversations: Mapping[str, Conversation]
    """A large dataset reads each from its file when asked, so keep few of them."""
    questions: dict[str, Question]
    benchmark: Benchmark
    notes: tuple[Note, ...] = ()
    """What the report should say about this data."""
    partners: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For a conversation, the others that must be in the same backend before it is searched."""
    private: bool = False
    """Whether each conversation is one owner's real chats, which no other owner may be shown."""
    planted: Collection[str] = ()
    """The invented values in generated chats. Each belongs to the one user who says it."""

    @property
    def has_users(self) -> bool:
        """Whether one conversation's text in another's results is a leak."""
        return self.private or bool(self.planted)

    def history(self, question: Question) -> Conversation:
        """Its conversation, as far as the question may see it."""
        whole = self.conversations[question.conversation]
        return replace(whole, sessions=whole.sessions[: sessions_until(whole, question.after)])

    @cached_property
    def places(self) -> dict[str, int]:
        """Each conversation's ``index``, without reading it."""
        return {key: place for place, key in enumerate(self.conversations)}

    def half(self, conversation: str) -> str:
        """One of ``HALVES``. They alternate, so a file sorted by category splits evenly."""
        return HALVES[self.places[conversation] % 2]

    @property
    def provenance(self) -> Provenance:
        return Provenance(
            benchmark=self.benchmark.name,
            dataset=self.name,
            dataset_sha256=self.sha256,
            dataset_fingerprint=self.fingerprint,
        )
