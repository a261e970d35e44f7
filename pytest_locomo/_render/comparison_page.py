"""The page that sets systems side by side."""

from collections.abc import Iterator

from .._analysis.ranking import Figure, Ranking
from . import caveats, claim, columns, comparison, html
from .columns import Column
from .figures import percent
from .names import short_names
from .page import provenance
from .page_data import PageData
from .plot import Plot, Point
from .terms import heading

_LONGEST_NAME = 22


def comparison_page(ranking: Ranking) -> str:
    systems, lead = ranking.systems, ranking.metrics[0]
    firsts = [system.runs[0].model_copy(update={"run": system.name}) for system in systems]
    score, essentials = columns.overall(ranking, lead), comparison.essentials(ranking)
    common_labels, row_labels = caveats.labels(ranking)
    return html.render(
        "comparison",
        PageData(firsts, ranking.metrics),
        title=comparison.title(ranking),
        labels=common_labels,
        claim=claim.claim(ranking),
        evidence=claim.evidence(ranking),
        names=[system.name for system in systems],
        row_labels=row_labels,
        ranks=columns.ranks(ranking).texts(),
        score=score,
        intervals=[system.interval(lead) for system in systems],
        columns=[*columns.lead_floors(ranking), columns.questions(ranking), *essentials],
        best={score.header: _best(ranking, score, highest=True)}
        | {column.header: _best(ranking, column, highest=False) for column in essentials},
        reservations=comparison.reservations(ranking),
        charts=list(_charts(ranking)),
        tables=comparison.tables(ranking, 1, turn=True),
        pairs=comparison.pairs(ranking),
        notes=[*comparison.differences(ranking), *comparison.notes(ranking)],
        provenances=[(run.run, provenance(run)) for system in systems for run in system.runs],
        repeated=any(len(system.runs) > 1 for system in systems),
    )


def _best(ranking: Ranking, column: Column, *, highest: bool) -> list[int]:
    """The places of the ranked systems with the best figure, if the figures tell any apart."""
    cells, texts = column.cells, column.texts()
    ranked = [place for place, standing in enumerate(ranking.standings) if standing.rank]
    values = {place: cell.mean for place in ranked if isinstance(cell := cells[place], Figure)}
    if len({texts[place] for place in values}) < 2 or len(set(column.marks)) > 1:
        return []
    best = (max if highest else min)(values, key=values.__getitem__)
    return [place for place in values if texts[place] == texts[best]]


def _charts(ranking: Ranking) -> Iterator[tuple[str, str, Plot, list[str]]]:
    """For each amount in which systems differ: a title, a unit, a plot, and who is not in it."""
    amounts = {
        ("cost", "US dollars a run"): columns.known_cost(ranking),
        ("context", "characters a question"): columns.context(ranking),
        ("search time", "milliseconds"): columns.latency(ranking, "search", "p50"),
        ("answer time", "milliseconds"): columns.latency(ranking, "answer", "p50"),
    }
    lead = ranking.metrics[0]
    names = short_names([system.name for system in ranking.systems], _LONGEST_NAME)
    for (subject, unit), column in amounts.items():
        points, unmeasured, shown = [], [], set()
        rows = zip(ranking.standings, names, column.cells, column.texts(), strict=True)
        for standing, name, amount, text in rows:
            system = standing.system
            score, ends = system.score(lead), system.interval(lead)
            if isinstance(amount, Figure) and score and ends and not system.apart:
                title = f"{system.name}: {percent(score.mean)}%, {subject} {text}"
                is_ranked = bool(standing.rank)
                points.append(Point(name, title, amount.mean, score.mean, ends, is_ranked))
                shown.add(text)
            else:
                unmeasured.append(system.name)
        if len(shown) > 1:
            yield f"{heading(lead)} against {subject}", unit, Plot(points), unmeasured
