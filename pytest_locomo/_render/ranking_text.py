"""What a ranking says in words: who leads, what to beware of, and how to read its tables."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from more_itertools import map_reduce

from .._analysis.comparison import judge_of, unjudged_metrics
from .._analysis.metrics import FREE_METRICS
from .._analysis.ranking import FEWER_QUESTIONS, OTHER_JUDGE, Ranking, System
from .._analysis.report import Report
from .._provenance import Provenance, spell
from .._text import brief, counted
from .figures import interval, percent, sentence, some
from .outline import LEXICAL, SAMPLE, guesses, top_k
from .terms import label

_MUCH_MORE_TEXT = 3
_MOST_NAMED = 3
_MANY_EMPTY = 0.05
_LONGEST_CLAUSE = 120
_SENTENCE_END = re.compile(r"\.(?:\s+(?=[A-Z])|\Z)")


class Caveat(NamedTuple):
    label: str
    """A word or two for the system's row, or for the title. It may be empty."""
    clause: str


def claim(ranking: Ranking) -> str:
    """The answer, in a sentence or two."""
    if not (front := ranking.front):
        differing = "judges" if ranking.systems[0].apart == OTHER_JUDGE else "datasets"
        return f"There are no ranks, since scores from different {differing} do not compare."
    if len(front) == 1:
        return f"{front[0].name} has nothing to be compared with."
    leader, rival = front
    comparison = ranking.between(leader, rival)
    if not comparison.lead.tie:
        # The leader may be behind a system that takes no rank.
        verb = "leads" if comparison.ahead(comparison.lead) == leader.name else "is behind"
        points = percent(abs(comparison.lead.difference))
        lead = f"{leader.name} {verb} {_called(rival)} by {points} points."
        return " ".join([lead, *_more_text(ranking.metrics[0], leader, rival)])
    first = [standing.system for standing in ranking.standings if standing.rank == 1]
    tied = first if len(first) > 1 else front
    verb = "tie for first" if len(tied) < len(ranking.systems) else "tie"
    return " ".join([f"{some(list(map(_called, tied)), _MOST_NAMED)} {verb}.", *_cheapest(tied)])


def evidence(ranking: Ranking) -> Iterator[str]:
    """The test of the leader against the next, on the metric that ranks."""
    if len(ranking.front) < 2:
        return
    leader, rival = ranking.front
    comparison = ranking.between(leader, rival)
    found, sign = comparison.lead, 1 if comparison.a == leader.name else -1
    wins, losses = (found.wins, found.losses) if sign > 0 else (found.losses, found.wins)
    spread = "too few conversations for an interval"
    if found.interval:
        low, high = sorted(sign * end for end in found.interval)
        spread = f"95% interval {interval((low, high), sign='+')}"
    yield (
        f"{leader.name} is better than {rival.name} on {wins:,} of "
        f"{counted(found.count, 'question')}, and worse on {losses:,}. That is "
        f"{percent(sign * found.difference, sign='+')} points ({spread}). "
        + sentence(found.explanation)
    )


def _called(system: System) -> str:
    return f"{system.name} (a control)" if system.is_control else system.name


def _more_text(metric: str, leader: System, rival: System) -> Iterator[str]:
    own, other = (system.measure("context_characters", "mean") for system in (leader, rival))
    if metric in FREE_METRICS and own and other and own.mean > _MUCH_MORE_TEXT * other.mean > 0:
        times = f"{own.mean / other.mean:,.0f} times as much text"
        yield f"It returns {times}, which {label(metric)} rewards."


def _cheapest(tied: list[System]) -> Iterator[str]:
    """Where the scores do not decide the cost may, if it is known for the same work of each."""
    costs = {system.name: cost.mean for system in tied if (cost := system.known_cost)}
    if len(costs) < len(tied) or len({system.unpriced for system in tied}) > 1:
        return
    cheapest, *_, dearest = sorted(costs, key=costs.__getitem__)
    if costs[cheapest] == 0 < costs[dearest]:
        yield f"{cheapest} costs nothing."
    elif costs[cheapest] < 0.95 * costs[dearest]:
        share = 100 * costs[cheapest] / costs[dearest]
        yield f"{cheapest} costs {share:.2g}% as much as {dearest}."


def reservations(ranking: Ranking) -> Iterator[str]:
    """The sentences that stand below the ranking wherever it is shown."""
    holders = defaultdict(list)
    for system in ranking.systems:
        for caveat in own_caveats(system):
            holders[caveat.clause].append(system.name)
    names = (*ranking.absent, *(system.name for system in ranking.systems))
    for word, clause in common_caveats(ranking):
        # A system's name keeps its letter case at the start of a sentence.
        yield f"{clause}." if clause.startswith(names) and not word else sentence(clause)
    for clause, own in holders.items():
        yield f"{'Every system' if len(own) == len(ranking.systems) > 1 else some(own)}: {clause}."
    yield from _other_leads(ranking)
    if ranking.metrics[0] == "judge" and any(r.settings.judge == "lexical" for r in ranking.runs):
        yield LEXICAL
    if any(run.settings.dataset == "sample" for run in ranking.runs):
        yield SAMPLE


def _other_leads(ranking: Ranking) -> Iterator[str]:
    """Sure differences in the other metrics, which the claim would hide."""
    if not ranking.comparisons:
        return
    leader, found = ranking.front[0], defaultdict(list)
    for other in ranking.systems:
        if other is leader or other.apart:
            continue
        comparison = ranking.between(leader, other)
        lead, *rest = comparison.metrics.values()
        for own in rest:
            if not own.tie and (lead.tie or own.difference * lead.difference < 0):
                verb = "leads" if comparison.ahead(own) == leader.name else "is behind"
                found[own.metric, verb].append(other.name)
    for (metric, verb), names in found.items():
        yield f"On {label(metric, *ranking.runs)}, {leader.name} {verb} {some(names, _MOST_NAMED)}."


def common_caveats(ranking: Ranking) -> Iterator[Caveat]:
    """Who is missing, and why the scores are not on one scale."""
    systems, lead = ranking.systems, ranking.metrics[0]
    firsts = [system.runs[0] for system in systems]
    for name, why in ranking.absent.items():
        yield Caveat("", f"{name} is missing: {_first_sentence(why)}")
    if len(set(map(judge_of, firsts))) > 1:
        judges = _unequal(ranking, judge) or _unequal(ranking, lambda s: f"prompt {s.judge_prompt}")
        yield Caveat("judges differ", f"the judges differ: {judges}")
    if any(system.apart == OTHER_JUDGE for system in systems):
        remedy = "to rank them all, have one judge grade their answers, with --locomo-answers"
        if free := unjudged_metrics(firsts):
            shared = some(list(map(label, free)))
            remedy = f"they can share {shared}: to rank them all, add --metric {free[0]}"
        yield Caveat("", remedy)
    if len({run.settings.dataset_fingerprint for run in firsts}) > 1:
        datasets = _unequal(ranking, lambda s: f"{s.dataset} {(s.dataset_fingerprint or '')[:6]}")
        yield Caveat("datasets differ", f"the datasets differ: {datasets}")
    backends = {run.settings.backend for run in firsts if not run.settings.control}
    if lead == "coverage" and len(backends) > 1:
        clause = "coverage suits one system before and after a change, and not different ones"
        yield Caveat("", clause)
    if questions := next((system.shared for system in systems if system.shared), None):
        scores = f"the scores are of the {len(questions):,} that they share"
        yield Caveat("shared questions", f"their questions differ, so {scores}")


def own_caveats(system: System) -> list[Caveat]:
    found = [caveat for run in system.runs for caveat in _run_caveats(run)]
    if system.apart == FEWER_QUESTIONS:
        found.append(Caveat(system.apart, "no rank, as it lacks questions that the others share"))
    if system.unpriced and system.known_cost:
        calls = f"the {some(system.unpriced)} calls"
        found.append(Caveat("", f"a cost marked + leaves out {calls}, which have no known price"))
    told = {caveat.clause for caveat in found}
    problems = (Caveat("failed", _first_sentence(problem)) for problem in system.problems)
    return list(dict.fromkeys([*(p for p in problems if p.clause not in told), *found]))


def row_labels(ranking: Ranking, system: System) -> list[str]:
    run, words = system.runs[0], [caveat.label for caveat in own_caveats(system)]
    if run.settings.judge == "lexical" and ranking.metrics[0] == "judge":
        words.insert(0, "lexical judge")
    elif run.settings.judge == "lexical" or guesses(run):
        words.insert(0, "offline")
    if system.apart and ranking.comparisons:
        words.append(system.apart)
    return list(dict.fromkeys(filter(None, words)))


def _run_caveats(report: Report) -> Iterator[Caveat]:
    settings = report.settings
    if report.leaks:
        yield Caveat(
            "leaks", f"another user's data came back in {counted(report.leaks, 'question')}"
        )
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


def incompleteness(report: Report) -> str:
    errors = f" and {counted(report.errors, 'error')}" if report.errors else ""
    return f"INCOMPLETE, with {report.graded:,} of {report.selected:,} graded{errors}"


def _first_sentence(text: str) -> str:
    return brief(_SENTENCE_END.split(text)[0], _LONGEST_CLAUSE)


def notes(ranking: Ranking) -> Iterator[str]:
    """How to read the tables, and each warning in full."""
    runs, rows = ranking.runs, ranking.systems[0].averaged.categories
    if ranking.comparisons:
        yield "Systems that share a letter are tied, by paired tests at 5% over all pairs."
    if any(system.is_control or not system.is_sound for system in ranking.systems):
        yield "Controls, and incomplete or mixed runs, take no rank."
    if len(runs) > len(ranking.systems):
        yield "Figures are means over repeats, with their standard deviation after ±."
    if left_out := [name for name in ranking.categories if not runs[0].counts(name)]:
        yield f"The overall scores leave out {some(left_out)}."
    yield from dict.fromkeys(note for run in runs for note in run.benchmark.notes)
    # Published tables give the same categories other names, so readers must match them by id.
    if ids := [f"{name} is {row.id} ({row.count:,})" for name, row in rows.items() if row.id]:
        yield f"The dataset's own ids of the categories, and their questions: {', '.join(ids)}."
    if "coverage" in ranking.metrics:
        yield "Coverage rewards length, as random text shows. It does not rank vendors."
    if ranking.metrics[0] != "judge" and any(run.settings.judge == "lexical" for run in runs):
        yield LEXICAL
    if any(run.usage for run in runs):
        yield (
            "Cost is that of one run's model calls, uncached. Paid is what they did cost. Neither "
            "has a service's fees or its own calls. Only a run of the ranked questions has them."
        )
    if any(_is_untimed(run, step) for run in runs for step in ("search", "answer")):
        yield "Calls that came from the cache have no latency. --locomo-no-cache times all."
    yield from dict.fromkeys(f"{run.run}: {note}" for run in runs for note in run.warnings)


def _is_untimed(run: Report, step: str) -> bool:
    usage = run.usage.get(step)
    return bool(usage and usage.cached_calls and not run.measures.get(f"{step}_seconds"))


def differences(ranking: Ranking) -> Iterator[str]:
    """The settings that were chosen differently, unless the names tell them, as a sweep's do."""
    settings = {system.name: system.runs[0].settings for system in ranking.systems}
    chosen = [(key, {n: read(s) for n, s in settings.items()}) for key, read in _CHOICES.items()]
    for backend in dict.fromkeys(own.backend for own in settings.values()):
        options = {n: s.backend_options or {} for n, s in settings.items() if s.backend == backend}
        for key in dict.fromkeys(key for own in options.values() for key in own):
            chosen.append((key, {name: spell(own.get(key)) for name, own in options.items()}))
    for key, values in chosen:
        is_told = all(v is None or str(v) in re.split("[ =]", name) for name, v in values.items())
        if not is_told and (listed := _against(values)):
            yield f"They differ in {key}: {listed}."


def _unequal(ranking: Ranking, read: Callable[[Provenance], object]) -> str | None:
    return _against({system.name: read(system.runs[0].settings) for system in ranking.systems})


def _against(values: Mapping[str, object]) -> str | None:
    """As "5 (a) against 10 (b, c)", from each system's value by its name."""
    known = (name for name, value in values.items() if value is not None)
    holders = map_reduce(known, lambda name: str(values[name]))
    parts = [f"{value} ({', '.join(names)})" for value, names in holders.items()]
    return " against ".join(parts) if len(parts) > 1 else None


def judge(settings: Provenance) -> str:
    params = settings.judge_params and f"with {spell(settings.judge_params)}"
    return " ".join(part for part in (settings.judge, settings.judge_model, params) if part)


def answerer(settings: Provenance) -> str:
    if settings.answerer != "model":
        return settings.answerer or "none"
    params = settings.model_params
    return f"{settings.model} with {spell(params)}" if params else settings.model or ""


_CHOICES: dict[str, Callable[[Provenance], object]] = {
    "backend": lambda own: own.backend,
    "top k": top_k,
    "max context": lambda own: own.max_context or "none",
    "answers": answerer,
    "answer prompt": lambda own: own.answer_prompt,
}
