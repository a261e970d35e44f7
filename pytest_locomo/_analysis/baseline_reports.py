"""A baseline file as a report with scores and no text, so that it can be compared and listed."""

from collections.abc import Sequence

from .._benchmarks.registry import BENCHMARKS
from .._errors import unknown
from .baseline import KEPT, Baseline
from .causes import BY_AMOUNT_FOUND
from .report import Report
from .scores import Entry


class _BaselineReport(Report):
    from_baseline = True


def as_report(baseline: Baseline, name: str) -> Report:
    settings = baseline.settings
    # A baseline has no text. This one names the dataset, so that no other's questions pair with it.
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
        settings=settings,
        retrieval_level=baseline.retrieval_level,
        notes=baseline.flaws,
        questions=entries,
    )


def match_questions(reports: Sequence[Report]) -> None:
    """Give baselines' questions the ids and text of the same questions in the other reports.

    Comparisons pair questions by those.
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
                # A question that was matched may have taken over this one's number.
                entry.id += f"-{entry.fingerprint.content[:6]}"
            for key in keys:
                known.setdefault(key, entry)
