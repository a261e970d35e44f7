"""What a reader must know before trusting a ranking, and what the systems differ in."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from .._analysis.ranking import Ranking, System
from .._analysis.report import Report
from .._provenance import Provenance, spell
from .._text import brief, counted

_CONTROL = "a control, not a memory system"
_MANY_EMPTY = 0.05
_LONGEST_WARNING = 120
_SENTENCE_END = re.compile(r"\.(?:\s+(?=[A-Z])|\Z)")


def caveats(ranking: Ranking) -> list[str]:
    """Clauses for the verdict's own sentence. One that holds for several systems stands once."""
    systems, holders = ranking.systems, defaultdict(list)
    for system in systems:
        for caveat in own_caveats(system):
            holders[caveat].append(system)
    holders.pop(_CONTROL, None)  # It weakens no claim, and the claim itself names controls so.
    own = [f"{_named(some, systems)}: {caveat}" for caveat, some in holders.items()]
    return [*common_caveats(ranking), *own]


def own_caveats(system: System) -> list[str]:
    found = [caveat for run in system.runs for caveat in _run_caveats(run)]
    return list(dict.fromkeys([*map(_first_sentence, system.problems), *found]))


def common_caveats(ranking: Ranking) -> list[str]:
    """Who is missing, and why the scores are not on one scale."""
    systems = ranking.systems
    settings = [(system.name, system.runs[0].settings) for system in systems]
    datasets = ((n, f"{s.dataset} {(s.dataset_fingerprint or '')[:6]}") for n, s in settings)
    found = [f"{name} is missing: {_first_sentence(why)}" for name, why in ranking.absent.items()]
    if values := _unequal((name, judge(s)) for name, s in settings):
        found.append(f"the judges differ: {values}")
    elif values := _unequal((name, s.judge_prompt) for name, s in settings):
        found.append(f"the judge's prompts differ: {values}")
    if len({s.dataset_fingerprint for _, s in settings}) > 1:
        found.append(f"the datasets differ: {_unequal(datasets)}")
    if (
        ranking.metrics[0] == "coverage"
        and len({s.backend for _, s in settings if not s.control}) > 1
    ):
        found.append("coverage suits one system before and after a change, and not different ones")
    if shared := systems[0].shared:
        found.append(
            f"their questions differ, so the scores are of the {len(shared):,} that they share, "
            "and any costs are of whole runs"
        )
    if hollow := [system for system in systems if system.is_hollow(ranking.metrics[0])]:
        found.append(
            f"{_named(hollow, systems)}: no rank, as the text does not bear out the sources"
        )
    return found


def warnings(systems: Sequence[System]) -> list[str]:
    """In full."""
    holders = defaultdict(list)
    for system in systems:
        for warning in dict.fromkeys(text for run in system.runs for text in run.warnings):
            holders[warning].append(system)
    return [f"{_named(some, systems)}: {warning}" for warning, some in holders.items()]


def differences(systems: Sequence[System]) -> list[str]:
    """The settings that were chosen differently, as "top k: 5 (a) against 10 (b, c)"."""
    readers: dict[str, Callable[[Provenance], object]] = {
        "backend": lambda settings: settings.backend,
        "top k": top_k,
        "answers": answerer,
        "answer prompt": lambda settings: settings.answer_prompt,
    }
    lines = [
        f"{name}: {values}"
        for name, read in readers.items()
        if (values := _untold([(s.name, read(s.runs[0].settings)) for s in systems]))
    ]
    by_backend = defaultdict(list)
    for system in systems:
        settings = system.runs[0].settings
        by_backend[settings.backend].append((system.name, settings.backend_options or {}))
    for members in by_backend.values():
        for key in dict.fromkeys(key for _, options in members for key in options):
            if values := _untold([(name, spell(options.get(key))) for name, options in members]):
                lines.append(f"{key}: {values}")
    return lines


def incompleteness(report: Report) -> str:
    errors = f" and {counted(report.errors, 'error')}" if report.errors else ""
    return f"INCOMPLETE, with {report.graded:,} of {report.selected:,} graded{errors}"


def top_k(settings: Provenance) -> int | None:
    """None where no limit applied."""
    is_unlimited = settings.selective is False or settings.answerer == "agent" or settings.control
    return None if is_unlimited else settings.top_k


def answerer(settings: Provenance) -> str:
    if settings.answerer != "model":
        return settings.answerer or "none"
    return " ".join(filter(None, [settings.model, _params(settings.model_params)]))


def judge(settings: Provenance) -> str:
    parts = [settings.judge, settings.judge_model, _params(settings.judge_params)]
    return " ".join(filter(None, parts))


def _params(params: dict[str, object] | None) -> str | None:
    return f"with {spell(params)}" if params else None


def _run_caveats(report: Report) -> Iterator[str]:
    if not report.complete:
        yield incompleteness(report)
    if report.mismatches:
        yield f"EDITED, since {report.mismatches[0]}"
    if report.mixed:
        yield "MIXED, with results from more than one version"
    if report.subset:
        yield report.subset.replace(":", " of", 1)
    if report.settings.control:
        yield _CONTROL
    if report.settings.answerer == "agent":
        yield "an agent that answered by itself"
    if report.settings.judge == "file":
        yield "verdicts from the file's own judge"
    searches = [entry.memories for entry in report.questions if entry.memories is not None]
    empty = searches.count([])
    if empty > _MANY_EMPTY * len(searches) and not report.settings.control:
        yield f"{empty:,} of {len(searches):,} searches came back empty"
    for note in report.notes:
        if note.warns and note.label != "edited":
            yield _first_sentence(note.sentence)


def _first_sentence(text: str) -> str:
    return brief(_SENTENCE_END.split(text)[0], _LONGEST_WARNING)


def _unequal(values: Iterable[tuple[str, object]]) -> str | None:
    names = defaultdict(list)
    for name, value in values:
        if value is not None:
            names[str(value)].append(name)
    parts = [f"{value} ({', '.join(holders)})" for value, holders in names.items()]
    return " against ".join(parts) if len(parts) > 1 else None


def _untold(values: Sequence[tuple[str, object]]) -> str | None:
    """Unless the systems' names say it already, as those of a sweep do."""
    known = [(name, value) for name, value in values if value is not None]
    is_told = all(str(value) in re.split("[ =]", name) for name, value in known)
    return None if is_told else _unequal(known)


def _named(some: Sequence[System], everyone: Sequence[System]) -> str:
    if len(some) == len(everyone) > 1:
        return "both systems" if len(some) == 2 else "all systems"
    return ", ".join(system.name for system in some)
