"""What a ranking says, in blocks that the terminal, Markdown, LaTeX and the page each lay out."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from more_itertools import map_reduce

from .._analysis.ranking import Figure, Ranking
from .._analysis.report import Report
from .._provenance import Provenance, spell
from .._text import counted
from . import caveats, claim, columns, figures
from .columns import TABLE_METRICS, Column
from .outline import LEXICAL, SAMPLE, Block, top_k
from .terms import heading, label

_MOST_ACROSS = 7
_FLOOR = "longest_option"


def title(ranking: Ranking) -> str:
    titles = dict.fromkeys(system.averaged.benchmark.title for system in ranking.systems)
    systems = counted(len(ranking.systems), "system")
    return f"{' and '.join(titles)}: {systems} by {label(ranking.metrics[0])}"


def labelled(name: str, labels: Sequence[str]) -> str:
    return f"{name} ({', '.join(labels)})" if labels else name


def reservations(ranking: Ranking) -> list[str]:
    """The sentences that stand below the ranking wherever it is shown."""
    settings = [run.settings for system in ranking.systems for run in system.runs]
    found = [*caveats.sentences(ranking), *claim.other_leads(ranking), *_unpriced(ranking)]
    if ranking.metrics[0] == "judge" and any(own.judge == "lexical" for own in settings):
        found.append(LEXICAL)
    return found + [SAMPLE] * any(own.dataset == "sample" for own in settings)


def notes(ranking: Ranking) -> Iterator[str]:
    """How to read the tables, and each warning in full."""
    runs = [run for system in ranking.systems for run in system.runs]
    left_out = [name for name in columns.categories(ranking) if not runs[0].counts(name)]
    rows = ranking.systems[0].averaged.categories
    if ranking.comparisons:
        yield "Systems that share a letter are tied, by paired tests at 5% over all pairs."
    if any(
        not s.rank and (s.system.is_control or not s.system.is_sound) for s in ranking.standings
    ):
        yield "Controls, and incomplete or mixed runs, take no rank."
    if not all(system.has_comparable_cost for system in ranking.systems):
        yield "A cost is shown only for a run of exactly the ranked questions."
    if len(runs) > len(ranking.systems):
        yield "Figures are means over repeats, with their standard deviation after ±."
    if left_out:
        yield f"The overall scores leave out {figures.some(left_out)}."
    yield from dict.fromkeys(note for run in runs for note in run.benchmark.notes)
    # Published tables give the same categories other names, so readers must match them by id.
    if ids := [f"{name} is {row.id} ({row.count:,})" for name, row in rows.items() if row.id]:
        yield f"The dataset's own ids of the categories, and their questions: {', '.join(ids)}."
    if "coverage" in ranking.metrics:
        yield "Coverage rewards length, as random text shows. It does not rank vendors."
    if ranking.metrics[0] != "judge" and any(run.settings.judge == "lexical" for run in runs):
        yield LEXICAL
    yield from _notes_on_expenses(runs)
    yield from dict.fromkeys(f"{run.run}: {note}" for run in runs for note in run.warnings)


def _notes_on_expenses(runs: Sequence[Report]) -> Iterator[str]:
    if any(run.usage for run in runs):
        yield (
            "Cost is that of one run's model calls, uncached. Paid is what they did cost. "
            "Neither has a service's fees, or the calls that it makes by itself."
        )
    if any(
        (usage := run.usage.get(step))
        and usage.cached_calls
        and not run.measures.get(f"{step}_seconds")
        for run in runs
        for step in columns.STEPS
    ):
        yield "Calls that came from the cache have no latency. --locomo-no-cache times all."


def differences(ranking: Ranking) -> Iterator[str]:
    """The settings that were chosen differently, unless the names tell them, as a sweep's do."""
    settings = {system.name: system.runs[0].settings for system in ranking.systems}
    readers: dict[str, Callable[[Provenance], object]] = {
        "backend": lambda own: own.backend,
        "top k": top_k,
        "max context": lambda own: getattr(own, "max_context", None) or "none",
        "answers": columns.answerer,
        "answer prompt": lambda own: own.answer_prompt,
    }
    chosen = [(key, {n: read(s) for n, s in settings.items()}) for key, read in readers.items()]
    for backend in dict.fromkeys(own.backend for own in settings.values()):
        options = {n: s.backend_options or {} for n, s in settings.items() if s.backend == backend}
        for key in dict.fromkeys(key for own in options.values() for key in own):
            chosen.append((key, {name: spell(own.get(key)) for name, own in options.items()}))
    for key, values in chosen:
        is_told = all(v is None or str(v) in re.split("[ =]", name) for name, v in values.items())
        if not is_told and (listed := caveats.unequal(values)):
            yield f"They differ in {key}: {listed}."


def essentials(ranking: Ranking) -> list[Column]:
    """What a choice between systems rests on, beside their score and their questions."""
    cost, search = columns.known_cost(ranking), columns.latency(ranking, "search", "p50")
    is_paid = any(isinstance(cell, Figure) and cell.mean for cell in cost.cells)
    shown = [*[cost] * is_paid, columns.context(ranking), replace(search, header="search")]
    return columns.measured(shown)


def standings(ranking: Ranking, digits: int) -> Block:
    lead, *rest = dict.fromkeys([*columns.ranked_metrics(ranking), *TABLE_METRICS])
    shown = [
        columns.ranks(ranking),
        Column("ties", [standing.groups for standing in ranking.standings]),
        columns.overall(ranking, lead),
        columns.lead_interval(ranking, digits),
        columns.questions(ranking),
        *columns.measured([columns.overall(ranking, metric) for metric in rest]),
        *(column for column in essentials(ranking) if column.header == "cost"),
    ]
    return table("Overall scores (%)", ranking, shown, digits)


def category_table(ranking: Ranking, metric: str, digits: int = 1) -> Block:
    whole = Column("overall", columns.overall(ranking, metric).cells)
    shown = columns.measured([whole, *columns.by_category(ranking, metric)])
    block = table(f"{heading(metric)} by category (%)", ranking, shown, digits)
    # The systems are scored on the same questions, so one row holds the floor of them all.
    holder = next((system for system in ranking.systems if system.score(_FLOOR)), None)
    if not (holder and metric == "judge"):
        return block
    floor = [holder.averaged.rows_by_scope.get(column.header) for column in shown]
    cells = [figures.percent(row.longest_option if row else None, digits) for row in floor]
    return replace(block, table=[*block.table, [label(_FLOOR), *cells]])


def turned(block: Block) -> Block:
    """A table by category, with the categories down the side if there are many."""
    header, *body = block.table
    rows = list(zip(["category", *header[1:]], *body, strict=True))
    return replace(block, table=rows) if len(header) > max(len(body), _MOST_ACROSS) else block


def tables(ranking: Ranking, digits: int, *, turn: bool = False) -> list[Block]:
    """Every table of the ranking, for a page or a paper."""
    metrics = dict.fromkeys([*ranking.metrics, *TABLE_METRICS])
    by_category = [category_table(ranking, metric, digits) for metric in metrics]
    by_category = [block for block in by_category if block.table[0][1:]]
    found = [
        standings(ranking, digits),
        *(map(turned, by_category) if turn else by_category),
        table("Latency, context and cost", ranking, columns.measured(columns.expenses(ranking))),
        table("What was run", ranking, columns.measured(columns.origins(ranking))),
    ]
    return [block for block in found if len(block.table[0]) > 1]


def table(caption: str, ranking: Ranking, shown: Sequence[Column], digits: int = 1) -> Block:
    names = map(labelled, (system.name for system in ranking.systems), caveats.labels(ranking)[1])
    lists = [["system", *names], *([column.header, *column.texts(digits)] for column in shown)]
    return Block(caption, table=list(zip(*lists, strict=True)))


def pairs(ranking: Ranking) -> Block:
    header = ["pair", "metric", "questions", "difference", "95% interval", "wins", "losses"]
    rows = [[*header, "p, adjusted", "verdict"]]
    for comparison in ranking.comparisons:
        for metric, found in comparison.metrics.items():
            row = [f"{comparison.a} against {comparison.b}", label(metric), f"{found.count:,}"]
            row.append(figures.percent(found.difference, sign="+"))
            row.append(figures.interval(found.interval, sign="+"))
            row += [f"{found.wins:,}", f"{found.losses:,}", f"{found.adjusted_p_value:.2g}"]
            rows.append([*row, "a tie" if found.tie else f"{comparison.ahead(found)} leads"])
    return Block("Every pair", table=rows)


def _unpriced(ranking: Ranking) -> Iterator[str]:
    unpriced = filter(columns.unpriced, ranking.systems)
    for phases, names in map_reduce(unpriced, columns.unpriced, lambda own: own.name).items():
        whose = f" of {figures.some(names)}" * (len(names) < len(ranking.systems))
        calls = f"the {figures.some(phases)} calls"
        yield f"The cost{whose}, marked +, leaves out {calls}, which have no known price."
