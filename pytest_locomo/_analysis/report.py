"""The document that ``report.json`` holds. Whatever was not measured is None."""

from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ValidationError, field_serializer

from .._benchmarks.base import Benchmark
from .._errors import SetupError
from .._files import check_format
from .._grading.passages import size_of
from .._grading.retrieval import Level
from .._notes import Labels, Note, StoredNote, labels_of
from .._provenance import Provenance
from .._results.answers import AnswerFile
from . import edits
from .limits import Check
from .pairing import BaselineChange
from .scores import FREE_METRICS, Entry, Metrics, Scores, Spread
from .statistics import mean

FORMAT = 1
FILE_NAME = "report.json"
_TOTALS = {
    *("complete", "selected", "graded", "errors", "causes", "judge_disagreement", "measures"),
    *("overall", "categories", "undisputed", "abstentions"),
}
_MISMATCHES_NAMED = 3
_USUAL_LOSS = 0.25  # Facts that a model wrote from LoCoMo lose 8% by turn, and 21% by session.
_HOLLOW_LOSS = 0.5


class BenchmarkFacts(BaseModel):
    """What a reader must know of the benchmark. The first release's reports are all LoCoMo's."""

    name: str = "locomo"
    title: str = "LoCoMo"
    uncounted: list[str] = ["adversarial"]
    """The categories that the overall score leaves out."""
    task_averaged: bool = False
    """Whether the mean of the categories is one of its official figures."""
    all_evidence: bool = False
    """Whether ``recall_all`` is."""
    notes: list[str] = []
    """How it is scored here, which a published table must say too."""

    @classmethod
    def of(cls, benchmark: Benchmark) -> Self:
        return cls(
            name=benchmark.name,
            title=benchmark.title,
            uncounted=[name for name, kind in benchmark.categories.items() if not kind.counts],
            task_averaged=benchmark.task_averaged,
            all_evidence=benchmark.all_evidence,
            notes=list(benchmark.notes),
        )


class FoundMemory(BaseModel):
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


class Report(BaseModel):
    format: int = FORMAT
    run: str
    benchmark: BenchmarkFacts = BenchmarkFacts()
    date: datetime | None = None
    command: str | None = None
    commit: str | None = None
    """Of the user's project."""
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
    mismatches: list[str] = []
    """The totals in the file that did not follow from its questions."""
    settings: Provenance
    prompts: dict[str, str] = {}
    overall: Scores
    categories: dict[str, Scores]
    undisputed: Scores | None = None
    abstentions: Scores | None = None
    retrieval_level: Level | None = None
    overstated_searches: int = 0
    """Those that cite most turns of their conversation, with too little text to hold them."""
    causes: dict[str, int] = {}
    judge_disagreement: float | None = None
    measures: dict[str, Spread | None] = {}
    counts_long_times: bool = False
    """Whether context size has the text in a memory's ``time``. The first release left it out."""
    usage: dict[str, Usage] = {}
    ingestion: Ingestion | None = None
    rows: Rows | None = None
    gates: list[Check] = []
    baseline: BaselineChange | None = None
    notes: list[StoredNote] = []
    note_labels: Labels = {}
    """Only the file has these. In memory, each note holds its own label."""
    questions: list[Entry]
    memories: list[FoundMemory] = []
    turns: dict[str, dict[str, str]] = {}
    """The text of the evidence, by conversation and turn."""

    def model_post_init(self, _: object) -> None:
        if self.note_labels:
            self.notes = [Note.decode(str(note), self.note_labels) for note in self.notes]
            self.note_labels = {}

    @field_serializer("note_labels")
    def _labels(self, _: Labels) -> Labels:
        return labels_of(self.notes)

    @classmethod
    def load(cls, document: Any, path: Path) -> Self:
        """With its totals computed again from its questions, so that an edit shows."""
        check_format(document.get("format") if isinstance(document, dict) else None, FORMAT, path)
        try:
            report = cls.model_validate(document)
        except ValidationError as error:
            raise damaged(path, error) from None
        report._require_sound_rows(path)
        stated = report.model_dump(include=_TOTALS, exclude_unset=True)
        marks = edits.reset_false_marks(report.questions)
        report.add_up()
        report.complete &= stated["complete"]
        totals = edits.false_totals(stated, report.model_dump(include=_TOTALS))
        if found := [*totals, *marks, *edits.false_gates(report)]:
            report._disown(found)
        return report

    def counts(self, category: str) -> bool:
        """Whether its questions are part of the overall score."""
        return category not in self.benchmark.uncounted

    @property
    def offline(self) -> bool:
        return self.settings.judge == "lexical" and self.settings.answerer != "model"

    @property
    def leading_metrics(self) -> list[str]:
        """What to read first."""
        free = FREE_METRICS if self.offline else ()
        return [*(name for name in free if getattr(self.overall, name) is not None), "judge"]

    @property
    def facts_lost(self) -> float:
        """Of the evidence that memories cite, the share whose fact is not in their text."""
        cited = sum(len(e.evidence) - len(e.missed) for e in self.questions if e.missed is not None)
        return sum(len(entry.fact_lost) for entry in self.questions) / max(cited, 1)

    @property
    def sources_overstate(self) -> bool:
        return self.facts_lost > _USUAL_LOSS

    @property
    def sources_are_hollow(self) -> bool:
        """Whether they overstate by so much that the scores which trust them mean nothing."""
        cites_everything = 2 * self.overstated_searches > self.selected
        return self.facts_lost > (_USUAL_LOSS if cites_everything else _HOLLOW_LOSS)

    @property
    def unshown(self) -> int:
        """The answers that an agent gave without memories, so that their context is unknown."""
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

    def add_up(self) -> None:
        """Set every total from the questions. Categories keep their order and their ids."""
        entries = self.questions
        graded = [entry for entry in entries if entry.correct is not None]
        # A file may have answers and no verdicts, which still gives F1 and BLEU.
        scored = graded or [e for e in entries if e.answer is not None and e.error is None]
        counted = [entry for entry in scored if self.counts(entry.category)]
        self.selected, self.graded = len(entries), len(graded)
        self.complete = self.graded == self.selected
        self.errors = sum(entry.error is not None for entry in entries)

        ids = {name: row.id for name, row in self.categories.items()}
        selected = dict.fromkeys(entry.category for entry in entries)
        self.categories = {
            name: Scores.of([e for e in scored if e.category == name], ids.get(name))
            for name in dict.fromkeys([*ids, *selected])
            if name in selected
        }
        self.overall = Scores.of(counted)
        self.overall.task_averaged = mean(
            scores.judge for name, scores in self.categories.items() if self.counts(name)
        )
        if self.undisputed:
            self.undisputed = Scores.of([entry for entry in counted if not entry.disputed])
        abstentions = [entry for entry in scored if entry.abstention]
        self.abstentions = Scores.of(abstentions) if abstentions else None

        self.causes = dict(Counter(entry.cause for entry in entries if entry.cause).most_common())
        self.judge_disagreement = mean(len(set(e.votes)) > 1 for e in graded if len(e.votes) > 1)
        searches = [entry.memories for entry in entries if entry.memories is not None]
        sizes = [size_of(m.text, m.time if self.counts_long_times else None) for m in self.memories]
        self.measures = {
            "search_seconds": Spread.of(entry.search_seconds for entry in entries),
            "answer_seconds": Spread.of(entry.answer_seconds for entry in entries),
            "memories_returned": Spread.of(map(len, searches)),
            "context_characters": Spread.of(sum(sizes[i] for i in found) for found in searches),
            "answer_words": Spread.of(
                len(entry.answer.split()) for entry in entries if entry.answer is not None
            ),
        }

    def _require_sound_rows(self, path: Path) -> None:
        seen: set[str] = set()
        for place, entry in enumerate(self.questions):
            if entry.id in seen:
                problem = "the question stands twice"
            elif not all(0 <= index < len(self.memories) for index in entry.memories or ()):
                problem = "it names a memory that the report lacks"
            elif not all(
                0 <= (entry.value(name) or 0) <= 1 + 1e-9
                for name in ("score", *Metrics.model_fields)
            ):
                problem = "a score lies outside 0 to 1"
            else:
                seen.add(entry.id)
                continue
            raise SetupError(f"{path} is damaged at questions.{place}: {problem}. Make it again.")

    def _disown(self, mismatches: list[str]) -> None:
        self.mismatches += mismatches
        more = len(mismatches) - _MISMATCHES_NAMED
        self.notes.append(
            Note.warning(
                "edited",
                "this report was edited, and its totals do not match its questions: "
                f"{'; '.join(mismatches[:_MISMATCHES_NAMED])}{f'; and {more} more' * (more > 0)}. "
                "The figures shown are those of the questions.",
            )
        )
        for check in self.gates:
            check.passed, check.detail = False, "the report was edited"


def damaged(path: Path, error: ValidationError) -> SetupError:
    first = error.errors()[0]
    place = ".".join(map(str, first["loc"]))
    return SetupError(f"{path} is damaged at {place}: {first['msg']}. Make it again.")
