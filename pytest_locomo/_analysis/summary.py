"""From results to a report."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from .._benchmarks.base import Dataset
from .._grading import retrieval
from .._grading.retrieval import Level, Retrieval, SourceMap
from .._model import ADVERSARIAL, CATEGORY_IDS, MEASUREMENTS, Memory, Record
from .._provenance import Provenance
from .._text import digest
from .report import Entry, FoundMemory, Metrics, Report, Scores, Spread
from .statistics import mean, percentile, wilson

_COPIED = ("answer", "reason", "error", "votes", *MEASUREMENTS)
_NEARLY_ALL = 0.9


def summarise(
    run: str,
    dataset: Dataset,
    records: Sequence[Record],
    provenance: Provenance,
    disputed: Collection[str] | None = None,
) -> Report:
    """``records`` has one for each selected question, graded or not."""
    sources = {key: SourceMap(conversation) for key, conversation in dataset.conversations.items()}
    level = _level(records, sources)
    pool: dict[Memory, int] = {}
    entries = []
    for record in records:
        found = _retrieval(record, sources[record.question.conversation], level, provenance.top_k)
        entry = _entry(record, found, pool, record.question.id in (disputed or ()))
        entry.conversation_index = dataset.conversations[entry.conversation].index
        entries.append(entry)
    graded = [entry for entry in entries if entry.correct is not None]
    main = [entry for entry in entries if entry.category != ADVERSARIAL]
    repeated = [entry.votes for entry in graded if len(entry.votes) > 1]
    return Report(
        run=run,
        complete=len(graded) == len(entries),
        selected=len(entries),
        graded=len(graded),
        errors=sum(entry.error is not None for entry in entries),
        settings=provenance | Provenance(question_set=digest([e.id for e in entries])[:16]),
        overall=_scores(main),
        categories={
            name: _scores(members, number)
            for name, number in CATEGORY_IDS.items()
            if (members := [entry for entry in entries if entry.category == name])
        },
        undisputed=None if disputed is None else _scores([e for e in main if not e.disputed]),
        retrieval_level=level,
        causes=dict(Counter(entry.cause for entry in entries if entry.cause).most_common()),
        judge_disagreement=mean(len(set(votes)) > 1 for votes in repeated),
        measures=_measures(records),
        notes=_search_warnings(records, dataset, level, provenance.selective is not False),
        questions=entries,
        memories=[FoundMemory(text=m.text, time=m.time, sources=list(m.sources)) for m in pool],
        turns=_evidence_text(records, dataset),
    )


def _level(records: Sequence[Record], sources: Mapping[str, SourceMap]) -> Level | None:
    """One for the whole run, so that a search without sources is a miss and not a gap."""
    found = {(r.question.conversation, memory) for r in records for memory in r.memories or ()}
    levels = {level for key, memory in found for level in sources[key].levels(memory)}
    if levels:
        return "session" if "session" in levels else "turn"
    if any(record.relevant is not None for record in records):
        return "model"
    # Searches that all found nothing missed their evidence, sources or no sources.
    return "turn" if not found and any(r.memories == () for r in records) else None


def _retrieval(
    record: Record, sources: SourceMap, level: Level | None, k: int | None
) -> Retrieval | None:
    if record.memories is None or record.error or not (level and k):
        return None
    if level == "model":
        return None if record.relevant is None else retrieval.judged(record.relevant, k)
    evidence = record.question.evidence
    return sources.measure(record.memories, evidence, level, k) if evidence else None


def _entry(
    record: Record, found: Retrieval | None, pool: dict[Memory, int], disputed: bool
) -> Entry:
    question = record.question
    fields = {name: getattr(record, name) for name in _COPIED}
    if record.memories is not None:
        fields["memories"] = [pool.setdefault(memory, len(pool)) for memory in record.memories]
    if found:
        fields |= found.scores | {"relevant": found.relevant, "missed": found.missed}
    return Entry(
        id=question.id,
        conversation=question.conversation,
        category=question.category,
        question=question.text,
        gold=question.gold,
        evidence=list(question.evidence),
        disputed=disputed,
        cause=_cause(found, disputed) if record.correct is False else None,
        **fields,
    )


def _cause(found: Retrieval | None, disputed: bool) -> str:
    if disputed:
        return "gold answer disputed"
    if found is None:
        return "unknown"
    if not found.relevant:
        return "evidence not retrieved"
    return "partly retrieved" if found.missed else "retrieved but answered wrongly"


def _scores(entries: Sequence[Entry], number: int | None = None) -> Scores:
    graded = [entry for entry in entries if entry.correct is not None]
    # A file may have answers and no verdicts, which still gives F1 and BLEU.
    scored = graded or [e for e in entries if e.answer is not None and e.error is None]
    correct = sum(entry.correct is True for entry in graded)
    means: dict[str, Any] = {
        name: mean(getattr(entry, name) for entry in scored) for name in Metrics.model_fields
    }
    return Scores(
        id=number,
        count=len(scored),
        judge=correct / len(graded) if graded else None,
        judge_interval=wilson(correct, len(graded)) if graded else None,
        retrieval_count=sum(entry.hit is not None for entry in scored),
        **means,
    )


def _measures(records: Sequence[Record]) -> dict[str, Spread | None]:
    searches = [record.memories for record in records if record.memories is not None]
    return {
        "search_seconds": _spread(record.search_seconds for record in records),
        "answer_seconds": _spread(record.answer_seconds for record in records),
        "memories_returned": _spread(map(len, searches)),
        "context_characters": _spread(map(_characters, searches)),
        "answer_words": _spread(len(r.answer.split()) for r in records if r.answer is not None),
    }


def _spread(values: Iterable[float | None]) -> Spread | None:
    known = sorted(value for value in values if value is not None)
    if not known:
        return None
    p50, p95 = percentile(known, 0.5), percentile(known, 0.95)
    return Spread(count=len(known), mean=sum(known) / len(known), p50=p50, p95=p95)


def _characters(memories: Sequence[Memory]) -> int:
    return sum(len(memory.text) for memory in memories)


def _search_warnings(
    records: Sequence[Record], dataset: Dataset, level: Level | None, selective: bool
) -> list[str]:
    sizes = {
        key: sum(len(turn.text) for session in conversation.sessions for turn in session.turns)
        for key, conversation in dataset.conversations.items()
    }
    searches = [
        (r.memories, sizes[r.question.conversation]) for r in records if r.memories is not None
    ]
    empty = sum(not memories for memories, _ in searches)
    whole = sum(_characters(memories) >= _NEARLY_ALL * size for memories, size in searches)
    notes = []
    if 2 * empty > len(searches):
        notes.append(
            f"Warning: {empty:,} of {len(searches):,} searches came back empty. "
            "Check that ingest stores what search looks for."
        )
    if selective and 2 * whole > len(searches):
        notes.append(
            f"Warning: {whole:,} of {len(searches):,} searches returned about the whole "
            "conversation, so this measures no retrieval. Lower --locomo-top-k, or have the "
            "backend declare selective = False."
        )
    if level is None and any(memory.sources for memories, _ in searches for memory in memories):
        notes.append("Warning: the memories' sources are no turn or session ids, so are unused.")
    return notes


def _evidence_text(records: Sequence[Record], dataset: Dataset) -> dict[str, dict[str, str]]:
    cited = {(r.question.conversation, turn) for r in records for turn in r.question.evidence}
    texts: dict[str, dict[str, str]] = {}
    for key, conversation in dataset.conversations.items():
        for session in conversation.sessions:
            for turn in session.turns:
                if (key, turn.id) in cited:
                    texts.setdefault(key, {})[turn.id] = f"[{session.time:%Y-%m-%d}] {turn}"
    return texts
