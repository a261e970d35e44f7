"""The scores of an earlier run, as a small file that a team can commit and gate on."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from more_itertools import map_reduce
from pydantic import BaseModel, Field, ValidationError, model_validator

from .._benchmarks.registry import BENCHMARKS
from .._errors import SetupError, unknown
from .._files import check_format, read_json
from .._grading.retrieval import Level
from .._model import question_id, question_number
from .._notes import Note
from .._provenance import SCALE, Provenance
from .causes import BY_AMOUNT_FOUND
from .metrics import METRICS
from .pairing import DECIMALS, Fingerprint
from .report import Report, damaged, open_report
from .scores import Entry
from .upgrade import upgrade

FORMAT = 1
KEPT = (*METRICS, "longest_option")
_UNMEASURED = "-"
_Numbers = Annotated[str, Field(pattern=r"^(\d{1,9}( |$))*$")]
_Scores = Annotated[str, Field(pattern=r"^((-|1|0(\.\d+)?)( |$))*$")]


class _Group(BaseModel):
    """The questions of one conversation and category."""

    correct: _Numbers = ""
    wrong: _Numbers = ""
    scores: dict[str, _Scores] = {}
    """For each metric, the scores of the correct questions and then of the wrong ones."""

    @classmethod
    def of(cls, entries: Sequence[Entry]) -> Self:
        correct = [entry for entry in entries if entry.correct]
        wrong = [entry for entry in entries if not entry.correct]
        scores = {name: [entry.value(name) for entry in (*correct, *wrong)] for name in KEPT}
        return cls(
            correct=" ".join(str(question_number(entry.id)) for entry in correct),
            wrong=" ".join(str(question_number(entry.id)) for entry in wrong),
            scores={
                name: " ".join(_UNMEASURED if v is None else f"{round(v, DECIMALS):g}" for v in row)
                for name, row in scores.items()
                if any(value is not None for value in row)
            },
        )

    @model_validator(mode="after")
    def _one_score_for_each_question(self) -> Self:
        count = len(self.correct.split()) + len(self.wrong.split())
        if any(len(row.split()) != count for row in self.scores.values()):
            raise ValueError("there must be one score for each question")
        return self

    def values(self, metric: str) -> dict[int, float]:
        verdicts = dict.fromkeys(self.correct.split(), "1") | dict.fromkeys(self.wrong.split(), "0")
        if metric == "judge" and metric not in self.scores:
            return {int(number): float(verdict) for number, verdict in verdicts.items()}
        row = zip(verdicts, self.scores.get(metric, "").split(), strict=False)
        return {int(number): float(value) for number, value in row if value != _UNMEASURED}


class Baseline(BaseModel):
    """Its file has only numbers, ids and hashes, so that it holds no licensed text."""

    format: int = FORMAT
    kind: Literal["baseline"] = "baseline"
    run: str
    commit: str | None = None
    """The git commit at which the run was made."""
    settings: Provenance
    retrieval_level: Level | None = None
    flaws: list[Note] = []
    """The run's warnings that each gate against this baseline repeats."""
    conversations: dict[str, dict[str, _Group]]
    fingerprints: dict[str, Fingerprint] = {}
    """By question id. Only a team's own questions have them."""
    missed: dict[str, str] = {}
    """For each question whose evidence was partly found, the ids of the other turns."""
    answers: dict[str, str] = Field(default={}, exclude=True)

    @classmethod
    def of(cls, report: Report) -> Self:
        if not report.complete:
            raise SetupError(
                f"The run {report.run} is incomplete. Finish it to use it as a baseline."
            )
        if report.mixed:
            raise SetupError(
                f"The results of the run {report.run} are a mix "
                f"({report.mixed[0].removesuffix('.')}). Make a baseline of a new run."
            )
        grouped = map_reduce(report.questions, lambda entry: entry.conversation)
        return cls(
            run=report.run,
            commit=report.commit,
            settings=report.settings,
            retrieval_level=report.retrieval_level,
            flaws=report.flaws,
            fingerprints={e.id: e.fingerprint for e in report.questions if e.fingerprint},
            conversations={
                key: map_reduce(entries, lambda entry: entry.category, reducefunc=_Group.of)
                for key, entries in grouped.items()
            },
            missed={
                e.id: " ".join(e.missed or ()) for e in report.questions if 0 < (e.recall or 0) < 1
            },
            answers={e.id: e.answer for e in report.questions if e.answer is not None},
        )

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.parse(read_json(path), path)

    @classmethod
    def parse(cls, document: Any, path: Path) -> Self:
        """From the JSON of a baseline file or a report."""
        match document:
            case {"kind": "baseline", "format": version}:
                check_format(version, FORMAT, path)
                try:
                    return cls.model_validate(upgrade(document))
                except ValidationError as error:
                    raise damaged(path, error) from None
            case {"format": _, "questions": _}:
                return cls.of(open_report(document, path))
        raise SetupError(f"{path} is no baseline. Make one: locomo export RUN --format baseline")

    def questions(self) -> Iterator[tuple[str, str, str, bool]]:
        """Each one's id, conversation and category, and whether it was answered correctly."""
        for conversation, categories in self.conversations.items():
            in_order = sorted(
                (int(number), category, correct)
                for category, group in categories.items()
                for numbers, correct in ((group.correct, True), (group.wrong, False))
                for number in numbers.split()
            )
            for number, category, correct in in_order:
                yield question_id(conversation, category, number), conversation, category, correct

    def values(self, metric: str) -> dict[str, float]:
        """Each question's score, by its id. It is empty for a metric that the baseline lacks."""
        return {
            question_id(conversation, category, number): value
            for conversation, categories in self.conversations.items()
            for category, group in categories.items()
            for number, value in group.values(metric).items()
        }

    def require_same_scale(self, provenance: Provenance) -> None:
        # With fingerprints the gate pairs the unchanged questions, so the dataset may change.
        may_change = self.fingerprints and provenance.benchmark == self.settings.benchmark
        names = [name for name in SCALE if not (may_change and name == "dataset_fingerprint")]
        if found := self.settings.differences(provenance, names):
            words = "the dataset's conversations or questions, and so its dataset_fingerprint"
            listed = "; ".join(found).replace("dataset_fingerprint", words)
            if words in listed and self.settings.dataset != provenance.dataset:
                listed += f": {self.settings.dataset} against {provenance.dataset}"
            raise SetupError(
                f"The baseline {self.run} and this run differ in {listed}. "
                "Use the baseline's dataset and judge, or make a new baseline."
            )


class _BaselineReport(Report):
    from_baseline = True


def as_report(baseline: Baseline, name: str) -> Report:
    """A report with scores and no text, so that a baseline can be compared and listed."""
    settings = baseline.settings
    # Questions pair by their text, which a baseline lacks. This stand-in names the dataset, so
    # that the questions of two different datasets never pair.
    untold = f"(A question of {settings.dataset} {(settings.dataset_fingerprint or '')[:8]})"
    values = {"score" if metric == "judge" else metric: baseline.values(metric) for metric in KEPT}
    entries = [
        Entry(
            id=key,
            conversation=conversation,
            category=category,
            question=untold,
            gold=None,
            fingerprint=baseline.fingerprints.get(key),
            correct=correct,
            cause=None if correct else BY_AMOUNT_FOUND[None],
        ).model_copy(update={field: own.get(key) for field, own in values.items()})
        for key, conversation, category, correct in baseline.questions()
    ]
    benchmark = next((known for known in BENCHMARKS if known.name == settings.benchmark), None)
    if benchmark is None:
        raise unknown("benchmark", settings.benchmark, (known.name for known in BENCHMARKS))
    return _BaselineReport.of(
        benchmark,
        run=name,
        commit=baseline.commit,
        settings=settings,
        retrieval_level=baseline.retrieval_level,
        notes=baseline.flaws,
        questions=entries,
    )


def match_questions(reports: Sequence[Report]) -> None:
    """Give each question of a baseline the id and text that it has in the other reports.

    Comparisons pair questions by id and text, and a baseline file holds no text.
    """
    known: dict[object, Entry] = {}
    for report in sorted(reports, key=lambda report: report.from_baseline):
        for entry in report.questions:
            keys: list[object] = [(report.settings.dataset_fingerprint, entry.id)]
            if entry.fingerprint:
                keys.append(entry.fingerprint.content)
            twin = next((known[key] for key in keys if key in known), None)
            if report.from_baseline and twin:
                entry.id, entry.question, entry.gold = twin.identity
            elif report.from_baseline and entry.fingerprint:
                # Ids hold row numbers, so an unmatched question's may now belong to another.
                entry.id += f"-{entry.fingerprint.content[:6]}"
            for key in keys:
                known.setdefault(key, entry)
