"""The page that sets systems side by side."""

from collections.abc import Iterator

from .._analysis.ranking import Figure, Ranking
from . import html, ranking_text
from .figures import interval, percent, short_names
from .outline import Block
from .page import provenance
from .page_data import PageData
from .plot import Dot, Plot
from .ranking_table import Column, RankingTable
from .terms import heading, label

_LONGEST_NAME = 22
_PAIR_HEADER = (
    *("pair", "metric", "questions", "difference", "95% interval"),
    *("wins", "losses", "p, adjusted", "verdict"),
)


def comparison_page(ranking: Ranking) -> bytes:
    table = RankingTable(ranking)
    firsts = [system.runs[0].model_copy(update={"run": system.name}) for system in table.systems]
    best = {column.header: _best(ranking, column, highest=False) for column in table.essentials()}
    return html.render(
        "comparison",
        PageData(firsts, ranking.metrics),
        title=table.title,
        labels=table.labels,
        table=table,
        evidence=list(ranking_text.evidence(ranking)),
        best=best | {table.score.header: _best(ranking, table.score, highest=True)},
        charts=list(_charts(table)),
        pairs=_pairs(ranking),
        notes=[*ranking_text.differences(ranking), *ranking_text.notes(ranking)],
        provenances=[(run.run, provenance(run)) for run in ranking.runs],
    )


def _best(ranking: Ranking, column: Column, *, highest: bool) -> list[int]:
    """The places of the ranked systems with the best figure, if the figures tell any apart."""
    ranked = [place for place, standing in enumerate(ranking.standings) if standing.rank]
    cells = {place: cell for place in ranked if isinstance(cell := column.cells[place], Figure)}
    if len(set(map(column.text, cells))) < 2 or len({c.is_partial for c in cells.values()}) > 1:
        return []
    best = (max if highest else min)(cells, key=lambda place: cells[place].mean)
    return [place for place in cells if column.text(place) == column.text(best)]


def _charts(table: RankingTable) -> Iterator[tuple[str, str, Plot, list[str]]]:
    """For each amount in which systems differ: a title, a unit, a plot, and who is not in it."""
    amounts = {
        ("cost", "US dollars a run"): table.cost,
        ("context", "characters a question"): table.context,
        ("search time", "milliseconds"): table.latency("search", "p50"),
        ("answer time", "milliseconds"): table.latency("answer", "p50"),
    }
    names = short_names([system.name for system in table.systems], _LONGEST_NAME)
    for (subject, unit), column in amounts.items():
        dots, left_out, shown = [], [], set()
        for place, standing in enumerate(table.ranking.standings):
            system, amount, text = standing.system, column.cells[place], column.text(place)
            score, ends = system.score(table.lead), system.interval(table.lead)
            if isinstance(amount, Figure) and score and ends and not system.apart:
                title = f"{system.name}: {percent(score.mean)}%, {subject} {text}"
                is_ranked = bool(standing.rank)
                dots.append(Dot(names[place], title, amount.mean, score.mean, ends, is_ranked))
                shown.add(text)
            else:
                left_out.append(system.name)
        if len(shown) > 1:
            yield f"{heading(table.lead)} against {subject}", unit, Plot(dots), left_out


def _pairs(ranking: Ranking) -> Block:
    rows = [
        (
            f"{comparison.a} against {comparison.b}",
            label(metric),
            f"{found.count:,}",
            percent(found.difference, sign="+"),
            interval(found.interval, sign="+"),
            f"{found.wins:,}",
            f"{found.losses:,}",
            f"{found.adjusted_p_value:.2g}",
            "a tie" if found.tie else f"{comparison.ahead(found)} leads",
        )
        for comparison in ranking.comparisons
        for metric, found in comparison.metrics.items()
    ]
    return Block("Every pair", table=[_PAIR_HEADER, *rows])
