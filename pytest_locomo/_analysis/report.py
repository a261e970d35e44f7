"""The document that ``report.json`` holds. Whatever was not measured is None."""

from datetime import datetime
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from .._errors import SetupError
from .._files import check_format
from .._grading.retrieval import Level
from .._inputs.answers import AnswerFile
from .._model import ADVERSARIAL
from .._provenance import Provenance

FORMAT = 1
FILE_NAME = "report.json"


class Metrics(BaseModel):
    f1: float | None = None
    bleu: float | None = None
    paper_f1: float | None = None
    hit: float | None = None
    recall: float | None = None
    precision: float | None = None
    mrr: float | None = None
    ndcg: float | None = None


class Scores(Metrics):
    id: int | None = None
    count: int
    judge: float | None = None
    judge_interval: tuple[float, float] | None = None
    retrieval_count: int = 0


class Entry(Metrics):
    """One question. With neither ``correct`` nor ``error``, the run never got to it."""

    id: str
    conversation: str
    conversation_index: int = 0
    category: str
    question: str
    gold: str | None
    answer: str | None = None
    correct: bool | None = None
    reason: str | None = None
    error: str | None = None
    votes: list[bool] = []
    cause: str | None = None
    disputed: bool = False
    evidence: list[str] = []
    missed: list[str] | None = None
    memories: list[int] | None = None
    """Places in the report's ``memories``, best first."""
    relevant: list[int] = []
    """Places in this entry's ``memories``."""
    search_seconds: float | None = None
    answer_seconds: float | None = None
    judge_seconds: float | None = None

    @property
    def outcome(self) -> str:
        if self.correct is None:
            return "error" if self.error else "ungraded"
        return "correct" if self.correct else "wrong"


class FoundMemory(BaseModel):
    text: str
    time: datetime | str | None
    sources: list[str]


class Spread(BaseModel):
    count: int
    mean: float
    p50: float
    p95: float


class Usage(BaseModel):
    calls: int
    cached_calls: int
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None


class Ingestion(BaseModel):
    conversations: int
    seconds: float


class Rows(BaseModel):
    """How a file's rows joined the dataset."""

    matched: int
    missing: list[str]
    extra: list[str]
    unmatched: list[str]

    @classmethod
    def of(cls, file: AnswerFile) -> Self:
        return cls(
            matched=len(file.answers),
            missing=file.missing,
            extra=file.extra,
            unmatched=file.unmatched,
        )


class Check(BaseModel):
    gate: str
    passed: bool
    detail: str


class Pairing(BaseModel):
    """Two runs on the questions that both graded, from the first one's side."""

    count: int
    difference: float
    interval: tuple[float, float] | None
    wins: int
    losses: int
    p_value: float
    won: list[str]
    lost: list[str]


class Report(BaseModel):
    format: int = FORMAT
    run: str
    complete: bool
    selected: int
    graded: int
    errors: int
    subset: str | None = None
    stopped: str | None = None
    finish_command: str | None = None
    settings: Provenance
    overall: Scores
    categories: dict[str, Scores]
    undisputed: Scores | None = None
    retrieval_level: Level | None = None
    causes: dict[str, int] = {}
    judge_disagreement: float | None = None
    measures: dict[str, Spread | None] = {}
    usage: dict[str, Usage] = {}
    ingestion: Ingestion | None = None
    rows: Rows | None = None
    gates: list[Check] = []
    baseline: Pairing | None = None
    notes: list[str] = []
    questions: list[Entry]
    memories: list[FoundMemory] = []
    turns: dict[str, dict[str, str]] = {}
    """The text of the evidence, by conversation and turn."""

    @classmethod
    def load(cls, document: Any, path: Path) -> Self:
        check_format(document.get("format") if isinstance(document, dict) else None, FORMAT, path)
        try:
            return cls.model_validate(document)
        except ValidationError as error:
            raise damaged(path, error) from None

    def verdicts(self) -> dict[str, bool]:
        """Those that the overall score counts."""
        return {
            entry.id: entry.correct
            for entry in self.questions
            if entry.correct is not None and entry.category != ADVERSARIAL
        }


def damaged(path: Path, error: ValidationError) -> SetupError:
    first = error.errors()[0]
    place = ".".join(map(str, first["loc"]))
    return SetupError(f"{path} is damaged at {place}: {first['msg']}. Make it again.")
