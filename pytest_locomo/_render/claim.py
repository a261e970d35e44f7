"""A ranking's answer in a sentence or two, and the tests behind it."""

from collections import defaultdict
from collections.abc import Iterator

from .._analysis.metrics import FREE_METRICS
from .._analysis.ranking import OTHER_JUDGE, Ranking, System
from .._text import counted
from . import columns
from .figures import interval, percent, sentence, some
from .terms import label

_MUCH_MORE_TEXT = 3
_MOST_NAMED = 3
_FRACTIONS = {2: "half", 3: "a third", 4: "a quarter"}


def claim(ranking: Ranking) -> str:
    leader, rival = _front(ranking)
    if leader.apart:
        differing = "judges" if leader.apart == OTHER_JUDGE else "datasets"
        return f"There are no ranks, since scores from different {differing} do not compare."
    if not rival:
        return f"{leader.name} has nothing to be compared with."
    comparison = ranking.between(leader, rival)
    if not comparison.lead.tie:
        # The leader may be behind a system that takes no rank.
        verb = "leads" if comparison.ahead(comparison.lead) == leader.name else "is behind"
        points = percent(abs(comparison.lead.difference))
        lead = f"{leader.name} {verb} {_called(rival)} by {points} points."
        return " ".join([lead, *_bought_with_text(ranking, leader, rival)])
    tied = [s.system for s in ranking.standings if s.rank == 1]
    tied = tied if tied[1:] else [leader, rival]
    place = " for first" * (len(tied) < len(ranking.systems))
    tie = f"{some([_called(system) for system in tied], _MOST_NAMED)} tie{place}."
    return " ".join([tie, *_cheapest(tied)])


def other_leads(ranking: Ranking) -> list[str]:
    """Sure differences in the other metrics, which the claim would hide."""
    leader, _ = _front(ranking)
    found: dict[tuple[str, str], list[str]] = defaultdict(list)
    for other in (
        system for system in ranking.systems if system is not leader and not system.apart
    ):
        comparison = ranking.between(leader, other)
        lead, *rest = comparison.metrics.values()
        for own in rest:
            if not own.tie and (lead.tie or own.difference * lead.difference < 0):
                ahead = comparison.ahead(own) == leader.name
                found[own.metric, "leads" if ahead else "is behind"].append(other.name)
    return [
        f"On {label(metric)}, {leader.name} {verb} {some(names, _MOST_NAMED)}."
        for (metric, verb), names in found.items()
    ]


def evidence(ranking: Ranking) -> list[str]:
    """The test of the leader against the next, on the metric that ranks."""
    leader, rival = _front(ranking)
    if not rival:
        return []
    comparison = ranking.between(leader, rival)
    found, sign = comparison.lead, 1 if comparison.a == leader.name else -1
    wins, losses = (found.wins, found.losses)[::sign]
    spread = "too few conversations for an interval"
    if found.interval:
        low, high = sorted(sign * end for end in found.interval)
        spread = f"95% interval {interval((low, high), sign='+')}"
    return [
        f"{leader.name} is better than {rival.name} on {wins:,} of "
        f"{counted(found.count, 'question')}, and worse on {losses:,}. That is "
        f"{percent(sign * found.difference, sign='+')} points ({spread}). "
        + sentence(found.explanation)
    ]


def _front(ranking: Ranking) -> tuple[System, System | None]:
    """The leader and the runner-up. Ranked systems come first, and controls last."""
    compared = [s for s in ranking.standings if not s.system.apart] or ranking.standings[:1]
    order = sorted(compared, key=lambda s: (not s.rank, s.system.is_control))
    return order[0].system, order[1].system if order[1:] else None


def _called(system: System) -> str:
    return f"{system.name} (a control)" if system.is_control else system.name


def _bought_with_text(ranking: Ranking, leader: System, rival: System) -> Iterator[str]:
    metric = ranking.metrics[0]
    own, other = (system.measure("context_characters", "mean") for system in (leader, rival))
    if metric in FREE_METRICS and own and other and own.mean > _MUCH_MORE_TEXT * other.mean > 0:
        times = f"{own.mean / other.mean:,.0f} times as much text"
        yield f"It returns {times}, which {label(metric)} rewards."


def _cheapest(tied: list[System]) -> Iterator[str]:
    """Where the scores do not decide the cost may, if it is known for the same work of each."""
    costs = {system.name: cost.mean for system in tied if (cost := columns.priced(system))}
    if len(costs) < len(tied) or len(set(map(columns.unpriced, tied))) > 1:
        return
    cheapest, *_, dearest = sorted(costs, key=costs.__getitem__)
    other = f" as {dearest}" * (len(tied) > 2)
    if costs[cheapest] == 0 < costs[dearest]:
        yield f"{cheapest} costs nothing."
    elif costs[cheapest] < 0.95 * costs[dearest]:
        yield f"{cheapest} costs {_fraction(costs[dearest] / costs[cheapest])} as much{other}."


def _fraction(ratio: float) -> str:
    """1 / ratio in words, such as "a 27th", or as a percentage if no such words come close."""
    parts = round(ratio)
    if abs(ratio - parts) > 0.1 * parts or parts < 2:
        return f"{1 / ratio:.0%}"
    suffix = "th" if 10 < parts % 100 < 14 else {1: "st", 2: "nd", 3: "rd"}.get(parts % 10, "th")
    article = "an" if parts in (11, 18) or str(parts).startswith("8") else "a"
    return _FRACTIONS.get(parts, f"{article} {parts:,}{suffix}")
