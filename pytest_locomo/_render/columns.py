"""The columns of a ranking's tables, with a cell for each system."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest

from .._analysis.ranking import Figure, Ranking, System, uncached
from .._analysis.report import Report
from .._provenance import Provenance, spell
from . import caveats, figures
from .outline import top_k
from .terms import floors, label

TABLE_METRICS = ("judge", "f1", "bleu")
STEPS = ("search", "answer")


@dataclass(frozen=True)
class Column:
    header: str
    cells: Sequence[Figure | str | None]
    form: Callable[[float], str] | None = None
    """How a figure is written. Without it, it is a score, and is written as a percentage."""
    key: str = ""
    """Its name in a CSV table."""
    marks: Sequence[str] = ()
    """A sign after each figure."""

    def texts(self, digits: int = 1) -> list[str]:
        write = self.form or partial(figures.percent, digits=digits)

        def text(cell: Figure) -> str:
            return write(cell.mean) + ("" if cell.spread is None else f" ±{write(cell.spread)}")

        cells = zip_longest(self.cells, self.marks, fillvalue="")
        return [text(own) + mark if isinstance(own, Figure) else own or "-" for own, mark in cells]


def measured(columns: Iterable[Column]) -> list[Column]:
    return [column for column in columns if any(column.cells)]


def ranked_metrics(ranking: Ranking) -> list[str]:
    """The metrics that were compared, each followed by the figures that belong beside it."""
    names = []
    for metric in ranking.metrics:
        is_averaged = metric == "judge" and ranking.systems[0].averaged.benchmark.task_averaged
        beside = [*floors(metric), "task_averaged"] if is_averaged else floors(metric)
        names += [metric, *(name for name in beside if any(overall(ranking, name).cells))]
    return names


def ranks(ranking: Ranking) -> Column:
    places = [standing.rank for standing in ranking.standings]
    return Column("rank", [f"{n}{'=' * (places.count(n) > 1)}" if n else None for n in places])


def lead_interval(ranking: Ranking, digits: int = 1) -> Column:
    ends = [system.interval(ranking.metrics[0]) for system in ranking.systems]
    return Column("95% interval", [pair and figures.interval(pair, digits) for pair in ends])


def overall(ranking: Ranking, metric: str) -> Column:
    return Column(label(metric), [system.score(metric) for system in ranking.systems], key=metric)


def questions(ranking: Ranking) -> Column:
    """How many each system's overall score rests on."""
    counts = [len(system.averaged.marks(ranking.metrics[0])) for system in ranking.systems]
    return Column("questions", [Figure(count, None) for count in counts], "{:,.0f}".format)


def lead_floors(ranking: Ranking) -> list[Column]:
    return measured([overall(ranking, name) for name in floors(ranking.metrics[0])])


def categories(ranking: Ranking) -> list[str]:
    """The categories that the overall score leaves out come last."""
    runs = [run for system in ranking.systems for run in system.runs]
    counted = {name: run.counts(name) for run in runs for name in run.categories}
    return sorted(counted, key=lambda name: not counted[name])


def by_category(ranking: Ranking, metric: str) -> list[Column]:
    return measured(
        Column(name, [s.score(metric, name) for s in ranking.systems], key=f"{name}.{metric}")
        for name in categories(ranking)
    )


def latency(ranking: Ranking, step: str, statistic: str) -> Column:
    cells = [system.measure(f"{step}_seconds", statistic, 1000) for system in ranking.systems]
    key = f"{step}_{statistic}_ms"
    return Column(f"{step} {statistic}", cells, lambda ms: figures.duration(ms / 1000), key)


def context(ranking: Ranking) -> Column:
    sizes = [system.measure("context_characters", "p50") for system in ranking.systems]
    return Column("context", sizes, "{:,.0f}".format, "context_characters")


def known_cost(ranking: Ranking) -> Column:
    marks = ["+" * bool(unpriced(system)) for system in ranking.systems]
    return Column("cost", list(map(priced, ranking.systems)), figures.dollars, marks=marks)


def priced(system: System) -> Figure | None:
    """The cost of the phases that have a price. ``unpriced`` names the other phases."""
    if not system.has_comparable_cost:
        return None
    costs = []
    for run in system.runs:
        prices = [price for price in map(uncached, run.usage.values()) if price is not None]
        if not (run.settings.answerer == "file" or run.from_baseline or (run.usage and not prices)):
            costs.append(sum(prices))
    return Figure.of(costs)


def unpriced(system: System) -> tuple[str, ...]:
    usages = (item for run in system.runs for item in run.usage.items())
    return tuple(dict.fromkeys(phase for phase, used in usages if uncached(used) is None))


def expenses(ranking: Ranking) -> list[Column]:
    systems = ranking.systems
    return [
        *(latency(ranking, step, statistic) for step in STEPS for statistic in ("p50", "p95")),
        context(ranking),
        Column("cost", [system.cost for system in systems], figures.dollars, "cost_usd"),
        Column("paid", [system.paid for system in systems], figures.dollars, "paid_usd"),
    ]


def origins(ranking: Ranking) -> list[Column]:
    """What was run, and when."""
    readers: dict[str, Callable[[Report], object]] = {
        "backend": lambda run: run.settings.backend or run.settings.answers,
        "options": lambda run: spell(run.settings.backend_options or {}).removesuffix("none"),
        "top k": lambda run: top_k(run.settings),
        "answers": lambda run: answerer(run.settings),
        "judged by": lambda run: caveats.judge(run.settings),
        "dataset": lambda run: run.settings.dataset,
        "questions": lambda run: run.overall.count,
        "date": lambda run: run.date and f"{run.date:%Y-%m-%d}",
        "commit": lambda run: run.commit,
    }
    found = []
    for name, read in readers.items():
        values = (filter(None, map(read, system.runs)) for system in ranking.systems)
        found.append(Column(name, [", ".join(dict.fromkeys(map(str, own))) for own in values]))
    return [*found, Column("repeats", [str(len(system.runs)) for system in ranking.systems])]


def answerer(settings: Provenance) -> str:
    if settings.answerer != "model":
        return settings.answerer or "none"
    params = settings.model_params
    return f"{settings.model} with {spell(params)}" if params else settings.model or ""
