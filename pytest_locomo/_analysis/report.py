"""The document that ``report.json`` holds. Whatever was not measured is None."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ValidationError, field_serializer

from .._benchmarks.base import Benchmark
from .._errors import SetupError
from .._files import check_format
from .._grading.retrieval import Level
from .._notes import Labels, Note, StoredNote, labels_of
from .._provenance import Provenance
from .checks import AnyCheck
from .metrics import FREE_METRICS
from .pairing import BaselineChange
from .scores import ABSTENTION, MEASURES, OVERALL, Entry, Scores, Spread
from .statistics import mean
from .upgrade import upgrade

FORMAT = 1
FILE_NAME = "report.json"


class BenchmarkFacts(BaseModel):
    """What a reader must know of the benchmark."""

    name: str = "locomo"
    title: str = "LoCoMo"
    uncounted: list[str] = ["adversarial"]
    """The categories that the overall score leaves out."""
    headline: str = "judge"
    task_averaged: bool = False
    """Whether the mean of the categories is one of its official figures."""
    all_evidence: bool = False
    """Whether ``recall_all`` is its official retrieval figure."""
    notes: list[str] = []
    """How it is scored here, which a published table must say too."""


@dataclass(slots=True)  # A report has thousands, and a model takes ten times the room.
class FoundMemory:
    text: str
    time: datetime | str | None
    sources: list[str]


class Usage(BaseModel):
    calls: int
    cached_calls: int
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    """What was paid."""
    uncached_cost: float | None = None
    """What the phase would cost with nothing in the cache."""


class IngestionTotals(BaseModel):
    conversations: int
    seconds: float


class Rows(BaseModel):
    """How a file's rows joined the dataset."""

    matched: int
    missing: list[str]
    extra: list[str]
    unmatched: list[str]


class Report(BaseModel, extra="allow"):
    """It keeps the keys that it does not know, so that a stored report is shown whole."""

    format: int = FORMAT
    run: str
    benchmark: BenchmarkFacts = BenchmarkFacts()
    date: datetime | None = None
    command: str | None = None
    commit: str | None = None
    """The git commit of the user's project."""
    has_real_chats: bool = False
    """Whether it quotes a team's own logs."""
    complete: bool
    selected: int
    graded: int
    errors: int
    subset: str | None = None
    whole_command: str | None = None
    """For a subset, the command that runs every question."""
    stopped: str | None = None
    finish_command: str | None = None
    mixed: list[str] = []
    """Why its results do not all come from one system."""
    settings: Provenance
    prompts: dict[str, str] = {}
    overall: Scores
    categories: dict[str, Scores]
    undisputed: Scores | None = None
    abstentions: Scores | None = None
    retrieval_level: Level | None = None
    leaks: int | None = None
    """How many searches or answers held another user's data. None if there are no users."""
    causes: dict[str, int] = {}
    judge_disagreement: float | None = None
    measures: dict[str, Spread | None] = {}
    usage: dict[str, Usage] = {}
    ingestion: IngestionTotals | None = None
    rows: Rows | None = None
    gates: list[AnyCheck] = []
    baseline: BaselineChange | None = None
    notes: list[StoredNote] = []
    note_labels: Labels = {}
    """The file stores notes as text, with their labels here. Loading joins the two again."""
    questions: list[Entry]
    memories: list[FoundMemory] = []
    turns: dict[str, dict[str, str]] = {}
    """The text of the evidence, by conversation and turn."""
    from_baseline: ClassVar[bool] = False
    """Whether it was made from a baseline file, and so has scores but no text, sizes or costs."""

    @classmethod
    def of(cls, benchmark: Benchmark, **fields: Any) -> Self:
        """A new report, whose totals are worked out from the ``questions`` in ``fields``."""
        ids = benchmark.category_ids
        report = cls(
            benchmark=BenchmarkFacts.model_validate(benchmark, from_attributes=True),
            complete=False,
            selected=0,
            graded=0,
            errors=0,
            overall=Scores(count=0),
            categories={name: Scores(id=ids.get(name), count=0) for name in benchmark.categories},
            **fields,
        )
        report.add_up()
        return report

    def model_post_init(self, _: object) -> None:
        if self.note_labels:
            self.notes = [Note.decode(str(note), self.note_labels) for note in self.notes]
            self.note_labels = {}

    @field_serializer("note_labels")
    def _labels(self, _: Labels) -> Labels:
        return labels_of(self.notes)

    def counts(self, category: str, metric: str = "judge") -> bool:
        """Whether its questions are part of the metric's overall figure."""
        return metric == "clean" or category not in self.benchmark.uncounted

    @property
    def offline(self) -> bool:
        return self.settings.offline

    @property
    def headline(self) -> str:
        """The one metric that stands for the run."""
        return self.leading_metrics[0]

    @property
    def leading_metrics(self) -> list[str]:
        """The headline, and the others that a comparison tests unless told otherwise."""
        free = FREE_METRICS if self.offline else ()
        return [*(name for name in free if getattr(self.overall, name) is not None), "judge"]

    @property
    def rows_by_scope(self) -> dict[str, Scores]:
        """Each row of scores, by its name in a gate: "overall", "abstention" or a category."""
        abstentions = {ABSTENTION: self.abstentions} if self.abstentions else {}
        return {OVERALL: self.overall, **abstentions, **self.categories}

    @property
    def unshown(self) -> int:
        """How many answers an agent gave without memories, so that their context is unknown."""
        if self.settings.answerer != "agent":
            return 0
        return sum(entry.answer is not None and not entry.memories for entry in self.questions)

    @property
    def warnings(self) -> list[Note]:
        mixed = [
            Note.warning("mixed", f"its results are a mix: {why.removesuffix('.')}.")
            for why in self.mixed
        ]
        return [*mixed, *(note for note in self.notes if note.warns)]

    @property
    def flaws(self) -> list[Note]:
        return [note for note in self.notes if note.kind == "flaw"]

    @property
    def scored(self) -> list[Entry]:
        """The questions that the means are taken over."""
        graded = [entry for entry in self.questions if entry.correct is not None]
        # A file may have answers and no verdicts, which still gives F1 and BLEU.
        return graded or [e for e in self.questions if e.answer is not None and e.error is None]

    def marks(self, metric: str) -> list[float]:
        """Each question's score on this metric, for the questions that count in overall."""
        values = (entry.value(metric) for entry in self.scored if self.counts(entry.category))
        return [value for value in values if value is not None]

    def add_up(self) -> None:
        """Set every total from the questions. Categories keep their order and their ids."""
        entries = self.questions
        graded = [entry for entry in entries if entry.correct is not None]
        scored = self.scored
        counted = [entry for entry in scored if self.counts(entry.category)]
        self.selected, self.graded = len(entries), len(graded)
        self.complete = self.graded == self.selected
        self.errors = sum(entry.error is not None for entry in entries)

        checked = [bool(entry.leaks) for entry in entries if entry.leaks is not None]
        self.leaks = sum(checked) if checked else None

        ids = {name: row.id for name, row in self.categories.items()}
        selected = dict.fromkeys(entry.category for entry in entries)
        self.categories = {
            name: Scores.of([e for e in scored if e.category == name], ids.get(name))
            for name in dict.fromkeys([*ids, *selected])
            if name in selected
        }
        self.overall = Scores.of(counted)
        # A forbidden text is a fault in any category, even one that the score leaves out.
        self.overall.clean = mean(entry.clean for entry in scored)
        self.overall.task_averaged = mean(
            scores.judge for name, scores in self.categories.items() if self.counts(name)
        )
        if self.undisputed:
            self.undisputed = Scores.of([entry for entry in counted if not entry.disputed])
        abstentions = [entry for entry in scored if entry.abstention]
        self.abstentions = Scores.of(abstentions) if abstentions else None

        self.causes = dict(Counter(filter(None, (e.kind_of_cause for e in entries))).most_common())
        self.judge_disagreement = mean(len(set(e.votes)) > 1 for e in graded if len(e.votes) > 1)
        sizes = [len(memory.text) for memory in self.memories]
        self.measures = {
            name: Spread.of(measure.read(entry, sizes) for entry in entries)
            for name, measure in MEASURES.items()
        }


def open_report(document: Any, path: Path) -> Report:
    """The report in ``document``, which is the JSON of the file at ``path``."""
    check_format(document.get("format") if isinstance(document, dict) else None, FORMAT, path)
    try:
        return Report.model_validate(upgrade(document))
    except ValidationError as error:
        raise damaged(path, error) from None


def damaged(path: Path, error: ValidationError) -> SetupError:
    first = error.errors()[0]
    place = ".".join(map(str, first["loc"]))
    return SetupError(f"{path} is damaged at {place}: {first['msg']}. Make it again.")
