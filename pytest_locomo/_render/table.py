"""A ranking for the terminal, and to publish as Markdown, LaTeX or CSV."""

from collections.abc import Callable, Iterator, Sequence

from .._analysis.ranking import Figure, Ranking, System
from .._text import printable
from . import caveats, columns, comparison, latex, markdown, terminal
from .columns import TABLE_METRICS, Column
from .outline import Block
from .plot import elide

_Rows = Sequence[Sequence[str]]
_LEAST_NAME_WIDTH, _MOST_NAME_WIDTH = 18, 32
_LATEX_WIDTH = 82  # About the characters that fit across an article's page in a small font.


def to_terminal(ranking: Ranking) -> list[Block]:
    """It ends with the ranking and the verdict, since a terminal is read from the bottom."""
    lead = ranking.metrics[0]
    main = "judge" if lead in TABLE_METRICS else lead
    others = [metric for metric in TABLE_METRICS if metric != main]
    tables = {
        "Latency (ms, p50/p95), median context (characters) and cost (USD)": _expenses(ranking),
        f"{'/'.join(map(columns.heading, others))} by category": _together(ranking, others),
        f"{columns.heading(main)} by category": _without_spread(columns.by_category(ranking, main)),
        f"Ranking by {columns.label(lead)}": _essentials(ranking),
    }
    blocks = [
        Block(heading, table=part)
        for heading, shown in tables.items()
        for part in _fitted(comparison.table(heading, ranking, shown).table, heading)
    ]
    differences = [f"They differ in {line}." for line in caveats.differences(ranking.systems)]
    tests = comparison.evidence(ranking)[: None if len(ranking.systems) == 2 else 1]
    remarks = [*comparison.notes(ranking), *differences, *tests, *comparison.cheapest(ranking)]
    return [*blocks, Block(lines=remarks), comparison.verdict(ranking)]


def to_markdown(ranking: Ranking) -> str:
    blocks = [Block(lines=comparison.verdict(ranking).lines), *comparison.tables(ranking)]
    blocks.append(Block("Notes", _footnotes(ranking)))
    parts = [part for block in blocks for part in markdown.parts(block)]
    return "\n\n".join([f"## {markdown.escape(comparison.title(ranking))}", *parts]) + "\n"


def to_latex(ranking: Ranking) -> str:
    notes = [*comparison.verdict(ranking).lines, *_footnotes(ranking)]
    floats = [
        latex.table(
            block.title if place else f"{comparison.title(ranking)}. {block.title}",
            list(_split(block.table, _LATEX_WIDTH)),
            () if place else notes,
        )
        for place, block in enumerate(comparison.tables(ranking))
    ]
    return "\n\n".join(floats) + "\n"


def to_csv(ranking: Ranking) -> str:
    """A row for each system, with numbers unrounded and what was not measured empty."""
    from .spreadsheet import columns_to_csv  # Late, since pandas is slow to import.

    return columns_to_csv(dict(_csv_columns(ranking)))


FORMATS: dict[str, Callable[[Ranking], str]] = {
    "markdown": to_markdown,
    "latex": to_latex,
    "csv": to_csv,
}


def _footnotes(ranking: Ranking) -> list[str]:
    found = [*comparison.notes(ranking), *comparison.category_ids(ranking)]
    return [*found, *comparison.evidence(ranking), *caveats.warnings(ranking.systems)]


def _essentials(ranking: Ranking) -> list[Column]:
    """The lead metric in full, and the means of the others that it was ranked on."""
    lead, *others = columns.ranked_metrics(ranking)
    others = [metric for metric in others if metric != "task_averaged" or lead == "judge"]
    rest = _without_spread([columns.overall(ranking, metric) for metric in others])
    return [
        *columns.places(ranking),
        columns.overall(ranking, lead),
        columns.lead_interval(ranking, ".3f"),
        *rest,
    ]


def _expenses(ranking: Ranking) -> list[Column]:
    def latency(system: System, step: str) -> str | None:
        p50, p95 = (system.measure(f"{step}_seconds", p, 1000) for p in ("p50", "p95"))
        return f"{p50.mean:,.1f}/{p95.mean:,.1f}" if p50 and p95 else None

    steps = [Column(step, [latency(s, step) for s in ranking.systems]) for step in columns.STEPS]
    return [
        *columns.measured(steps),
        *_without_spread(columns.measured(columns.size_and_cost(ranking))),
    ]


def _without_spread(shown: Sequence[Column]) -> list[Column]:
    return [Column(column.header, column.texts(spread=False)) for column in shown]


def _together(ranking: Ranking, metrics: Sequence[str]) -> list[Column]:
    """Several scores in each cell, cut short so that five columns fit beside the names."""
    digits = 6 // len(metrics)

    def cell(system: System, category: str | None) -> str | None:
        figures = [system.score(metric, category) for metric in metrics]
        texts = (f"{f.mean:.{digits}f}".removeprefix("0") if f else "-" for f in figures)
        return "/".join(texts) if any(figures) else None

    return columns.measured(
        [
            Column(category or "overall", [cell(system, category) for system in ranking.systems])
            for category in [None, *columns.categories(ranking)]
            if category is None or ranking.systems[0].averaged.counts(category)
        ]
    )


def _fitted(rows: _Rows, heading: str) -> list[_Rows]:
    """With many categories and few systems, it is the categories that go down the side."""
    header, *body = rows = _short_names(rows)
    parts = list(_split(rows, terminal.WIDTH))
    if parts[1:] and heading.endswith("by category"):
        turned = list(zip(["category", *header[1:]], *body, strict=True))
        return min(parts, list(_split(turned, terminal.WIDTH)), key=len)
    return parts


def _short_names(rows: _Rows) -> _Rows:
    """Cut to the room that the figures leave, or as far as they still differ, or else numbered."""
    _, *rest = zip(*rows, strict=True)
    room = terminal.WIDTH - sum(2 + max(map(len, column)) for column in rest)
    header, *body = rows
    whole, least = [printable(row[0]) for row in body], max(room, _LEAST_NAME_WIDTH)
    widths = range(least, max(least, _MOST_NAME_WIDTH) + 1)
    attempts = ([elide(name, width) for name in whole] for width in widths)
    numbered = [elide(f"{place}. {name}", least) for place, name in enumerate(whole, 1)]
    names = next((cut for cut in attempts if len(set(cut)) == len(cut)), numbered)
    return [header, *([name, *row[1:]] for name, row in zip(names, body, strict=True))]


def _split(rows: _Rows, width: int) -> Iterator[_Rows]:
    """Into tables that are no wider than this, each with the first column."""
    names, *rest = zip(*rows, strict=True)
    groups: list[list[Sequence[str]]] = []
    room = 0
    for column in rest:
        if (needed := 2 + max(map(len, column))) > room:
            groups.append([names])
            room = width - max(map(len, names))
        groups[-1].append(column)
        room -= needed
    return (list(zip(*group, strict=True)) for group in groups)


def _csv_columns(ranking: Ranking) -> Iterator[tuple[str, Sequence[object]]]:
    systems, lead = ranking.systems, ranking.metrics[0]
    yield "system", [system.name for system in systems]
    yield "rank", [standing.rank for standing in ranking.standings]
    yield "ties", [standing.groups for standing in ranking.standings]
    intervals = [system.interval(lead) for system in systems]
    for end, name in enumerate(("low", "high")):
        yield f"{lead}_{name}", [ends and ends[end] for ends in intervals]
    for metric in dict.fromkeys([*columns.ranked_metrics(ranking), *TABLE_METRICS]):
        yield from _figures(ranking, metric, columns.overall(ranking, metric))
        for column in columns.by_category(ranking, metric):
            yield from _figures(ranking, f"{column.header}.{metric}", column)
    for column in [*columns.latencies(ranking), *columns.size_and_cost(ranking)]:
        yield from _figures(ranking, f"{column.header} {column.unit}".replace(" ", "_"), column)
    for column in columns.origins(ranking):
        yield column.header.replace(" ", "_"), column.cells
    common = caveats.common_caveats(ranking)
    yield "caveats", ["; ".join([*common, *caveats.own_caveats(system)]) for system in systems]


def _figures(ranking: Ranking, name: str, column: Column) -> Iterator[tuple[str, Sequence[object]]]:
    figures = [cell if isinstance(cell, Figure) else None for cell in column.cells]
    yield name, [figure and figure.mean for figure in figures]
    if any(len(system.runs) > 1 for system in ranking.systems):
        yield f"{name}_sd", [figure and figure.spread for figure in figures]
