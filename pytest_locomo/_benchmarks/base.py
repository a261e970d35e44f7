"""What every benchmark has."""

from collections.abc import Mapping
from dataclasses import dataclass

from .._model import Conversation, Question
from .._prompt import Prompt
from .._provenance import Provenance


@dataclass(frozen=True)
class Category:
    name: str
    """In lower case with underscores, since it is also a marker."""
    id: int | None = None
    """The number by which published tables know it, if any."""
    counts: bool = True
    """Whether its questions are part of the overall score."""


@dataclass(frozen=True)
class Benchmark:
    name: str
    title: str
    categories: Mapping[str, Category]
    """By name, in the order of a table's rows."""
    answer_prompt: Prompt

    def counts(self, question: Question) -> bool:
        return self.categories[question.category].counts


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

    @property
    def provenance(self) -> Provenance:
        return Provenance(
            benchmark=self.benchmark.name,
            dataset=self.name,
            dataset_sha256=self.sha256,
            dataset_fingerprint=self.fingerprint,
        )
