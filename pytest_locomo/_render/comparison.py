"""What a ranking says, in blocks that the terminal, Markdown, LaTeX and the page each lay out."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from .._analysis.comparison import Comparison
from .._analysis.metrics import FREE_METRICS
from .._analysis.ranking import Ranking, System
from .._analysis.report import Report
from .._text import counted
from . import caveats, columns
from .columns import TABLE_METRICS, Column, label
from .outline import Block, interval

_MUCH_MORE_TEXT = 3
_MOST_NAMED = 3


def title(ranking: Ranking) -> str:
    titles = dict.fromkeys(system.averaged.benchmark.title for system in ranking.systems)
    return f"{' and '.join(titles)}: {counted(len(ranking.systems), 'system')} ranked"


def verdict(ranking: Ranking) -> Block:
    """The claim and its caveats are one sentence, so that neither is quoted without the other."""
    reservations = [*caveats.caveats(ranking), *_bought_with_text(ranking), *_other_leads(ranking)]
    claim = _claim(ranking, "scores higher than" if reservations else "is better than")
    if not reservations:
        return Block(lines=[f"{claim}."], tone="good")
    return Block(lines=[f"{claim}, but mind this: {'; '.join(reservations)}."], tone="warn")


def evidence(ranking: Ranking) -> list[str]:
    """The tests of the leader against the next, on each metric."""
    leader, rival = _leader(ranking), _rival(ranking)
    return list(_tests(ranking.between(leader, rival), leader.name)) if rival else []


def cheapest(ranking: Ranking) -> list[str]:
    """Where the scores do not decide, the cost may."""
    tied = {s.system.name: s.system.cost for s in ranking.standings if s.rank == 1}
    costs = {name: cost.mean for name, cost in tied.items() if cost}
    if ranking.systems[0].shared or len(costs) < len(tied) or len(set(costs.values())) < 2:
        return []
    name = min(costs, key=costs.__getitem__)
    return [f"Of those tied for first, {name} spends least on model calls: ${costs[name]:,.4f}."]


def notes(ranking: Ranking) -> list[str]:
    runs = [run for system in ranking.systems for run in system.runs]
    left_out = [name for name in columns.categories(ranking) if not runs[0].counts(name)]
    found = []
    if len(ranking.systems) > 1:
        found.append("Systems that share a letter are tied, by paired tests at 5% over all pairs.")
    if any(not (s.rank or s.system.is_hollow(ranking.metrics[0])) for s in ranking.standings):
        found.append("Controls and incomplete runs take no rank.")
    if any(map(caveats.own_caveats, ranking.systems)):
        found.append("A star marks a system that the verdict has a caveat about.")
    if len(runs) > len(ranking.systems):
        found.append("Figures are means over repeats, with their standard deviation after ±.")
    if left_out:
        found.append(f"The overall scores leave out {', '.join(left_out)}.")
    found += dict.fromkeys(note for run in runs for note in run.benchmark.notes)
    if any(run.usage for run in runs):
        found.append(
            "Cost is that of one run's model calls, uncached. Paid is what they did cost. "
            "Neither has a service's fees, or the calls that it makes by itself."
        )
    if any((run.settings.reuses or "").endswith("from search") for run in runs):
        found.append(
            "Runs that share an ingestion are comparable only if searching changes no memory."
        )
    if any(map(_lacks_a_latency, runs)):
        found.append("Calls that came from the cache have no latency. --locomo-no-cache times all.")
    if "coverage" in ranking.metrics:
        found.append("Coverage rewards length, as random text shows. It does not rank vendors.")
    if any(run.settings.judge == "lexical" for run in runs):
        found.append("Judged offline by lexical rules: this is not the LLM judge's score.")
    if any(run.settings.dataset == "sample" for run in runs):
        found.append("The sample is model-written, and its scores compare with nothing.")
    return found


def _lacks_a_latency(run: Report) -> bool:
    return any(
        (usage := run.usage.get(step))
        and usage.cached_calls
        and not run.measures.get(f"{step}_seconds")
        for step in columns.STEPS
    )


def category_ids(ranking: Ranking) -> list[str]:
    """Published tables give the same categories other names, so readers must match them by id."""
    rows = ranking.systems[0].averaged.categories
    known = [f"{name} is {row.id} ({row.count:,})" for name, row in rows.items() if row.id]
    if not known:
        return []
    return [f"The dataset's own ids of the categories, and their questions: {', '.join(known)}."]


def standings(ranking: Ranking) -> list[Column]:
    lead, *rest = dict.fromkeys([*columns.ranked_metrics(ranking), *TABLE_METRICS])
    costs = [system.cost for system in ranking.systems]
    return [
        *columns.places(ranking),
        columns.overall(ranking, lead),
        columns.lead_interval(ranking),
        *columns.measured([columns.overall(ranking, metric) for metric in rest]),
        *[Column("cost (USD)", costs)] * any(cost and cost.mean for cost in costs),
    ]


def tables(ranking: Ranking) -> list[Block]:
    """All of them, for where there is room."""
    found = [table(f"Ranking by {label(ranking.metrics[0])}", ranking, standings(ranking))]
    for metric in dict.fromkeys([*ranking.metrics, *TABLE_METRICS]):
        if parts := columns.by_category(ranking, metric):
            whole = Column("overall", columns.overall(ranking, metric).cells)
            found.append(table(f"{columns.heading(metric)} by category", ranking, [whole, *parts]))
    others = {
        "Latency (ms)": columns.latencies(ranking),
        "Median context (characters) and cost (USD)": columns.size_and_cost(ranking),
        "What was run": columns.origins(ranking),
    }
    found += [table(heading, ranking, columns.measured(own)) for heading, own in others.items()]
    return [block for block in found if len(block.table[0]) > 1]


def table(heading: str, ranking: Ranking, shown: Sequence[Column]) -> Block:
    lists = [[column.header, *column.texts()] for column in (columns.names(ranking), *shown)]
    return Block(heading, table=list(zip(*lists, strict=True)))


def pairs(ranking: Ranking) -> Block:
    header = ["pair", "metric", "questions", "difference", "95% interval", "wins", "losses"]
    rows = [[*header, "p, adjusted", "verdict"]]
    for comparison in ranking.comparisons:
        for metric, found in comparison.metrics.items():
            rows.append(
                [
                    f"{comparison.a} against {comparison.b}",
                    label(metric),
                    f"{found.count:,}",
                    f"{found.difference:+.4f}",
                    interval(found.interval, "+.4f"),
                    *(f"{found.wins:,}", f"{found.losses:,}", f"{found.adjusted_p_value:.2g}"),
                    "a tie" if found.tie else f"{comparison.ahead(found)} leads",
                ]
            )
    return Block("Every pair", table=rows)


def _leader(ranking: Ranking) -> System:
    """If none has a rank, the first that is no control."""
    standings = ranking.standings
    return min(standings, key=lambda s: (not s.rank, s.system.averaged.settings.control)).system


def _rival(ranking: Ranking) -> System | None:
    """The next after the leader. One without a rank, if there is no other."""
    others = [s for s in ranking.standings if s.system is not _leader(ranking)]
    return next((s.system for s in sorted(others, key=lambda s: s.rank is None)), None)


def _bought_with_text(ranking: Ranking) -> Iterator[str]:
    leader, rival, metric = _leader(ranking), _rival(ranking), ranking.metrics[0]
    if rival and metric in FREE_METRICS and not rival.is_hollow(metric):
        own, other = (system.measure("context_characters", "mean") for system in (leader, rival))
        if own and other and own.mean > _MUCH_MORE_TEXT * other.mean > 0:
            times = f"{own.mean / other.mean:,.0f} times the text of {rival.name}"
            yield f"{leader.name} returns {times}, and {metric} rewards length"


def _other_leads(ranking: Ranking) -> Iterator[str]:
    """Sure differences in the other metrics, which the claim would hide."""
    leader = _leader(ranking)
    found: dict[tuple[str, str], list[str]] = defaultdict(list)
    for other in ranking.systems:
        if other is leader:
            continue
        comparison = ranking.between(leader, other)
        lead, *rest = comparison.metrics.values()
        for own in rest:
            if not own.tie and (lead.tie or own.difference * lead.difference < 0):
                ahead = comparison.ahead(own) == leader.name
                found[own.metric, "leads" if ahead else "is behind"].append(other.name)
    for (metric, relation), names in found.items():
        yield f"on {label(metric)}, {leader.name} {relation} {_listed(names)}"


def _claim(ranking: Ranking, beats: str) -> str:
    leader, metric = _leader(ranking), label(ranking.metrics[0])
    if len(ranking.systems) == 1:
        return f"{_called(leader)} has nothing to be compared with"
    relations: dict[str, list[str]] = {"ties with": [], beats: [], "scores lower than": []}
    for other in ranking.systems:
        if other is not leader:
            comparison = ranking.between(leader, other)
            # The leader may be behind a system that takes no rank.
            ahead = comparison.ahead(comparison.lead) == leader.name
            relation = beats if ahead else "scores lower than"
            relations["ties with" if comparison.lead.tie else relation].append(_called(other))
    if len(relations["ties with"]) == len(ranking.systems) - 1:
        rest = _listed(relations["ties with"])
        return f"A tie on {metric}: {_called(leader)} has no sure lead over {rest}"
    parts = [f"{relation} {_listed(names)}" for relation, names in relations.items() if names]
    *most, last = parts
    return f"On {metric}, {_called(leader)} {', '.join([*most, f'and {last}']) if most else last}"


def _called(system: System) -> str:
    return system.name + " (a control)" * system.averaged.settings.control


def _listed(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMED:
        names = [*names[: _MOST_NAMED - 1], f"{len(names) - _MOST_NAMED + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _tests(comparison: Comparison, leader: str) -> Iterator[str]:
    sign, rival = (1, comparison.b) if comparison.a == leader else (-1, comparison.a)
    for metric, found in comparison.metrics.items():
        wins, losses = (found.wins, found.losses)[::sign]
        spread = "too few conversations for an interval"
        if found.interval:
            low, high = sorted(sign * end + 0.0 for end in found.interval)
            spread = f"95% interval {interval((low, high), '+.4f')}"
        adjusted = "adjusted " * (found.adjusted_p_value != found.p_value)
        yield (
            f"{leader} against {rival}, {label(metric)}: {sign * found.difference + 0.0:+.4f} on "
            f"{counted(found.count, 'shared question')} ({spread}), {wins:,} won, {losses:,} "
            f"lost, {adjusted}p = {found.adjusted_p_value:.2g}: "
            f"{'a tie, as ' if found.tie else ''}{found.explanation}."
        )
