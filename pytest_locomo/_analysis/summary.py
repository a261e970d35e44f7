"""Turns each question's record into a row of the report, with its retrieval scores and cause."""

from collections.abc import Collection, Iterator, Sequence

from more_itertools import map_reduce

from .._benchmarks.base import Dataset
from .._grading.choices import longest_is_right
from .._grading.judges import Attempt
from .._grading.retrieval import Level
from .._model import MEASUREMENTS, Conversation, Memory, Record, marking, unanswerable
from .._notes import Note
from .._provenance import Provenance
from .._text import digest
from . import causes
from .pairing import fingerprints
from .report import FoundMemory, Report
from .scores import Entry, RubricItem, Scores
from .searches import MeasuredSearch, Searches

_LONG_ANSWER = 2000
_COPIED = ("answer", "reason", "error", "votes", "ingest_seconds", "clean", "leaks")
_DIAGNOSED = ("not_stored", "ranks")


def summarise(
    run: str,
    dataset: Dataset,
    records: Sequence[Record],
    provenance: Provenance,
    disputed: Collection[str] | None = None,
) -> Report:
    """``records`` has one for each selected question, graded or not."""
    searches, turns = Searches(records, provenance), {}
    begun = [r for r in records if (r.memories, r.answer, r.correct) != (None, None, None)]
    for key, own in map_reduce(begun, lambda record: record.question.conversation).items():
        conversation = dataset.conversations[key]  # Read one at a time, since each may be large.
        searches.measure(conversation, own)
        if texts := _evidence_text(conversation, own):
            turns[key] = texts

    benchmark, level = dataset.benchmark, searches.level()
    notes = [*map(Note.remark, benchmark.notes), *dataset.notes, *searches.notes()]
    pool: dict[Memory, int] = {}
    entries, known = [], fingerprints(dataset)
    for record in records:
        question = record.question
        # Each search is let go as its row is made, so that the two do not add up in memory.
        search = None if record.error else searches.by_question.pop(question.id, None)
        entry = _entry(record, search, level, question.id in (disputed or ()))
        if benchmark.cause and entry.cause in causes.BY_AMOUNT_FOUND.values():
            by_system = provenance.answerer in ("agent", "file")
            attempt = Attempt(question, record.answer or "", record.memories, by_system)
            entry.cause = benchmark.cause(attempt) or entry.cause
        entry.fingerprint = known.get(question.id)
        entry.conversation_index = dataset.places[question.conversation]
        entry.abstention = benchmark.abstentions_alone and unanswerable(question)
        if record.memories is not None:
            entry.memories = [pool.setdefault(memory, len(pool)) for memory in record.memories]
        entries.append(entry)

    report = Report.of(
        benchmark,
        run=run,
        settings=provenance | Provenance(question_set=digest([e.id for e in entries])[:16]),
        undisputed=None if disputed is None else Scores(count=0),
        retrieval_level=level,
        notes=notes,
        questions=entries,
        memories=[FoundMemory(text=m.text, time=m.time, sources=list(m.sources)) for m in pool],
        turns=turns,
    )
    report.notes += _warnings(report)
    return report


def _warnings(report: Report) -> Iterator[Note]:
    accepted = [entry.answer or "" for entry in report.questions if entry.correct]
    long = sum(len(answer) > _LONG_ANSWER for answer in accepted)
    if report.settings.judge == "lexical" and 10 * long > len(accepted):
        yield Note.warning(
            "long answers",
            f"{long:,} of the {len(accepted):,} accepted answers have over {_LONG_ANSWER:,} "
            "characters, and the lexical judge rewards length. Let a model judge.",
        )


def _entry(
    record: Record, search: MeasuredSearch | None, level: Level | None, disputed: bool
) -> Entry:
    question = record.question
    fields = {name: getattr(record, name) for name in (*_COPIED, *_DIAGNOSED, *MEASUREMENTS)}
    if search:
        fields |= search.fields(level)
    if record.correct is not None:
        fields["score"] = float(record.correct) if record.score is None else record.score
    return Entry(
        id=question.id,
        source_id=marking(question).source_id,
        conversation=question.conversation,
        category=question.category,
        question=question.text,
        gold=question.gold,
        options=list(question.options),
        longest_option=longest_is_right(question),
        asked_at=question.time,
        rubric=[
            RubricItem(text=text, mark=mark, reason=reason)
            for text, (mark, reason) in zip(marking(question).items, record.items, strict=False)
        ],
        evidence=list(question.evidence),
        disputed=disputed,
        cause=_cause(record, search, level, disputed) if record.correct is False else None,
        **fields,
    )


def _cause(
    record: Record, search: MeasuredSearch | None, level: Level | None, disputed: bool
) -> str:
    if record.unwanted:
        return record.unwanted
    if disputed:
        return causes.DISPUTED
    # LoCoMo's adversarial questions have evidence, which shows that their premise is false.
    if unanswerable(record.question) and not (search and search.holders):
        return causes.NOT_DECLINED
    if record.not_stored:
        return causes.NOT_STORED
    return causes.BY_AMOUNT_FOUND[search.found(level) if search else None]


def _evidence_text(conversation: Conversation, records: Sequence[Record]) -> dict[str, str]:
    cited = {turn for record in records for turn in record.question.evidence}
    return {
        turn.id: f"[{session.time:%Y-%m-%d}] {turn}"
        for session in conversation.sessions
        for turn in session.turns
        if turn.id in cited
    }
