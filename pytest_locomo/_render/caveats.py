"""What a reader must know before trusting a ranking: a word on a row, and a sentence below."""

import re
from collections.abc import Iterator, Mapping
from operator import itemgetter
from typing import NamedTuple

from more_itertools import map_reduce

from .._analysis.comparison import judge_of, unjudged_metrics
from .._analysis.ranking import FEWER_QUESTIONS, OTHER_JUDGE, Ranking, System
from .._analysis.report import Report
from .._provenance import Provenance, spell
from .._text import brief, counted
from .figures import sentence, some
from .outline import guesses
from .terms import label

_MANY_EMPTY = 0.05
_LONGEST_CLAUSE = 120
_SENTENCE_END = re.compile(r"\.(?:\s+(?=[A-Z])|\Z)")


class Caveat(NamedTuple):
    label: str
    clause: str
    """As the column ``caveats`` of a CSV table has it."""


def labels(ranking: Ranking) -> tuple[list[str], list[list[str]]]:
    """The labels that hold for every system, and then each system's other labels."""
    rows = [dict.fromkeys(_labels(system, ranking)) for system in ranking.systems]
    everyones = [label for label in rows[0] if all(label in row for row in rows)]
    common = [caveat.label for caveat in common_caveats(ranking) if caveat.label]
    return [*everyones, *common], [[own for own in row if own not in everyones] for row in rows]


def sentences(ranking: Ranking) -> Iterator[str]:
    """A sentence for each caveat, which names all the systems that it holds for."""
    clauses = ((own.clause, s.name) for s in ranking.systems for own in own_caveats(s))
    holders = map_reduce(clauses, itemgetter(0), itemgetter(1))
    names = (*ranking.absent, *(system.name for system in ranking.systems))
    for word, clause in common_caveats(ranking):
        yield f"{clause}." if clause.startswith(names) and not word else sentence(clause)
    for clause, own in holders.items():
        yield f"{'Every system' if len(own) == len(ranking.systems) > 1 else some(own)}: {clause}."


def own_caveats(system: System) -> list[Caveat]:
    found = [caveat for run in system.runs for caveat in _run_caveats(run)]
    if system.apart == FEWER_QUESTIONS:
        found.append(Caveat(system.apart, "no rank, as it lacks questions that the others share"))
    told = {caveat.clause for caveat in found}
    problems = (Caveat("failed", _first_sentence(problem)) for problem in system.problems)
    return list(dict.fromkeys([*(p for p in problems if p.clause not in told), *found]))


def common_caveats(ranking: Ranking) -> Iterator[Caveat]:
    """Who is missing, and why the scores are not on one scale."""
    systems, lead = ranking.systems, ranking.metrics[0]
    runs = {system.name: system.runs[0].settings for system in systems}
    for name, why in ranking.absent.items():
        yield Caveat("", f"{name} is missing: {_first_sentence(why)}")
    if len({judge_of(system.runs[0]) for system in systems}) > 1:
        judges = unequal({name: judge(own) for name, own in runs.items()})
        prompts = unequal({name: f"prompt {own.judge_prompt}" for name, own in runs.items()})
        yield Caveat("judges differ", f"the judges differ: {judges or prompts}")
    if any(system.apart == OTHER_JUDGE for system in systems):
        yield Caveat("", _across_judges(ranking))
    if len({own.dataset_fingerprint for own in runs.values()}) > 1:
        datasets = {n: f"{s.dataset} {(s.dataset_fingerprint or '')[:6]}" for n, s in runs.items()}
        yield Caveat("datasets differ", f"the datasets differ: {unequal(datasets)}")
    if lead == "coverage" and len({own.backend for own in runs.values() if not own.control}) > 1:
        clause = "coverage suits one system before and after a change, and not different ones"
        yield Caveat("", clause)
    if shared := next((system.shared for system in systems if system.shared), None):
        clause = f"their questions differ, so the scores are of the {len(shared):,} that they share"
        yield Caveat("shared questions", clause)
    if hollow := [system.name for system in systems if system.is_hollow(lead)]:
        everyone = "both systems" if len(systems) == 2 else "all systems"
        names = everyone if len(hollow) == len(systems) > 1 else ", ".join(hollow)
        yield Caveat("", f"{names}: no rank, as the text does not bear out the sources")


def _across_judges(ranking: Ranking) -> str:
    if not (shared := unjudged_metrics([system.runs[0] for system in ranking.systems])):
        return "to rank them all, have one judge grade their answers, with pytest --locomo-answers"
    names = some([label(metric) for metric in shared])
    return f"they can share {names}: to rank them all, add --metric {shared[0]}"


def incompleteness(report: Report) -> str:
    errors = f" and {counted(report.errors, 'error')}" if report.errors else ""
    return f"INCOMPLETE, with {report.graded:,} of {report.selected:,} graded{errors}"


def judge(settings: Provenance) -> str:
    params = settings.judge_params and f"with {spell(settings.judge_params)}"
    return " ".join(part for part in (settings.judge, settings.judge_model, params) if part)


def unequal(values: Mapping[str, object]) -> str | None:
    """As "5 (a) against 10 (b, c)", from each system's value by its name."""
    known = (name for name, value in values.items() if value is not None)
    holders = map_reduce(known, lambda name: str(values[name]))
    parts = [f"{value} ({', '.join(names)})" for value, names in holders.items()]
    return " against ".join(parts) if len(parts) > 1 else None


def _labels(system: System, ranking: Ranking) -> Iterator[str]:
    if system.runs[0].settings.judge == "lexical":
        yield "lexical judge" if ranking.metrics[0] == "judge" else "offline"
    elif guesses(system.runs[0]):
        yield "offline"
    yield from (caveat.label for caveat in own_caveats(system))
    if system.apart and ranking.comparisons:
        yield system.apart


def _run_caveats(report: Report) -> Iterator[Caveat]:
    settings = report.settings
    if not report.complete:
        yield Caveat("incomplete", incompleteness(report))
    if report.mixed:
        yield Caveat("mixed", "MIXED, with results from more than one version")
    if report.subset:
        yield Caveat(report.subset.partition(":")[0], report.subset.replace(":", " of", 1))
    if settings.control:
        yield Caveat("control", "a control, not a memory system")
    if settings.answerer == "agent":
        yield Caveat("agent", "an agent that answered by itself")
    if settings.judge == "file":
        yield Caveat("own judge", "verdicts from the file's own judge")
    if unclean := sum(entry.clean == 0 for entry in report.questions):
        yield Caveat("unclean", f"something forbidden came back in {counted(unclean, 'question')}")
    searches = [entry.memories for entry in report.questions if entry.memories is not None]
    empty = searches.count([])
    if empty > _MANY_EMPTY * len(searches) and not settings.control:
        yield Caveat("empty searches", f"{empty:,} of {len(searches):,} searches came back empty")
    for note in report.notes:
        if note.warns:
            yield Caveat(note.label, _first_sentence(note.sentence))


def _first_sentence(text: str) -> str:
    return brief(_SENTENCE_END.split(text)[0], _LONGEST_CLAUSE)
